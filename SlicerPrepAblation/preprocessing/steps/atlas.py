"""The step `atlas`: registration to an atlas, which gives all patients one pose and optionally one shape."""

import functools
from importlib import metadata
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import scipy
import SimpleITK as sitk
from pydantic import Field, ValidationInfo, field_validator

from SlicerPrepAblation.core.errors import InputError, about, raise_shortage, require_research
from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.core.shapes import dice
from SlicerPrepAblation.datasets.cases import check_size, read_scan
from SlicerPrepAblation.io.volumes import ImageFile
from SlicerPrepAblation.preprocessing.case_state import CaseState
from SlicerPrepAblation.preprocessing.deformation import deform
from SlicerPrepAblation.preprocessing.prepared import Warp
from SlicerPrepAblation.preprocessing.registration import RegistrationImage, register_affinely
from SlicerPrepAblation.preprocessing.scan import Scan
from SlicerPrepAblation.preprocessing.step import Findings, Step
from SlicerPrepAblation.storage.digests import file_digest
from SlicerPrepAblation.storage.schema import WITHOUT_FOLDERS, folder_of

_ICBM152 = "nilearn/datasets/data/mni_icbm152_t1_tal_nlin_sym_09a_converted.nii.gz"
MIN_BRAIN_DICE = 0.8
MAX_STRETCH = 1.6
MAX_TURN_DEGREES = 85


class Atlas(Step):
    """Work on an atlas's grid. Only the two brains are compared, so either image may have a skull."""

    stage = "Registering to the atlas"
    is_costly = True
    step: Literal["atlas"] = "atlas"
    transform: Literal["rigid", "affine", "deformable"] = "rigid"
    file: Annotated[Path | None, WITHOUT_FOLDERS] = Field(
        None, description="A T1-weighted atlas; by default ICBM152 2009a, from nilearn"
    )

    @field_validator("file")
    @classmethod
    def _is_usable(cls, file: Path | None, info: ValidationInfo) -> Path | None:
        if file is None:
            return None
        with about("The atlas"):
            check_size(ImageFile(file := (folder_of(info) / file).absolute()))
            if file.suffix.lower() in (".nhdr", ".mhd"):
                raise InputError("a model keeps a copy of it, so it must be one file. Save it as NIfTI or NRRD.")
        return file

    def apply(self, state: CaseState) -> Findings:
        path = self.file or _default_atlas()
        with about("the atlas"):
            grid, fixed = _read_atlas(path, file_digest(path))
        moving = _patient_brain(state)
        try:
            affine = register_affinely(fixed, moving)
        except RuntimeError as error:  # ITK's word for a search that left the image.
            raise_shortage(error)
            raise _failed("the search left the image") from error
        turn = _checked_rotation(affine)
        warp = deform(fixed, moving, affine) if self.transform == "deformable" else Warp(affine, affine.GetInverse())
        placed = fixed.grid.sample(moving.grid.image(moving.brain), warp.to_patient, nearest=True) > 0
        if (agreement := dice(placed, fixed.brain)) < MIN_BRAIN_DICE:
            raise _failed(f"the two brains agree at Dice {agreement:.2f} only")
        if self.transform == "rigid":
            rigid = sitk.AffineTransform(turn.as_matrix().ravel().tolist(), affine.GetTranslation(), affine.GetCenter())
            warp = Warp(rigid, rigid.GetInverse())
        _move_to_atlas(state, warp, _widened_to_hold_brain(grid, state, warp))
        return {"brain_dice": round(agreement, 3), "turn_degrees": turn.as_rotvec(degrees=True).round(1).tolist()}


def _default_atlas() -> Path:
    """The file of the ICBM152 template, which the package nilearn installs."""
    require_research("The step 'atlas' without a `file` of your own", "nilearn")
    return Path(str(metadata.distribution("nilearn").locate_file(_ICBM152)))


@functools.lru_cache(maxsize=1)
def _read_atlas(path: Path, _content: str) -> tuple[Grid, RegistrationImage]:
    """An atlas's grid and its brain. The digest of its content is there to renew the cache when the file changes."""
    scan = Scan(Sequence.T1, read_scan(ImageFile(path)))
    return scan.grid, _brain_of(scan, scan)


def _patient_brain(state: CaseState) -> RegistrationImage:
    """The patient's brain in the reference's space, from the T1 if there is one, as the atlas is T1-weighted."""
    sequence = Sequence.T1 if Sequence.T1 in state.scans else state.reference.sequence
    return _brain_of(Scan(sequence, state.moved_scan(sequence)).with_brain_of(state.reference), state.reference)


def _brain_of(scan: Scan, guide: Scan) -> RegistrationImage:
    """The scan inside the brain mask of `guide`, which is its own foreground if it has been stripped already."""
    own = sitk.Cast(guide.foreground_image(), sitk.sitkFloat32) if guide.is_stripped else None
    return RegistrationImage(scan, own).skull_stripped()


def _checked_rotation(linear: sitk.AffineTransform) -> "scipy.spatial.transform.Rotation":
    """The rotation part of an affine transform. One that stretches, mirrors or turns too far is refused."""
    left, stretches, right = np.linalg.svd(np.reshape(linear.GetMatrix(), (3, 3)))
    if (stretch := max(stretches.max(), 1 / stretches.min())) > MAX_STRETCH:
        raise _failed(f"it would stretch the brain {stretch:.1f} times")
    if np.linalg.det(left @ right) < 0:
        raise _failed("it would mirror the brain")
    turn = scipy.spatial.transform.Rotation.from_matrix(left @ right)
    if np.degrees(turn.magnitude()) > MAX_TURN_DEGREES:
        raise _failed(f"it would turn the head by more than {MAX_TURN_DEGREES} degrees")
    return turn


def _failed(how: str) -> InputError:
    return InputError(
        f"the registration to the atlas failed ({how}). "
        "Check the orientation and voxel size of the scans and of the atlas, or use a recipe without one."
    )


def _widened_to_hold_brain(grid: Grid, state: CaseState, warp: Warp) -> Grid:
    """The atlas's grid, with more voxels on any side where this brain would not fit."""
    points = state.reference.brain_points_mm[::5].tolist()
    kji = grid.indices([warp.from_patient.TransformPoint(point) for point in points])[:, ::-1]
    low, high = np.minimum(np.floor(kji.min(axis=0)), 0), np.maximum(np.ceil(kji.max(axis=0)) + 1, grid.shape)
    return grid.cropped(tuple(slice(int(start), int(stop)) for start, stop in zip(low, high, strict=True)))


def _move_to_atlas(state: CaseState, warp: Warp, grid: Grid) -> None:
    """Make the atlas's space the working space, and take along what earlier steps have made."""
    state.warp, state.grid = warp, grid
    state.processed = {
        n: grid.image(state.to_working_grid(one, grid, outside=np.nan)) for n, one in state.processed.items()
    }
    coarse = grid.with_spacing(4)
    state.bias_fields = {
        s: coarse.image(state.to_working_grid(one, coarse, outside=1)) for s, one in state.bias_fields.items()
    }
    if state.brain is not None:
        state.brain = grid.image(state.to_working_grid(state.brain, grid, nearest=True))
