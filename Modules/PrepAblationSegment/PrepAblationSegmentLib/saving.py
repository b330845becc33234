"""Saving a correction, and exporting the latest mask."""

import filecmp
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from PrepAblationSegmentLib.scene_result import SceneResult
from SlicerPrepAblation.bridge import nodes
from SlicerPrepAblation.bridge.process import Job
from SlicerPrepAblation.data import file_names
from SlicerPrepAblation.data.masks import Mask
from SlicerPrepAblation.errors import InputError

_EXPORTED = (
    file_names.MASK,
    file_names.SEGMENTATION,
    file_names.DICOM_SEG,
    file_names.LESION_TABLE,
    file_names.REPORT,
    file_names.RESULT,
)


@dataclass(frozen=True)
class Saving:
    """The mask as it was when saving began. Give `arguments` to a `Job`, and the ended job to `finish`."""

    result: SceneResult
    mask: Mask
    file: Path

    @classmethod
    def of(cls, result: SceneResult) -> "Saving":
        _check_folder(result.folder)
        grid = result.patient_grid
        saving = cls(result, result.mask(), Path(tempfile.mkdtemp(prefix="prepablation-")) / "corrected.nrrd")
        nodes.save_array(saving.mask.labels, grid, saving.file)
        return saving

    @property
    def arguments(self) -> list[str]:
        options = [f"--seconds={self.result.editing_seconds:.1f}", f"--series={self.result.origin.series}", "--json"]
        return ["correct", str(self.result.folder), str(self.file), *options]

    def finish(self, job: Job) -> dict:
        """The record of the correction."""
        shutil.rmtree(self.file.parent, ignore_errors=True)
        (saved,) = job.rows()
        self.result.mark_saved(self.mask, Path(saved["folder"]).name)
        return saved["correction"]


def saved_folder(result: SceneResult) -> Path:
    """The folder of the latest correction, or of the automatic mask if there is none."""
    return _check_folder(
        result.folder / file_names.CORRECTIONS / result.correction if result.correction else result.folder
    )


def export(result: SceneResult, destination: Path) -> Path:
    """Copy the latest saved mask's files into a folder of their own in `destination`, and return that."""
    source = saved_folder(result)
    names = [name for name in _EXPORTED if (source / name).exists()]
    target = (
        destination / f"{result.folder.name}-{f'correction-{result.correction}' if result.correction else 'automatic'}"
    )
    if target.exists():
        if filecmp.cmpfiles(source, target, names, shallow=False)[0] != names:
            raise InputError(f"{target} exists with other content, and is never overwritten. Choose another folder.")
        return target
    with tempfile.TemporaryDirectory(prefix=".prepablation-", dir=destination) as scratch:
        draft = Path(scratch) / "draft"
        draft.mkdir()
        for name in names:
            shutil.copyfile(source / name, draft / name)
        return draft.rename(target)


def seg_arguments(result: SceneResult, exported: Path) -> list[str]:
    """The command that adds a DICOM SEG to an export that has none, as when loaded volumes were segmented."""
    options = [f"--series={result.origin.series}", f"--output={exported / file_names.DICOM_SEG}"]
    return ["export", str(exported / file_names.MASK), *options]


def _check_folder(folder: Path) -> Path:
    if not (folder / file_names.RESULT).is_file():
        raise InputError(
            f"The result's folder, {folder}, is not there. Put it back or reconnect its drive. "
            "Your edits are still in the scene, and Slicer's Save keeps them."
        )
    return folder
