"""The first step: a patient, the visits to compare, and a model."""

from collections.abc import Callable

from slicer.i18n import tr as _

from PrepAblationFollowLib.follow_up import Request
from SlicerPrepAblation.bridge import controls, database, hierarchy
from SlicerPrepAblation.bridge.controls import Widget
from SlicerPrepAblation.bridge.current_study import current
from SlicerPrepAblation.bridge.model_selector import ModelSelector
from SlicerPrepAblation.bridge.parameters import Parameters
from SlicerPrepAblation.bridge.patient_chooser import PatientChooser
from SlicerPrepAblation.bridge.runner import JobRunner
from SlicerPrepAblation.bridge.scene_studies import SceneStudy

_VISITS_HEIGHT = 170


class ChooseStep:
    """The controls before a run. Each of the patient's MR studies has a check box, which starts ticked."""

    def __init__(self, runner: JobRunner, parameters: Parameters, on_follow: Callable[[], None]) -> None:
        self._runner = runner
        self._studies: list[str] = []
        self._boxes: list[Widget] = []
        self._patient, self._visits = PatientChooser(runner, self._on_patient), controls.column()
        self._models, self._hint = ModelSelector(runner, self.update), controls.text_label("hint")
        self._follow = runner.button(_("Follow"), "follow", _("Segment the visits, and compare them"), on_follow)
        for box in (self._models.model_box, self._models.device_box):
            parameters.keep_combo(box)
        self._same = controls.check_box(
            _("One patient, though the headers differ"),
            "same_patient",
            _("Join studies whose name or birth date differs. The heads are still compared"),
        )
        self._inputs, layout = controls.form()
        layout.addRow(_("Patient:"), self._patient.widget)
        layout.addRow(_("Visits:"), controls.scrolling(controls.page(self._visits), _VISITS_HEIGHT))
        layout.addRow(_("Model:"), self._models.model_box)
        layout.addRow(self._models.headline)
        layout.addRow(
            controls.section(_("Advanced"), controls.column(self._same, self._models.advanced), collapsed=True)
        )
        self.widget = controls.column(self._inputs, self._follow, self._hint)

    def request(self) -> Request:
        """What the controls ask for."""
        ticked = tuple(uid for uid, box in zip(self._studies, self._boxes, strict=False) if box.isChecked())
        return Request(ticked, self._models.model, self._models.device, self._same.isChecked())

    def refresh(self) -> None:
        """Read the database and the models anew, and choose the patient whose study is in the views."""
        self._models.refresh()
        self._patient.read_database()
        self._patient.choose_owner(next(filter(database.has_study, self._studies), ""), ends_search=False)
        self.follow_views()
        self._list_visits()

    def follow_views(self) -> None:
        """Choose the patient whose study is in the views, if the database has it."""
        shown = current().study.uid
        if database.has_study(shown) and database.patient_of(shown).row != self._patient.row:
            self._patient.read_database()
            self._patient.choose_owner(shown, ends_search=True)
            self._list_visits()

    def update(self) -> None:
        """Enable Follow if it can be used, and otherwise say why not."""
        if not self._patient.row:
            obstacle = _("Choose a patient. To add one, import them in the DICOM module.")
        elif len(self._studies) < 2:
            obstacle = _("This patient has fewer than two MR studies. Import another in the DICOM module.")
        else:
            obstacle = _("Tick at least two visits.") * (len(self.request().studies) < 2)
        self._hint.setText(obstacle or _("A correction saved in the Segment module replaces that visit's mask."))
        self._inputs.setEnabled(not self._runner.is_busy)
        self._follow.setEnabled(not (obstacle or self._runner.is_busy))

    def _on_patient(self) -> None:
        self._list_visits()
        if self._patient.row:
            latest = database.studies_of(self._patient.row)[0].uid
            current().switch_to(SceneStudy(hierarchy.loaded_study(latest), latest))

    def _list_visits(self) -> None:
        left_out = set(self._studies) - set(self.request().studies)
        everything = database.studies_of(self._patient.row) if self._patient.row else []
        studies = [study for study in reversed(everything) if database.has_mr(study.uid)]
        if [study.uid for study in studies] != self._studies:
            self._same.setChecked(False)
        while len(self._boxes) < len(studies):
            self._boxes.append(box := controls.check_box("", f"visit_{len(self._boxes) + 1}", _("Compare this visit")))
            self._visits.layout().addWidget(box)
            self._runner.on(box.clicked, self.update)
        for number, box in enumerate(self._boxes):
            box.setVisible(number < len(studies))
        for study, box in zip(studies, self._boxes, strict=False):
            box.setText(study.title.replace("&", "&&") or _("Undated"))
            box.setChecked(study.uid not in left_out)
        self._studies = [study.uid for study in studies]
        self.update()
