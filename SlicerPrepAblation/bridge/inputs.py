"""A case as a user chose it in Slicer, turned into the command line's arguments."""

import hashlib
import shutil
import tempfile
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

from slicer.i18n import tr as _

from SlicerPrepAblation.bridge import database, hierarchy, nodes, preferences, tasks
from SlicerPrepAblation.bridge.process import Job
from SlicerPrepAblation.bridge.scene import Node
from SlicerPrepAblation.bridge.tasks import Task
from SlicerPrepAblation.data.sequences import Sequence, reference_sequence
from SlicerPrepAblation.errors import InputError


class Staged(NamedTuple):
    """The arguments that name a case. If its reference scan is DICOM, also that series' address and instance UIDs."""

    arguments: list[str]
    series: str = ""
    instances: str = ""


class Choice(Protocol):
    @property
    def sequences(self) -> Collection[Sequence]: ...

    def stage(self, folder: Path, needed: Collection[Sequence]) -> Task[Staged]:
        """Write into `folder` what a child process needs to read the case."""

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

    def stage(self, folder: Path, needed: Collection[Sequence]) -> Task[Staged]:
        files = database.write_file_list(database.files_of(self.study_uid), folder)
        yield None
        # Every series is named, since the study may have gained others after it was shown.
        named = [f"--{sequence}={self.series[sequence]}" for sequence in needed]
        reference = self.series[reference_sequence(needed)]
        return Staged([str(files), *named], f"{files}#{reference}", " ".join(database.instances_of(reference)))

    def study_item(self) -> int:
        return hierarchy.study_item(self.study_uid)


@dataclass(frozen=True)
class VolumesChoice:
    volumes: dict[Sequence, Node]

    @property
    def sequences(self) -> Collection[Sequence]:
        return self.volumes

    def stage(self, folder: Path, needed: Collection[Sequence]) -> Task[Staged]:
        used, reference = {sequence: self.volumes[sequence] for sequence in needed}, reference_sequence(needed)
        database.check_one_visit(used)
        if len({hierarchy.patient_of(hierarchy.study_of(volume)) for volume in used.values()} - {0}) > 1:
            raise InputError(_("The Data module has these volumes under different patients. Choose one patient's."))
        arguments = [f"--case={_case_name(used[reference], folder)}"]
        for sequence, volume in used.items():
            nodes.save_volume(volume, folder / f"{sequence}.nrrd")
            arguments.append(f"--{sequence}={folder / f'{sequence}.nrrd'}")
            yield None
        if not (files := database.files_behind(used[reference])):
            return Staged(arguments)
        is_moved = used[reference].GetParentTransformNode() is not None
        instances = "" if is_moved else used[reference].GetAttribute(database.INSTANCES)
        return Staged(arguments, str(database.write_file_list(files, folder)), instances)

    def study_item(self) -> int:
        reference = self.volumes[reference_sequence(self.volumes)]
        stems = {stem_of(volume) for volume in self.volumes.values()}
        shared, folder = stems.pop() if len(stems) == 1 else "", folder_of(reference)
        name = shared or (folder.name if folder else reference.GetName())
        return hierarchy.gather([reference, *self.volumes.values()], name)


class DemoChoice:
    sequences = tuple(Sequence)

    def stage(self, folder: Path, needed: Collection[Sequence]) -> Task[Staged]:
        yield None
        return Staged([])

    def study_item(self) -> int:
        return hierarchy.new_study_item(_("Synthetic demo"))


def _file_of(volume: Node) -> Path | None:
    storage = volume.GetStorageNode()
    return Path(storage.GetFileName()) if storage is not None and storage.GetFileName() else None


def folder_of(volume: Node) -> Path | None:
    return file.parent if (file := _file_of(volume)) else None


def stem_of(volume: Node) -> str:
    """A volume's name without its last word, which in `patient7_flair` says whose it is.

    It is taken from the file's name if there is one, as Slicer adds a number to a node's name that is taken.
    """
    name = file.name if (file := _file_of(volume)) else volume.GetName() or ""
    return name[: max(map(name.rfind, "_- ")) + 1].rstrip("_- ")


def _case_name(reference: Node, folder: Path) -> str:
    """It goes into file names, so it is never taken from a node's name, which may be a patient's."""
    if not database.has_study(uid := hierarchy.dicom_uid(hierarchy.study_of(reference))):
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
        return VolumesChoice({Sequence(name.lower()): volume for name, volume in scans.items()})
    if not database.has_study(scans):
        raise InputError(_("That study is not in the DICOM database. Import it in the DICOM module."))
    rows = (yield from recognise(scans)).rows()
    return DatabaseChoice(scans, {Sequence(row["sequence"]): row["series_uid"] for row in rows if row["chosen"]})


def staged(choice: Choice, needed: Collection[Sequence], folder: Path) -> Task[Staged]:
    """Put the case into a run's folder, which is removed if that fails."""
    try:
        return (yield from choice.stage(folder, needed))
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


def run_on(choice: Choice, needed: Collection[Sequence], command: list[str], folder: Path | None = None) -> Task[dict]:
    """Run a command such as `preprocess` on a chosen case, by default in a new folder, and return its outcome."""
    folder = folder or preferences.new_run_folder()
    case = (yield from staged(choice, needed, folder)).arguments
    return (yield from outcome_of([command[0], *(case or ["--demo"]), *command[1:]], folder))
