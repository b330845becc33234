"""Choosing a study in the DICOM database, and the series to use as each sequence."""

from collections.abc import Callable
from functools import partial

from slicer.i18n import tr as _

from SlicerPrepAblation.bridge import controls, database, hierarchy, inputs, installation
from SlicerPrepAblation.bridge.current_study import current
from SlicerPrepAblation.bridge.inputs import DatabaseChoice
from SlicerPrepAblation.bridge.parameters import Parameters
from SlicerPrepAblation.bridge.patient_chooser import PatientChooser
from SlicerPrepAblation.bridge.runner import JobRunner
from SlicerPrepAblation.bridge.scene_studies import SceneStudy
from SlicerPrepAblation.bridge.tasks import Task
from SlicerPrepAblation.bridge.volume_chooser import show_rows
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.sequences import Sequence, is_named_in


class StudyChooser:
    """Lists of patients, studies and series. Sequences are recognised in the background, once the packages are in."""

    def __init__(self, runner: JobRunner, parameters: Parameters, on_change: Callable[[], None]) -> None:
        self._on_change, self._recogniser = on_change, JobRunner(on_change)
        self._found: list[dict] = []
        self._stored_series: dict[Sequence, str] = {}
        self._problem = self.notes = ""
        self._patient = PatientChooser(runner, self._on_patient)
        self._study = controls.combo_box("study", _("One of the patient's studies"))
        self._series = {s: controls.combo_box(f"series_{s}", _role(s)) for s in Sequence}
        self._others: list[Sequence] = []
        self.widget, layout = controls.form()
        self._runner, self._layout = runner, layout
        layout.addRow(_("Patient:"), self._patient.widget)
        layout.addRow(_("Study:"), self._study)
        # `activated` also comes when the same entry is picked again, which retries after a failure.
        runner.on(self._study.activated, self._on_study)
        parameters.keep("study", lambda: self.study_uid, self._restore, self._study.activated)
        for sequence, box in self._series.items():
            layout.addRow(f"{sequence.name}:", box)
            runner.on(box.currentIndexChanged, on_change)
            parameters.keep(
                f"series_{sequence}",
                partial(self._series_to_store, sequence),
                partial(self._restore_series, sequence),
                box.activated,
            )

    @property
    def study_uid(self) -> str:
        return controls.chosen_key(self._study)

    @property
    def is_pending(self) -> bool:
        """Whether a study is chosen whose sequences are still to be recognised."""
        return bool(self.study_uid and not self._found and not self._problem)

    def offer(self, others: list[Sequence]) -> None:
        """Show a list for each of these sequences too, and for no other beside the standard ones."""
        if others == self._others:
            return
        self._others = others
        for sequence in others:
            if sequence not in self._series:
                box = self._series[sequence] = controls.combo_box(f"series_{sequence}", _role(sequence))
                self._layout.addRow(f"{sequence.name}:", box)
                self._list_series(sequence)
                self._runner.on(box.currentIndexChanged, self._on_change)
        show_rows(self._layout, self._series, others)

    def refresh(self) -> None:
        """List the database's patients anew."""
        self._patient.read_database()
        self.choose(self.study_uid)

    def choose(self, study_uid: str) -> None:
        """Choose a study, or with an empty or unknown UID, none."""
        before = self.study_uid
        self._patient.choose_owner(study_uid, ends_search=study_uid != before)
        self._list_studies(study_uid)
        if self.study_uid != before:
            self._recognise()

    def choice(self) -> DatabaseChoice:
        """The chosen study and series. Raises `InputError` while there are none."""
        database.check_open()
        if not self._found:
            raise InputError(self._problem or _("Choose a patient. To add one, import them in the DICOM module."))
        series = {s: uid for s, box in self._series.items() if (uid := controls.chosen_key(box))}
        return DatabaseChoice(self.study_uid, series)

    def recognised(self) -> Task[None]:
        """Wait until the chosen study's sequences are known."""
        if self.is_pending and not self._recogniser.is_busy:
            self._recognise()
        while self._recogniser.is_busy:
            yield None

    def cancel(self) -> None:
        """Stop recognising the sequences."""
        self._recogniser.cancel()

    def _list_studies(self, chosen: str) -> None:
        patient = self._patient.row
        studies = database.studies_of(patient) if patient else []
        controls.fill(self._study, [(study.title, study.uid) for study in studies], chosen)

    def _on_patient(self) -> None:
        self._list_studies("")
        self._on_study()

    def _on_study(self) -> None:
        self._recognise()
        self._switch_views()

    def _restore(self, study_uid: str) -> None:
        self.refresh()
        self.choose(study_uid)
        self._switch_views()

    def _switch_views(self) -> None:
        if uid := self.study_uid:
            current().switch_to(SceneStudy(hierarchy.loaded_study(uid), uid))

    def _series_to_store(self, sequence: Sequence) -> str:
        """A sequence's series UID for the parameter node: empty until it is known, and `none` if it is left out."""
        return (
            (controls.chosen_key(self._series[sequence]) or "none")
            if self._found
            else self._stored_series.get(sequence, "")
        )

    def _restore_series(self, sequence: Sequence, series_uid: str) -> None:
        self._stored_series[sequence] = series_uid
        if self._found and series_uid:
            self._series[sequence].setCurrentIndex(max(self._series[sequence].findData(series_uid), 0))

    def _recognise(self) -> None:
        self._recogniser.cancel()
        self._problem, self.notes, self._stored_series = "", "", {}
        self._show_series([])
        if self.study_uid and installation.missing_packages():
            self.notes = _("The sequences are recognised when you start, after an offer to install Python packages.")
        elif self.study_uid:
            self._recogniser.run("", self._recognising())
        self._on_change()

    def _recognising(self) -> Task[None]:
        self.notes = _("Recognising the sequences…")
        try:
            job = yield from inputs.recognise(self.study_uid)
        except (InputError, OSError) as error:
            self._problem, self.notes = str(error), ""
        else:
            self._show_series(job.rows())
            self._problem = "" if self._found else _("This study has no scans. Choose another.")
            self.notes = "\n".join(map(str, job.messages))

    def _show_series(self, found: list[dict]) -> None:
        self._found = found
        for sequence in self._series:
            self._list_series(sequence)

    def _list_series(self, sequence: Sequence) -> None:
        """Fill a sequence's list. One that is not standard goes by the descriptions, if only one series fits."""
        found, box = self._found, self._series[sequence]
        unusable = " " + _("(unusable)")
        entries = [(row["description"] + unusable * bool(row["problem"]), row["series_uid"]) for row in found]
        best = next((row for row in found if row["chosen"] and row["sequence"] == sequence), None)
        named = [row["series_uid"] for row in found if is_named_in(row["description"], sequence)]
        by_name = named[0] if len(named) == 1 and not sequence.is_standard else ""
        chosen = self._stored_series.get(sequence) or (best["series_uid"] if best else by_name)
        controls.fill(box, [(_("None"), ""), *entries] if found else [], chosen)
        why = _("Recognised: {description}, by {reason}").format(**best) if best else ""
        box.setToolTip(controls.plain_tool_tip(f"{_role(sequence)}. {why}"))


def _role(sequence: Sequence) -> str:
    return _("The series to use as {sequence}").format(sequence=sequence.name)
