"""Choosing what to examine: a loaded volume, a patient in the database, a file or a folder."""

from collections.abc import Callable
from pathlib import Path

import slicer

from SlicerPrepAblation.bridge import controls, database, nodes
from SlicerPrepAblation.bridge.file_chooser import COHORT_SUFFIXES
from SlicerPrepAblation.bridge.runner import JobRunner
from SlicerPrepAblation.errors import InputError

_SUFFIXES = (*COHORT_SUFFIXES, ".nii", ".nii.gz", ".nrrd", ".mha", ".dcm", ".npy", ".h5")


class SourceSelector:
    def __init__(self, runner: JobRunner, on_change: Callable[[], None]) -> None:
        self._on_change, self._path = on_change, Path()
        self._source = controls.combo_box("source", "Where the scans come from")
        sources = [("A loaded volume", "volume"), ("DICOM database", "database"), ("A file, table or folder", "path")]
        controls.fill(self._source, sources)
        self._volume = controls.node_box("volume", "The volume to examine", "vtkMRMLScalarVolumeNode")
        self._volume.setMRMLScene(slicer.mrmlScene)
        self._patient = controls.combo_box("patient", "A patient in Slicer's DICOM database, or all of them")
        self._name = controls.text_label("path")
        self._pages = {
            "volume": self._volume,
            "database": self._patient,
            "path": controls.row(
                self._name,
                runner.button("File…", "choose_file", "An image, a cohort table or raw k-space", self._choose_file),
                runner.button(
                    "Folder…", "choose_folder", "A folder of cases, DICOM or raw k-space", self._choose_folder
                ),
                stretch_first=True,
            ),
        }
        runner.on(self._source.activated, self.refresh)
        for signal in (self._volume.currentNodeIDChanged, self._patient.activated):
            runner.on(signal, on_change)
        self.widget = controls.column(self._source, *self._pages.values())

    def refresh(self) -> None:
        for name, page in self._pages.items():
            page.setVisible(name == controls.chosen_key(self._source))
        patients = database.patients() if database.is_open() else []
        entries = [(f"{patient.name} ({patient.patient_id})", patient.row) for patient in patients]
        controls.fill(
            self._patient, [*entries, ("All patients", "all")] if entries else [], controls.chosen_key(self._patient)
        )
        self._on_change()

    @property
    def obstacle(self) -> str:
        match controls.chosen_key(self._source):
            case "volume" if self._volume.currentNode() is None:
                return "Choose a volume."
            case "database" if not controls.chosen_key(self._patient):
                return "The DICOM database is empty. Import a study in the DICOM module."
            case "path" if not self._path.name:
                return "Choose a file or a folder."
        return ""

    def stage(self, folder: Path) -> Path:
        """The input for a child process."""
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
            raise InputError("That volume is empty. Choose another.")
        # Its own voxels: hardening a transform could itself resample them.
        nodes.save_array(slicer.util.arrayFromVolume(volume), nodes.grid_of(volume), folder / "volume.nrrd")
        return folder / "volume.nrrd"

    def _choose_file(self) -> None:
        self._take(controls.ask_for_file(self.widget, "Choose a file", "Images, tables and k-space", _SUFFIXES))

    def _choose_folder(self) -> None:
        self._take(controls.ask_for_folder(self.widget, "Choose a folder", Path.home()))

    def _take(self, path: Path | None) -> None:
        if path:
            self._path = path
            self._name.setText(path.name)
            self._on_change()
