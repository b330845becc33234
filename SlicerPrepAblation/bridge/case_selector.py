"""Choosing a case: a study in the DICOM database, loaded volumes, or the demo study."""

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

import slicer

from SlicerPrepAblation.bridge import controls, database, installation, nodes
from SlicerPrepAblation.bridge.inputs import Choice, DatabaseChoice, DemoChoice, VolumesChoice
from SlicerPrepAblation.bridge.process import Job
from SlicerPrepAblation.bridge.runner import JobRunner
from SlicerPrepAblation.data.descriptions import described_sequence
from SlicerPrepAblation.data.sequences import Sequence
from SlicerPrepAblation.errors import InputError


class CaseSelector:
    def __init__(self, runner: JobRunner, on_change: Callable[[], None]) -> None:
        self._on_change = on_change
        self._database, self._volumes = _DatabasePage(runner, on_change), _VolumesPage(runner, on_change)
        self._source = controls.combo_box("source", "Where the scans come from")
        sources = [("DICOM database", "database"), ("Loaded volumes", "volumes"), ("Demo study (synthetic)", "demo")]
        controls.fill(self._source, sources)
        runner.on(self._source.currentIndexChanged, self.refresh)
        self.widget, layout = controls.form()
        layout.addRow("Scans from:", self._source)
        layout.addRow(self._database.widget)
        layout.addRow(self._volumes.widget)

    def refresh(self) -> None:
        """Catch up with the database and the scene."""
        source = controls.chosen_key(self._source)
        for name, page in (("database", self._database), ("volumes", self._volumes)):
            page.widget.setVisible(name == source)
            if name == source:
                page.refresh()
        self._on_change()

    def choice(self) -> Choice:
        """Raises `InputError` with what is left to do if nothing is chosen yet."""
        source = controls.chosen_key(self._source)
        return (
            DemoChoice() if source == "demo" else (self._database if source == "database" else self._volumes).choice()
        )


class _DatabasePage:
    def __init__(self, runner: JobRunner, on_change: Callable[[], None]) -> None:
        self._runner = runner
        self._found: list[dict] = []
        self.widget, layout = controls.form()
        self._patient = controls.combo_box("patient", "A patient in Slicer's DICOM database")
        self._study = controls.combo_box("study", "One of the patient's studies")
        self._series = {s: controls.combo_box(f"series_{s}", f"The series to use as {s.name}") for s in Sequence}
        layout.addRow("Patient:", self._patient)
        layout.addRow("Study:", self._study)
        # `activated` also comes when the same entry is picked again, which retries after a failure.
        runner.on(self._patient.activated, self._list_studies)
        runner.on(self._study.activated, self._scan)
        for sequence, box in self._series.items():
            layout.addRow(f"{sequence.name}:", box)
            runner.on(box.currentIndexChanged, on_change)

    def refresh(self) -> None:
        chosen, patients = controls.chosen_key(self._patient), database.patients() if database.is_open() else []
        entries = [(f"{patient.name} ({patient.patient_id})", patient.row) for patient in patients]
        controls.fill(self._patient, [("Choose a patient", ""), *entries], chosen)
        study = controls.chosen_key(self._study)
        self._fill_studies(study)
        if controls.chosen_key(self._study) != study:
            self._show_series([])

    def choice(self) -> DatabaseChoice:
        database.check_open()
        if not self._found:
            raise InputError("Choose a patient and a study. To add one, import it in the DICOM module.")
        series = {s: uid for s, box in self._series.items() if (uid := controls.chosen_key(box))}
        return DatabaseChoice(controls.chosen_key(self._study), series)

    def _fill_studies(self, chosen: str) -> None:
        patient = controls.chosen_key(self._patient)
        studies = database.studies_of(patient) if patient else []
        controls.fill(self._study, [(f"{study.date} {study.description}", study.uid) for study in studies], chosen)

    def _list_studies(self) -> None:
        self._fill_studies("")
        self._scan()

    def _scan(self) -> None:
        self._runner.cancel()
        self._show_series([])
        if not (study := controls.chosen_key(self._study)):
            return
        installation.install_missing(ask=True)
        folder = Path(tempfile.mkdtemp(prefix="prepablation-"))

        def on_end(job: Job) -> None:
            shutil.rmtree(folder, ignore_errors=True)
            if len({row["case"] for row in job.rows()}) > 1:
                raise InputError(
                    "This study mixes patients or days. Load one visit's series, and use 'Loaded volumes'."
                )
            self._show_series(job.rows())
            self._runner.say("\n".join(job.messages), is_problem=True)

        files = database.write_file_list(database.files_of(study), folder)
        self._runner.start("Recognising the sequences", ["scan", str(files), "--json"], on_end)

    def _show_series(self, found: list[dict]) -> None:
        self._found = found
        entries = [(row["description"] + (" (unusable)" if row["problem"] else ""), row["series_uid"]) for row in found]
        for sequence, box in self._series.items():
            best = next((row for row in found if row["chosen"] and row["sequence"] == sequence), None)
            controls.fill(box, [("None", ""), *entries] if found else [], best["series_uid"] if best else "")
            why = f" Recognised: {best['description']}, by {best['reason']}" if best else ""
            box.setToolTip(controls.plain_tool_tip(f"The series to use as {sequence.name}.{why}"))


class _VolumesPage:
    def __init__(self, runner: JobRunner, on_change: Callable[[], None]) -> None:
        self.widget, layout = controls.form()
        self._boxes = {}
        for sequence in Sequence:
            box = controls.node_box(
                f"volume_{sequence}", f"The volume to use as {sequence.name}", "vtkMRMLScalarVolumeNode"
            )
            box.setMRMLScene(slicer.mrmlScene)
            runner.on(box.currentNodeIDChanged, on_change)
            layout.addRow(f"{sequence.name}:", box)
            self._boxes[sequence] = box

    def refresh(self) -> None:
        """Fill the empty boxes by the volumes' names, unless two fit one sequence: they may be two patients'."""
        volumes: list[nodes.Node] = [
            node
            for node in slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode")
            if node.GetClassName() == "vtkMRMLScalarVolumeNode" and not node.GetAttribute(nodes.OURS)
        ]
        named = [(sequence, node) for node in volumes if (sequence := described_sequence(node.GetName() or ""))]
        if len(dict(named)) == len(named):
            for sequence, node in named:
                if self._boxes[sequence].currentNode() is None:
                    self._boxes[sequence].setCurrentNodeID(node.GetID())

    def choice(self) -> VolumesChoice:
        return VolumesChoice({s: node for s, box in self._boxes.items() if (node := box.currentNode()) is not None})
