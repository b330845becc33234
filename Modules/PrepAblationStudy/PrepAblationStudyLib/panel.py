"""The module's panel: set a study up, run or resume it, and read its results."""

from pathlib import Path

import qt
import slicer
from slicer.i18n import tr as _

from PrepAblationStudyLib import study_file
from PrepAblationStudyLib.result_section import ResultSection
from PrepAblationStudyLib.results import Results
from SlicerPrepAblation.bridge import controls, installation, preferences
from SlicerPrepAblation.bridge.file_chooser import COHORT_SUFFIXES
from SlicerPrepAblation.bridge.parameters import Parameters
from SlicerPrepAblation.bridge.process import Job
from SlicerPrepAblation.bridge.runner import JobRunner
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.storage import file_names


class Panel(slicer.util.VTKObservationMixin):
    def __init__(self, parameters: Parameters) -> None:
        super().__init__()
        self.runner = runner = JobRunner(self._update)
        self._folder: Path | None = None
        self._cohort: Path | None = None
        self._templates = study_file.templates()
        self._template = controls.combo_box("template", _("Replace the text below with a paper's experiment"))
        controls.fill(self._template, [(title, title) for title in self._templates])
        runner.on(self._template.activated, self._use_template)
        self._text = controls.described(
            qt.QPlainTextEdit(), "study_text", _("The study file: edit the arms and settings here")
        )
        self._folder_name, self._expected = controls.text_label("study_folder"), controls.text_label("expected")
        choose = runner.button(
            _("Choose…"), "choose_folder", _("A new folder, or an earlier study's to open it"), self._choose_folder
        )
        self._run = runner.button(_("Run"), "run", _("Run whatever of the study is not yet done"), self._start)
        self._estimate = runner.button(
            _("Estimate"), "estimate", _("Only find out the time and disk it needs"), self._start_estimate
        )
        self._set_up, layout = controls.form()
        layout.addRow(_("Folder:"), controls.row(self._folder_name, choose, stretch_first=True))
        layout.addRow(_("Template:"), self._template)
        layout.addRow(
            _("Cohort:"),
            runner.button(
                _("Choose…"), "choose_cohort", _("A table of cases with reference masks"), self._choose_cohort
            ),
        )
        layout.addRow(self._text)
        layout.addRow(controls.row(self._estimate, self._run))
        self._section, self._results = controls.section(_("Set-up"), self._set_up), ResultSection(runner)
        self.widget = controls.page(self._section, runner.widget, self._expected, self._results.widget)
        self._show_messages = controls.timer(500, self._show_expected)
        self.addObserver(slicer.mrmlScene, slicer.mrmlScene.StartCloseEvent, self._on_scene_closing)
        parameters.keep("study_folder", lambda: str(self._folder or ""), self._restore_folder)
        runner.after_each_task.append(parameters.store)
        self._use_template()
        self._update()

    def enter(self) -> None:
        self._results.patient.follower.start()

    def exit(self) -> None:
        """A study goes on while another module is open, and when the scene is closed."""
        self._results.patient.follower.stop()

    def cleanup(self) -> None:
        self.runner.cancel()
        self._show_messages.stop()
        self._results.patient.follower.stop()
        self.removeObservers()

    def _on_scene_closing(self, *_arguments: object) -> None:
        self._results.patient.forget()

    def _update(self) -> None:
        self._folder_name.setText(str(self._folder or _("Choose where the study is kept.")))
        self._run.setText(_("Resume") if self._folder and (self._folder / "work").is_dir() else _("Run"))
        for button in (self._run, self._estimate):
            button.setEnabled(self._folder is not None)
        for part in (self._set_up, self._results.widget):
            part.setEnabled(not self.runner.is_busy)

    def _use_template(self) -> None:
        text = self._templates[controls.chosen_key(self._template)]
        self._text.setPlainText(study_file.with_cohort(text, self._cohort) if self._cohort else text)

    def _choose_cohort(self) -> None:
        if cohort := controls.ask_for_file(self.widget, _("Choose the cohort table"), _("Tables"), COHORT_SUFFIXES):
            self._cohort = cohort
            self._text.setPlainText(study_file.with_cohort(self._text.toPlainText(), cohort))

    def _choose_folder(self) -> None:
        if folder := controls.ask_for_folder(self.widget, _("Choose the study's folder"), preferences.results_folder()):
            self._open(folder)

    def _restore_folder(self, folder: str) -> None:
        if folder and Path(folder).is_dir() and not self.runner.is_busy:
            with self.runner.reporting():
                self._open(Path(folder))

    def _open(self, folder: Path) -> None:
        self._folder = folder
        if (text := study_file.read(folder)) is not None:
            self._text.setPlainText(text)
        elif (folder / file_names.STUDY).is_file():
            self._text.setPlainText("# This study's file is not in its folder. To go on with it, paste it here.\n")
        self._update()
        self._results.present(None)
        if (folder / file_names.STUDY).is_file():
            self._present(folder)

    def _arguments(self) -> list[str]:
        assert self._folder
        installation.install_missing(installation.Needs.RESEARCH, ask=True)
        return [
            "study",
            str(study_file.save(self._text.toPlainText(), self._folder)),
            f"--output={self._folder}",
            "--json",
        ]

    def _start_estimate(self) -> None:
        def on_end(job: Job) -> None:
            job.rows()
            self._expected.setText(job.messages[0])

        self.runner.start(_("Starting"), [*self._arguments(), "--estimate"], on_end)

    def _start(self) -> None:
        self.runner.start(_("Starting"), self._arguments(), self._on_end)
        self._results.present(None)
        self._show_messages.start()

    def _show_expected(self) -> None:
        """A study's first message is its estimate."""
        self._expected.setText("".join(self.runner.messages[:1]))

    def _on_end(self, job: Job) -> None:
        assert self._folder
        self._show_messages.stop()
        self._expected.setText("")
        if job.was_cancelled:
            raise InputError(_("Cancelled. Finished work is kept, and Resume goes on from there."))
        job.rows()
        self._present(self._folder)

    def _present(self, folder: Path) -> None:
        self._results.present(Results(folder))
        self._section.setProperty("collapsed", True)
