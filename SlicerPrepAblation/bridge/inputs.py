"""A case as a user chose it in Slicer, turned into the command line's arguments."""

import shutil
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

from SlicerPrepAblation.bridge import database, hierarchy, nodes, preferences
from SlicerPrepAblation.bridge.process import Job
from SlicerPrepAblation.data.sequences import Sequence, reference_sequence
from SlicerPrepAblation.errors import InputError


class Staged(NamedTuple):
    """The arguments that name a case, and the address of its reference series if that is DICOM."""

    arguments: list[str]
    series: str = ""


class Choice(Protocol):
    @property
    def sequences(self) -> Collection[Sequence]: ...

    def stage(self, folder: Path, needed: Collection[Sequence]) -> Staged:
        """Write into `folder` what a child process needs to read the case."""

    def parent_item(self) -> int:
        """Where in the subject hierarchy its results belong."""


@dataclass(frozen=True)
class DatabaseChoice:
    """A study with a series UID for each sequence."""

    study_uid: str
    series: dict[Sequence, str]

    @property
    def sequences(self) -> Collection[Sequence]:
        return self.series

    def stage(self, folder: Path, needed: Collection[Sequence]) -> Staged:
        files = database.write_file_list(database.files_of(self.study_uid), folder)
        # Every series is named, since the study may have gained others after it was shown.
        named = [f"--{sequence}={self.series[sequence]}" for sequence in needed]
        return Staged([str(files), *named], f"{files}#{self.series[reference_sequence(needed)]}")

    def parent_item(self) -> int:
        return hierarchy.study_item(self.study_uid)


@dataclass(frozen=True)
class VolumesChoice:
    volumes: dict[Sequence, nodes.Node]

    @property
    def sequences(self) -> Collection[Sequence]:
        return self.volumes

    def stage(self, folder: Path, needed: Collection[Sequence]) -> Staged:
        database.check_one_visit({sequence: self.volumes[sequence] for sequence in needed})
        # Neither files nor the case are named after the nodes, whose names may be patients'.
        arguments = [f"--case=case-{folder.name}"]
        for sequence in needed:
            nodes.save_volume(self.volumes[sequence], folder / f"{sequence}.nrrd")
            arguments.append(f"--{sequence}={folder / f'{sequence}.nrrd'}")
        files = database.files_behind(self.volumes[reference_sequence(needed)])
        return Staged(arguments, str(database.write_file_list(files, folder)) if files else "")

    def parent_item(self) -> int:
        return hierarchy.parent_of(self.volumes[reference_sequence(self.volumes)])


class DemoChoice:
    sequences = tuple(Sequence)

    def stage(self, folder: Path, needed: Collection[Sequence]) -> Staged:
        return Staged([])

    def parent_item(self) -> int:
        return hierarchy.new_study_item("Synthetic demo")


def staged(choice: Choice, needed: Collection[Sequence], folder: Path | None = None) -> tuple[Path, Staged]:
    """A run's folder, by default a new one, with the case in it."""
    folder = folder or preferences.new_run_folder()
    try:
        return folder, choice.stage(folder, needed)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise


def only_outcome(job: Job, folder: Path) -> dict:
    """What became of a run's one case. A run that failed or was cancelled leaves no folder behind."""
    try:
        (outcome,) = job.rows()
    except InputError:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    return outcome
