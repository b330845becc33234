"""Choosing what to examine: a loaded volume, a patient in the database, a file or a folder."""

from collections.abc import Callable
from pathlib import Path

import slicer
from slicer.i18n import tr as _

from SlicerPrepAblation.bridge import controls, database, hierarchy, nodes, views
from SlicerPrepAblation.bridge.current_study import StudyObserver, current
from SlicerPrepAblation.bridge.file_chooser import COHORT_SUFFIXES
from SlicerPrepAblation.bridge.parameters import Parameters
from SlicerPrepAblation.bridge.runner import JobRunner
from SlicerPrepAblation.bridge.scene_studies import SceneStudy
from SlicerPrepAblation.core.errors import InputError

_SUFFIXES = (*COHORT_SUFFIXES, ".nii", ".nii.gz", ".nrrd", ".mha", ".dcm", ".npy", ".h5")


class SourceSelector:
    """The controls that choose what to audit. Between `enter` and `exit` they follow the study in the views."""

    def __init__(self, runner: JobRunner, parameters: Parameters, on_change: Callable[[], None]) -> None:
        self._on_change, self._path = on_change, Path()
        self._source = controls.combo_box("source", _("Where the scans come from"))
        sources = [
            (_("A loaded volume"), "volume"),
            ("DICOM database", "database"),
            (_("A file, table or folder"), "path"),
        ]
        controls.fill(self._source, sources)
        self._volume = controls.node_box("volume", _("The volume to examine"), "vtkMRMLScalarVolumeNode")
        self._volume.setMRMLScene(slicer.mrmlScene)
        self._patient = controls.combo_box("patient", _("A patient in Slicer's DICOM database, or all of them"))
        self._name = controls.text_label("path")
        self._pages = {
            "volume": self._volume,
            "database": self._patient,
            "path": controls.row(
                self._name,
                runner.button(
                    _("File…"), "choose_file", _("An image, a cohort table or raw k-space"), self._choose_file
                ),
                runner.button(
                    _("Folder…"), "choose_folder", _("A folder of cases, DICOM or raw k-space"), self._choose_folder
                ),
                stretch_first=True,
            ),
        }
        runner.on(self._source.currentIndexChanged, self.refresh)
        for signal in (self._volume.currentNodeIDChanged, self._patient.activated):
            runner.on(signal, on_change)
        runner.on(self._volume.currentNodeIDChanged, self._show_volume)
        runner.on(self._patient.activated, self._show_patient)
        parameters.keep_combo(self._source)
        self._observer = StudyObserver(runner, self._follow, is_paused=lambda: runner.is_busy)
        self.widget = controls.column(self._source, *self._pages.values())

    def enter(self) -> None:
        self.refresh()
        self._observer.start()

    def exit(self) -> None:
        self._observer.stop()

    def _follow(self) -> None:
        """Choose the volume in the views, and its patient if the database has them."""
        scan, uid = current().scan, current().study.uid
        self._volume.setCurrentNodeID("" if scan is None else scan.GetID())
        if database.has_study(uid):
            self._patient.setCurrentIndex(self._patient.findData(database.patient_of(uid).row))
            if controls.chosen_key(self._source) == "volume":
                self._source.setCurrentIndex(self._source.findData("database"))
        elif controls.chosen_key(self._patient) != "all":
            self._patient.setCurrentIndex(0)
        self._on_change()

    def _show_volume(self) -> None:
        if (volume := self._volume.currentNode()) is not None and volume is not current().scan:
            views.show(volume, reset=True)
            self._observer.skip()

    def _show_patient(self) -> None:
        if (patient := controls.chosen_key(self._patient)) not in ("", "all"):
            uid = database.studies_of(patient)[0].uid
            current().switch_to(SceneStudy(hierarchy.loaded_study(uid), uid))

    @property
    def chosen(self) -> object:
        """A value that is equal for equal choices, by which a result is known to be of the present one."""
        kinds = {"volume": self._volume.currentNode(), "database": controls.chosen_key(self._patient)}
        return controls.chosen_key(self._source), kinds.get(controls.chosen_key(self._source), self._path)

    def refresh(self) -> None:
        """Show the controls for the chosen kind of source, and list the database's patients anew."""
        for name, page in self._pages.items():
            page.setVisible(name == controls.chosen_key(self._source))
        patients = database.patients() if database.is_open() else []
        entries = [(_("Choose a patient"), ""), *((one.title, one.row) for one in patients), (_("All patients"), "all")]
        controls.fill(self._patient, entries, controls.chosen_key(self._patient))
        self._on_change()

    @property
    def obstacle(self) -> str:
        """What the user has yet to choose; empty if a job can start."""
        match controls.chosen_key(self._source):
            case "volume" if self._volume.currentNode() is None:
                return _("Choose a volume.")
            case "database" if not controls.chosen_key(self._patient):
                return _("Choose a patient. To add one, import them in the DICOM module.")
            case "path" if not self._path.name:
                return _("Choose a file or a folder.")
        return ""

    def write_input(self, folder: Path) -> Path:
        """Return the command's input, after writing it into `folder` if it is not yet a file."""
        if self.obstacle:
            raise InputError(self.obstacle)
        source, patient = controls.chosen_key(self._source), controls.chosen_key(self._patient)
        if source == "path":
            return self._path
        if source == "database":
            rows = [one.row for one in database.patients()] if patient == "all" else [patient]
            files = [
                file for row in rows for study in database.studies_of(row) for file in database.files_of(study.uid)
            ]
            return database.write_file_list(files, folder)
        volume = self._volume.currentNode()
        if volume.GetImageData() is None:
            raise InputError(_("That volume is empty. Choose another."))
        # Its own voxels: hardening a transform could itself resample them.
        nodes.save_array(slicer.util.arrayFromVolume(volume), nodes.grid_of(volume), folder / "volume.nrrd")
        return folder / "volume.nrrd"

    def _choose_file(self) -> None:
        self._take(controls.ask_for_file(self.widget, _("Choose a file"), _("Images, tables and k-space"), _SUFFIXES))

    def _choose_folder(self) -> None:
        self._take(controls.ask_for_folder(self.widget, _("Choose a folder"), Path.home()))

    def _take(self, path: Path | None) -> None:
        if path:
            self._path = path
            self._name.setText(path.name)
            self._on_change()
