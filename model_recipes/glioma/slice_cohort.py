"""Volumes made from single labelled slices, so that a 3D network can learn from many more kinds of tumour.

Each slice is revolved about its tumour, so that a ring becomes a shell, and is bent at random along the way. The
mask follows the images, so it is as true of every slice as of the first.
"""

from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from model_recipes.derived_cases import Row, saved
from SlicerPrepAblation.core.errors import InputError, is_accepted
from SlicerPrepAblation.core.grid import Grid, bounding_box
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.core.shapes import largest_component
from SlicerPrepAblation.preprocessing.scan import Scan, find_brain

# The grey levels of a slice's mask, and their brats2023 labels. Without the darkest, the others can't be told apart.
LABELS = {63: 1, 127: 2, 255: 3}
HALF_HEIGHT_MM = 36
# A tumour's height, as a multiple of its width.
ELONGATION = (1.0, 1.6)
# The standard deviation of each random bend, and the distance over which it changes.
BENDS_MM = ((4.0, 24), (1.5, 8))
# The bends grow over so many slices, so that the middle slice is the real one.
STRAIGHT_MM = 8


def revolved(images: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return volumes [sequence, k, j, i] and their labels, whose middle slices are `images` and `labels`."""
    shape = (2 * HALF_HEIGHT_MM + 1, *labels.shape)
    core = labels % 2 == 1
    centre = np.reshape(
        ndimage.center_of_mass(largest_component((core if core.any() else labels > 0)[None])), (3, 1, 1, 1)
    )
    positions = np.indices(shape, np.float32)
    height = positions[0] - HALF_HEIGHT_MM
    bends = np.stack([sum(size * _smooth_noise(shape, span, rng) for size, span in BENDS_MM) for _ in range(2)])
    offsets = positions[1:] - centre[1:] + bends * np.tanh(height / STRAIGHT_MM)
    radius = np.hypot(*offsets).clip(1e-6)
    sources = centre[1:] + offsets * np.hypot(radius, height / rng.uniform(*ELONGATION)) / radius

    def sampled(plane: np.ndarray) -> np.ndarray:
        return ndimage.map_coordinates(plane.astype(np.float32), sources, order=1)

    brain = ndimage.binary_fill_holes(images.any(axis=0))
    share = sampled(brain)
    volumes = np.stack([(sampled(image) / share.clip(0.5)).clip(1) * (share > 0.5) for image in images])
    return volumes, np.argmax([sampled(labels == value) for value in range(labels.max() + 1)], axis=0).astype(np.uint8)


def _smooth_noise(shape: tuple[int, ...], span: int, rng: np.random.Generator) -> np.ndarray:
    noise = rng.standard_normal([side // span + 2 for side in shape], np.float32)
    return ndimage.zoom(noise, np.divide(shape, noise.shape), order=1)


def write_slice_cohort(slices: Path, output: Path) -> list[Row]:
    """Write a volume for each folder `<case>` in `slices`, from its 1 mm pictures `<case>_<sequence or seg>.png`.

    About one in nine is left out, because it is so unlike a brain that preprocessing would refuse it.
    """
    if not (masks := sorted(slices.glob("*/*_seg.png"))):
        raise InputError(f"{slices} has no <case>/<case>_seg.png. Give the folder of the single slices.")
    rows = []
    for number, path in enumerate(masks):
        case, grey = path.parent.name, _picture(path)
        images = np.stack([_picture(path.with_name(f"{case}_{sequence}.png")) for sequence in Sequence])
        has_parts = min(LABELS) in grey
        labels = np.select([grey == level for level in LABELS], list(LABELS.values())) if has_parts else np.sign(grey)
        box = bounding_box(images.max(axis=0), 10)
        volumes, mask = revolved(images[:, *box], labels[box], np.random.default_rng([2, number]))
        files = {**dict(zip(Sequence, volumes.round().astype(np.uint8), strict=True)), "seg": mask}
        grid = Grid.of(sitk.GetImageFromArray(mask))
        if is_accepted(find_brain, Scan(Sequence.T1CE, grid.image(files[Sequence.T1CE].astype(np.float32)))):
            rows.append(saved(case, grid, files, "brats2023" if has_parts else "binary", output))
    return rows


def _picture(path: Path) -> np.ndarray:
    """Read a picture's grey levels as [j, i]. Its rows run from the patient's right to their left."""
    return np.atleast_3d(sitk.GetArrayFromImage(sitk.ReadImage(path)))[..., 0].T
