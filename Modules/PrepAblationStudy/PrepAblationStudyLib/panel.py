"""The module's panel, in which an experiment is set up, run or resumed, and read. It goes on if the scene is closed."""

from pathlib import Path

import qt
from slicer.i18n import tr as _

from PrepAblationStudyLib import experiment_file
from PrepAblationStudyLib.result_section import ResultSection
from PrepAblationStudyLib.results import Results
from SlicerPrepAblation.bridge import controls, preferences
from SlicerPrepAblation.bridge.file_chooser import COHORT_SUFFIXES
from SlicerPrepAblation.bridge.jobs import Job
from SlicerPrepAblation.bridge.panel import BasePanel
from SlicerPrepAblation.bridge.parameters import Parameters
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.storage import file_names


class Panel(BasePanel):
    """The controls of PrepAblation Study."""

    def __init__(self, parameters: Parameters) -> None:
        super().__init__()
        runner = self.runner
        self._folder: Path | None = None
        self._cohort: Path | None = None
        self._templates = experiment_file.templates()
        self._template = controls.combo_box("template", _("Replace the text below with a paper's experiment"))
        controls.fill(self._template, [(title, title) for title in self._templates])
        runner.on(self._template.activated, self._use_template)
        self._text = controls.described(
            qt.QPlainTextEdit(), "study_text", _("The experiment's file: edit the arms and settings here")
        )
        self._folder_name, self._expected = controls.text_label("study_folder"), controls.text_label("expected")
        choose = runner.button(
            _("Choose…"), "choose_folder", _("A new folder, or an earlier experiment's to open it"), self._choose_folder
        )
        self._run = runner.button(_("Run"), "run", _("Run whatever of the experiment is not yet done"), self._start)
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
        self._estimate_timer = controls.timer(500, self._show_expected)
        parameters.keep("study_folder", lambda: str(self._folder or ""), self._restore_folder)
        runner.after_each_task.append(parameters.store)
        self._use_template()
        self.update()

    def enter(self) -> None:
        self._results.patient.observer.start()

    def exit(self) -> None:
        self._results.patient.observer.stop()

    def cleanup(self) -> None:
        super().cleanup()
        self._estimate_timer.stop()
        self._results.patient.observer.stop()

    def on_scene_closing(self) -> None:
        self._results.patient.forget()

    def update(self) -> None:
        self._folder_name.setText(str(self._folder or _("Choose where the experiment is kept.")))
        self._run.setText(_("Resume") if self._folder and (self._folder / "work").is_dir() else _("Run"))
        for button in (self._run, self._estimate):
            button.setEnabled(self._folder is not None)
        for part in (self._set_up, self._results.widget):
            part.setEnabled(not self.runner.is_busy)

    def _use_template(self) -> None:
        text = self._templates[controls.chosen_key(self._template)]
        self._text.setPlainText(experiment_file.with_cohort(text, self._cohort) if self._cohort else text)

    def _choose_cohort(self) -> None:
        if cohort := controls.ask_for_file(self.widget, _("Choose the cohort table"), _("Tables"), COHORT_SUFFIXES):
            self._cohort = cohort
            self._text.setPlainText(experiment_file.with_cohort(self._text.toPlainText(), cohort))

    def _choose_folder(self) -> None:
        if folder := controls.ask_for_folder(
            self.widget, _("Choose the experiment's folder"), preferences.results_folder()
        ):
            self._open(folder)

    def _restore_folder(self, folder: str) -> None:
        if folder and Path(folder).is_dir() and not self.runner.is_busy:
            with self.runner.reporting():
                self._open(Path(folder))

    def _open(self, folder: Path) -> None:
        self._folder = folder
        if (text := experiment_file.read(folder)) is not None:
            self._text.setPlainText(text)
        elif (folder / file_names.STUDY).is_file():
            self._text.setPlainText("# This experiment's file is not in its folder. To go on with it, paste it here.\n")
        self.update()
        self._results.present(None)
        if (folder / file_names.STUDY).is_file():
            self._present(folder)

    def _arguments(self) -> list[str]:
        assert self._folder
        return [
            "study",
            str(experiment_file.save(self._text.toPlainText(), self._folder)),
            f"--output={self._folder}",
        ]

    def _start_estimate(self) -> None:
        def on_end(job: Job) -> None:
            job.rows()
            self._expected.setText(_estimate_of(job))

        self.runner.start([*self._arguments(), "--estimate"], on_end)

    def _start(self) -> None:
        self.runner.start(self._arguments(), self._on_end)
        self._results.present(None)
        self._estimate_timer.start()

    def _show_expected(self) -> None:
        self._expected.setText(_estimate_of(self.runner.job))

    def _on_end(self, job: Job) -> None:
        assert self._folder
        self._estimate_timer.stop()
        self._expected.setText("")
        if job.was_cancelled:
            raise InputError(_("Cancelled. Finished work is kept, and Resume goes on from there."))
        job.rows()
        self._present(self._folder)

    def _present(self, folder: Path) -> None:
        self._results.present(Results(folder))
        self._section.setProperty("collapsed", True)


def _estimate_of(job: Job | None) -> str:
    return "".join(job.texts("estimate")) if job else ""
