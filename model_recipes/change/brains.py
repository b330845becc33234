"""The brains that training pairs are made from, and the lesion shapes to paint on them, in the atlas's space."""

import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy import ndimage, special

from model_recipes.ms.painted_cohort import healthy_brain
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.core.shapes import connected_components, dilated, eroded, filled
from SlicerPrepAblation.datasets.cases import Case
from SlicerPrepAblation.datasets.references import read_reference
from SlicerPrepAblation.preprocessing.case_state import CaseState
from SlicerPrepAblation.preprocessing.steps.align import Align
from SlicerPrepAblation.preprocessing.steps.atlas import Atlas

SEQUENCES = (Sequence.T1, Sequence.FLAIR)
MAX_GLIOMAS = 16
# The volumes of a stored brain. Intensities are multiples of the tissue's usual signal.
LAYERS = ("healthy", "lesions", "lesion_numbers", "t1", "white_matter", "fluid", "brain")


def write_brains(ms: list[Case], gliomas: list[Case], shapes: list[Path], folder: Path) -> None:
    """Store the MS brains that have a T1, the mirrored healthy halves of glioma patients, and the numbered shapes."""
    grids = []
    for name, grid, t1, flair, lesions in _brains(ms, gliomas):
        grids.append(grid)
        logging.info("storing %s", name)
        np.save(folder / f"{name}.npy", _layers(t1, flair, lesions))
    masks = (grids[0].sample(sitk.ReadImage(path, sitk.sitkFloat32)) > 0.5 for path in shapes)
    np.save(folder / "shapes.npy", np.stack([connected_components(mask)[0].astype(np.int16) for mask in masks]))


def _brains(ms: list[Case], gliomas: list[Case]) -> Iterator[tuple[str, Grid, np.ndarray, np.ndarray, np.ndarray]]:
    for case in ms:
        if Sequence.T1 in case.scans:
            state = CaseState(case.read(SEQUENCES))
            Align().apply(state)
            Atlas(transform="affine").apply(state)
            to_patient = state.warp and state.warp.to_patient
            flair = state.scans[Sequence.FLAIR]
            brain = state.grid.sample(flair.brain, to_patient) > 0.5
            t1, flair_voxels = (np.nan_to_num(state.channel(sequence)) * brain for sequence in SEQUENCES)
            lesions = read_reference(case).on(state.grid, to_patient).labels > 0
            yield f"ms-{case.name}", state.grid, t1, flair_voxels, lesions
    count = 0
    for case in gliomas:
        try:
            found = healthy_brain(case)
        except InputError as error:
            logging.warning("%s is left out: %s", case.name, error)
            continue
        if found:
            yield f"glioma-{case.name}", *found, np.zeros(found[0].shape, bool)
            if (count := count + 1) == MAX_GLIOMAS:
                return


def _layers(t1: np.ndarray, flair: np.ndarray, lesions: np.ndarray) -> np.ndarray:
    """Split a brain into the volumes of `LAYERS`. Its own lesions are lifted off it, so that they can come and go."""
    brain = filled(flair > 0)
    tissue = (flair > 0.7 * np.median(flair[brain])) & ~lesions
    t1, flair = (image / _local_mean(image, tissue, 20).clip(1e-3) for image in (t1, flair))
    around = dilated(lesions, 2)
    white = special.expit((ndimage.gaussian_filter(t1, 0.8) - 1.0) / 0.025) * special.expit((flair - 0.7) / 0.04)
    usual = np.median(flair[(white > 0.5) & brain & ~around])
    excess = (flair - usual).clip(0) * ndimage.gaussian_filter(around.astype(np.float32), 0.8)
    white = np.maximum(white * eroded(brain, 4), lesions)
    fluid = ndimage.gaussian_filter((brain & (flair < 0.55)).astype(np.float32), 2)
    numbers = connected_components(dilated(lesions))[0]
    numbers = np.where(numbers, numbers, ndimage.maximum_filter(numbers, 7))
    return np.stack([flair - excess, excess, numbers, t1, white, fluid, brain]).astype(np.float16)


def _local_mean(image: np.ndarray, inside: np.ndarray, sigma_mm: float) -> np.ndarray:
    step = 4
    weights = inside[::step, ::step, ::step].astype(np.float32)
    sums, counts = (
        ndimage.gaussian_filter(one, sigma_mm / step) for one in (image[::step, ::step, ::step] * weights, weights)
    )
    return ndimage.zoom(sums / counts.clip(1e-6), np.divide(image.shape, sums.shape), order=1)
