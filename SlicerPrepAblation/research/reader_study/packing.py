"""Writing a case into the raters' folder, so that its files differ in nothing but their voxels."""

import secrets
import shutil
from pathlib import Path

import numpy as np

from SlicerPrepAblation.core.grid import Box, Grid, bounding_box
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.core.shapes import deepest_voxel, largest_part
from SlicerPrepAblation.io.seg_header import with_segments
from SlicerPrepAblation.io.volumes import write_image
from SlicerPrepAblation.research.reader_study.packet import Packet, mask_file
from SlicerPrepAblation.research.reader_study.scans import Scans

_MARGIN_VOXELS = 2


def new_id() -> str:
    return f"{secrets.randbelow(10**12):012}"


def write_scans(scans: Scans, packet: Packet) -> str:
    name = new_id()
    for sequence in scans.sequences:
        write_image(scans.shown(sequence), packet.scan_file(name, sequence))
    return name


def write_masks(masks: dict[str, Mask], folder: Path) -> None:
    """One case's masks, on one grid, by their IDs.

    They are cropped alike and not compressed, so their headers and sizes are equal; and written in the order of their
    random IDs, so the times and places that the file system gives them say nothing either.
    """
    box = common_box([mask.labels for mask in masks.values()])
    for name, mask in sorted(masks.items()):
        cropped = Mask(mask.labels[box].astype(np.uint8), mask.grid.cropped(box), mask.scheme)
        write_image(with_segments(cropped), mask_file(folder, name), compress=False)


def copy_masks(packet: Packet, folder: Path) -> None:
    """For the organiser, whose results must not depend on what becomes of the raters' copies."""
    shutil.copytree(packet.folder / "masks", folder / "masks", dirs_exist_ok=True)


def common_box(labels: list[np.ndarray]) -> Box:
    anywhere = np.logical_or.reduce(labels)
    return bounding_box(anywhere, _MARGIN_VOXELS) if anywhere.any() else tuple(slice(0, n) for n in anywhere.shape)


def centre_ras(inside: np.ndarray, grid: Grid) -> list[float]:
    """The middle of the largest part, or of the scan if there is none."""
    kji = np.array(grid.shape) // 2
    if inside.any():
        box = bounding_box(inside, 1)
        kji = np.add(deepest_voxel(largest_part(inside[box]), grid.spacing_mm), [side.start for side in box])
    return (grid.ijk_to_ras @ [*kji[::-1], 1])[:3].round(3).tolist()
