"""The training patients: whole heads with model-labelled brain masks, and brains that their publishers stripped."""

import csv
import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk
import torch
from scipy import ndimage

from model_recipes.brain.labels import teacher_probability
from SlicerPrepAblation.core.grid import Grid, bounding_box, in_lps_order
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.core.shapes import filled, largest_component
from SlicerPrepAblation.preprocessing.brain_extraction import normalised

# The sites in the MS cohort whose scans have no skull.
STRIPPED_SITES = ("ljubljana", "mslesseg")
# The third patient with two visits is the one whose published brain mask tests the network.
VISITS = ("ljubljana_long_03", "ljubljana_long_19")
# The teacher's mask runs past the scanned slices, or misses part of the brain.
BADLY_LABELLED = ("TCGA-DU-A5TU", "TCGA-HT-8111", "TCGA-HT-A61B", "tabriz_09")
# The teacher takes in dura at the vertex and runs tight at the skull base, so its masks are lowered.
LOWERED_MM = 1.2
FINEST_MM = 1.6
# Room around a stripped brain for the skull and scalp that augmentation draws, in voxels of 2 mm.
SCALP_VOXELS = 14


@dataclass(frozen=True)
class Head:
    """One patient's aligned volumes, in LPS order and indexed [k, j, i].

    Attributes:
        scans: The normalised intensities of each sequence.
        labels: Three volumes: the brain, the lesion, and the distance outside the brain in mm (negative inside).
        extent_mm: The size of the field of view, in (i, j, k) order.
        centre_mm: The middle of the brain, measured from the middle of the field of view.
        is_stripped: Whether the scans show the brain alone.
    """

    scans: dict[str, torch.Tensor]
    labels: torch.Tensor
    extent_mm: np.ndarray
    centre_mm: np.ndarray
    is_stripped: bool


def training_heads(data: Path, lgg: Path, labels: Path) -> Iterator[Head]:
    """Read every patient outside the `validation` split. The teacher's estimates are kept in the folder `labels`."""
    for folder in (lgg, data / "ms", data / "ms_more", data / "glioma_2mm"):
        for row in csv.DictReader((folder / "cohort.csv").read_text(encoding="utf-8").splitlines()):
            if row.get("split") == "validation" or row["case"] in BADLY_LABELLED:
                continue
            scans = {sequence.value: _read(folder / row[sequence]) for sequence in Sequence if row.get(sequence)}
            lesion = sitk.Cast(_read(folder / row["seg"]) > 0, sitk.sitkFloat32)
            if folder.name == "glioma_2mm" or row["site"] in STRIPPED_SITES:
                yield _stripped_head(scans, lesion)
            else:
                yield _whole_head(scans, lesion, labels / f"{row['case']}.nii.gz")
    for patient in VISITS:
        for path in sorted((data / "ms_visits" / patient).glob("*/*.nii.gz")):
            scan, sequence = _read(path), path.name.removesuffix(".nii.gz")
            yield _whole_head({sequence: scan}, scan * 0, labels / f"{patient}_{path.parent.name}_{path.name}")


def _read(path: Path) -> sitk.Image:
    return in_lps_order(sitk.ReadImage(path, sitk.sitkFloat32))


def _whole_head(scans: dict[str, sitk.Image], lesion: sitk.Image, estimate: Path) -> Head:
    """Its brain is the teacher's in the first scan, which is the T1 if there is one, united with the lesion."""
    first = next(iter(scans.values()))
    field = Grid.of(first)
    if not estimate.exists():
        logging.info("labelling %s", estimate.name)
        levels = np.round(255 * field.sample(teacher_probability(first)))
        sitk.WriteImage(field.image(levels.astype(np.uint8)), estimate)
    brain = filled(largest_component((field.sample(_read(estimate)) > 127) | (field.sample(lesion, nearest=True) > 0)))
    grid = field.with_spacing(field.extent_mm / np.round(field.extent_mm / np.maximum(field.spacing_mm, FINEST_MM)))
    share = grid.sample(field.image(brain.astype(np.float32)), sitk.TranslationTransform(3, (0, 0, LOWERED_MM)))
    return _head(grid, scans, [share, grid.sample(lesion), _distance_mm(share > 0.5, grid)], is_stripped=False)


def _stripped_head(scans: dict[str, sitk.Image], lesion: sitk.Image) -> Head:
    """Its brain is all that is not blank."""
    first = next(iter(scans.values()))
    field = Grid.of(first).with_spacing(2)
    box = bounding_box(field.sample(first) > 0)
    grid = field.cropped(tuple(slice(side.start - SCALP_VOXELS, side.stop + SCALP_VOXELS) for side in box))
    # Voxels on the outline are partly blank, so the true surface lies inside them.
    distance_mm = _distance_mm(filled(grid.sample(first) > 0), grid) + 0.8
    return _head(grid, scans, [(0.5 - distance_mm / 2).clip(0, 1), grid.sample(lesion), distance_mm], is_stripped=True)


def _distance_mm(brain: np.ndarray, grid: Grid) -> np.ndarray:
    """The smoothed distance from the brain's surface, which is negative inside it."""
    spacing_mm = np.array(grid.spacing_mm[::-1])
    outside, inside = (ndimage.distance_transform_edt(mask, spacing_mm) for mask in (~brain, brain))
    return ndimage.gaussian_filter(np.where(brain, 1 - inside, outside - 1), 1.5 / spacing_mm)


def _head(grid: Grid, scans: dict[str, sitk.Image], labels: list[np.ndarray], *, is_stripped: bool) -> Head:
    brain, lesion, distance_mm = labels
    stacked = torch.tensor(np.stack([np.maximum(brain, lesion), lesion, distance_mm]), dtype=torch.float32)
    centre_mm = (np.array(ndimage.center_of_mass(brain))[::-1] + 0.5) * grid.spacing_mm - grid.extent_mm / 2
    volumes = {sequence: torch.from_numpy(normalised(grid.sample(scan))) for sequence, scan in scans.items()}
    return Head(volumes, stacked, grid.extent_mm, centre_mm, is_stripped)
