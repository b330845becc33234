"""Turns a case that the user chose in Slicer into the command line's arguments, and runs commands on it."""

import hashlib
import shutil
import tempfile
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

from slicer.i18n import tr as _

from SlicerPrepAblation.bridge import database, hierarchy, nodes, preferences, scene_studies, tasks
from SlicerPrepAblation.bridge.jobs import Job
from SlicerPrepAblation.bridge.scene import Node
from SlicerPrepAblation.bridge.tasks import Task
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.sequences import Sequence, any_sequence_called, reference_sequence


class CaseInput(NamedTuple):
    """The arguments that name a case. If its reference scan is DICOM, also that series' address and instance UIDs."""

    arguments: list[str]
    series: str = ""
    instances: str = ""


class Choice(Protocol):
    """A case as the user chose it, wherever its scans come from."""

    @property
    def sequences(self) -> Collection[Sequence]: ...

    def only(self, sequences: Collection[Sequence]) -> "Choice":
        """The case with just these of its sequences."""

    def write_input(self, folder: Path) -> Task[CaseInput]:
        """Write into `folder` what the worker needs to read the case."""

    def study_item(self) -> int:
        """The study in the subject hierarchy that its results belong to. It is made if there is none."""


@dataclass(frozen=True)
class DatabaseChoice:
    """A study with a series UID for each sequence."""

    study_uid: str
    series: dict[Sequence, str]

    @property
    def sequences(self) -> Collection[Sequence]:
        return self.series

    def only(self, sequences: Collection[Sequence]) -> "DatabaseChoice":
        return DatabaseChoice(self.study_uid, {sequence: self.series[sequence] for sequence in sequences})

    def write_input(self, folder: Path) -> Task[CaseInput]:
        files = database.write_file_list(database.files_of(self.study_uid), folder)
        yield None
        # Every series is named, since the study may have gained others after it was shown.
        named = [f"{sequence.option}{uid}" for sequence, uid in self.series.items()]
        reference = self.series[reference_sequence(self.series)]
        return CaseInput([str(files), *named], f"{files}#{reference}", " ".join(database.instances_of(reference)))

    def study_item(self) -> int:
        return hierarchy.study_item(self.study_uid)


@dataclass
class VolumesChoice:
    """A loaded volume for each sequence. They are written to files as they are shown, transforms included."""

    volumes: dict[Sequence, Node]
    _study: int = 0

    @property
    def sequences(self) -> Collection[Sequence]:
        return self.volumes

    def only(self, sequences: Collection[Sequence]) -> "VolumesChoice":
        return VolumesChoice({sequence: self.volumes[sequence] for sequence in sequences})

    @property
    def _reference(self) -> Node:
        return self.volumes[reference_sequence(self.volumes)]

    def write_input(self, folder: Path) -> Task[CaseInput]:
        database.check_one_visit(self.volumes)
        studies = list(map(scene_studies.study_of, self.volumes.values()))
        if any(one.is_of_another_patient(other) for one in studies for other in studies):
            raise InputError(_("The Data module has these volumes under different patients. Choose one patient's."))
        # The volumes are filed now, as the user may remove them while the job runs.
        self._study = hierarchy.gather(
            list(self.volumes.values()),
            scene_studies.study_of(self._reference).item or max(studies).item,
            scene_studies.case_name(self._reference),
        )
        arguments = [f"--case={_case_name(self._study, folder)}"]
        for sequence, volume in self.volumes.items():
            nodes.save_volume(volume, folder / f"{sequence}.nrrd")
            arguments.append(f"{sequence.option}{folder / f'{sequence}.nrrd'}")
            yield None
        if not (files := database.files_behind(self._reference)):
            return CaseInput(arguments)
        is_moved = self._reference.GetParentTransformNode() is not None
        instances = "" if is_moved else self._reference.GetAttribute(database.INSTANCES)
        return CaseInput(arguments, str(database.write_file_list(files, folder)), instances)

    def study_item(self) -> int:
        return self._study if hierarchy.is_in_scene(self._study) else hierarchy.new_study_item(_("Removed scans"))


class DemoChoice:
    """The synthetic study, which the worker draws itself."""

    sequences = tuple(Sequence)

    def only(self, sequences: Collection[Sequence]) -> "DemoChoice":
        return self

    def write_input(self, folder: Path) -> Task[CaseInput]:
        yield None
        return CaseInput([])

    def study_item(self) -> int:
        return hierarchy.new_study_item(_("Synthetic demo"))


def _case_name(study: int, folder: Path) -> str:
    """Name a case for file names. A node's name is never used, as it may be a patient's."""
    if not database.has_study(uid := hierarchy.dicom_uid(study)):
        return f"case-{folder.name}"
    return f"{database.study(uid).date.replace('-', '') or 'undated'}-{hashlib.sha256(uid.encode()).hexdigest()[:8]}"


def recognise(study_uid: str) -> Task[Job]:
    """Run `scan` on a study in the database."""
    with tempfile.TemporaryDirectory(prefix="prepablation-") as folder:
        files = database.write_file_list(database.files_of(study_uid), Path(folder))
        job = yield from tasks.command(["scan", str(files), "--json"])
    if len({row["case"] for row in job.rows()}) > 1:
        raise InputError(_("This study mixes patients or days. Load one visit's series, and use 'Loaded volumes'."))
    return job


def choice_of(scans: str | Mapping[str, Node] | None) -> Task[Choice]:
    """A script's case: a study's UID in the database, volumes by their sequence, or `None` for the demo study."""
    if scans is None:
        return DemoChoice()
    if not isinstance(scans, str):
        return VolumesChoice({any_sequence_called(name): volume for name, volume in scans.items()})
    if not database.has_study(scans):
        raise InputError(_("That study is not in the DICOM database. Import it in the DICOM module."))
    rows = (yield from recognise(scans)).rows()
    return DatabaseChoice(scans, {Sequence(row["sequence"]): row["series_uid"] for row in rows if row["chosen"]})


def write_input(choice: Choice, folder: Path) -> Task[CaseInput]:
    """Put the case into a run's folder, which is removed if that fails."""
    try:
        return (yield from choice.write_input(folder))
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise


def outcome_of(arguments: list[str], folder: Path) -> Task[dict]:
    """Run a command on one case, into a run's folder. A run that fails or is cancelled leaves no folder behind."""
    try:
        (outcome,) = (yield from tasks.command([*arguments, f"--output={folder}", "--json"])).rows()
    except InputError:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    return outcome


def run_on(choice: Choice, command: list[str], folder: Path | None = None) -> Task[dict]:
    """Run a command such as `preprocess` on a chosen case, by default in a new folder, and return its outcome."""
    folder = folder or preferences.new_run_folder()
    case = (yield from write_input(choice, folder)).arguments
    return (yield from outcome_of([command[0], *(case or ["--demo"]), *command[1:]], folder))
