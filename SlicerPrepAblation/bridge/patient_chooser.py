"""Choosing a patient in the DICOM database."""

from collections.abc import Callable

from slicer.i18n import tr as _

from SlicerPrepAblation.bridge import controls, database
from SlicerPrepAblation.bridge.runner import JobRunner


class PatientChooser:
    """The list of patients, and a box to search it. `on_chosen` is called when the user has chosen one."""

    def __init__(self, runner: JobRunner, on_chosen: Callable[[], None]) -> None:
        self._on_chosen = on_chosen
        self._patients: list[database.Patient] = []
        self._search = controls.text_box("search", _("Show only patients with this in their name or ID"), _("Search"))
        self._box = controls.combo_box("patient", _("A patient in Slicer's DICOM database"))
        self._search.setFixedWidth(90)
        self.widget = controls.row(self._box, self._search, stretch_first=True)
        runner.on(self._search.textEdited, self._on_search)
        # `activated` also comes when the same entry is picked again, which retries after a failure.
        runner.on(self._box.activated, on_chosen)

    @property
    def row(self) -> str:
        """The database's key for the chosen patient; empty if there is none."""
        return controls.chosen_key(self._box)

    def read_database(self) -> None:
        """Read the patients anew. They are listed when one is next chosen."""
        self._patients = database.patients() if database.is_open() else []

    def choose_owner(self, study_uid: str, *, ends_search: bool) -> None:
        """Choose the patient of a study, or with an empty or unknown UID, none."""
        if ends_search:
            self._search.setText("")
        self._list(database.patient_of(study_uid).row if database.has_study(study_uid) else "")

    def _list(self, chosen: str) -> None:
        words = self._search.property("text").casefold().replace(",", " ").split()
        listed = [one for one in self._patients if all(word in one.title.casefold() for word in words)]
        prompt = _("{count} found").format(count=len(listed)) if words else _("Choose a patient")
        if words and len(listed) == 1:
            chosen = listed[0].row
        controls.fill(self._box, [(prompt, ""), *((one.title, one.row) for one in listed)], chosen)

    def _on_search(self) -> None:
        self._list(before := self.row)
        if self.row != before:
            self._on_chosen()
