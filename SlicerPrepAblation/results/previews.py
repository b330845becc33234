"""Previews: 8-bit copies of two aligned scans, cut to the brain, by which a mask can be placed and pictured later."""

from collections.abc import Collection
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from isal import igzip

from SlicerPrepAblation.core.grid import Grid, bounding_box
from SlicerPrepAblation.core.sequences import T1_WEIGHTED, Sequence, reference_sequence
from SlicerPrepAblation.core.shapes import dilated
from SlicerPrepAblation.io.volumes import write_image
from SlicerPrepAblation.preprocessing.case_state import CaseState
from SlicerPrepAblation.storage import file_names

# All that lies farther from the brain is blank, and so is most of the face.
MARGIN_MM = 14
# Finer voxels are averaged, up to this size.
MAX_AVERAGED_MM = 1.2
_COARSE_MM = 2

Previews = dict[Sequence, sitk.Image]


def shown_sequences(present: Collection[Sequence]) -> list[Sequence]:
    """Choose the best T1-weighted and the best T2-weighted sequence, or any other if there is neither."""
    kinds = (T1_WEIGHTED[::-1], (Sequence.FLAIR, Sequence.T2))
    best = [found[0] for kind in kinds if (found := [sequence for sequence in kind if sequence in present])]
    return best or [reference_sequence(present)]


def grey_window(state: CaseState, sequence: Sequence) -> tuple[float, float]:
    """The intensities of a scan that are shown as black and as white. Enhancement and lesions stay below white."""
    coarse = state.grid.with_spacing(4)
    voxels = state.aligned(sequence, coarse)
    low, high = float(np.nanpercentile(voxels, 1)), float(np.nanpercentile(voxels[state.brain_on(coarse)], 99.8))
    return low, low + 1.1 * (high - low or 1)


def make_previews(state: CaseState) -> Previews:
    """Make the previews of a case that lies in the patient's own space."""
    return {sequence: _preview(state, sequence) for sequence in shown_sequences(state.scans)}


def _preview(state: CaseState, sequence: Sequence) -> sitk.Image:
    scan, (low, high) = state.scans[sequence], grey_window(state, sequence)
    grid = scan.grid.moved(state.alignment[sequence].GetInverse()) if sequence in state.alignment else scan.grid
    coarse = grid.with_spacing(np.maximum(grid.spacing_mm, _COARSE_MM))
    kept = state.brain_on(coarse)
    for axis, mm in enumerate(coarse.spacing_mm[::-1]):
        if mm > 2 * _COARSE_MM:  # Thick slices are repeated, so that the margin is about as wide in every direction.
            kept = kept.repeat(round(mm / _COARSE_MM), axis)
    kept = dilated(kept, MARGIN_MM // _COARSE_MM)
    rows = [((np.arange(n) + 0.5) * size / n).astype(int) for n, size in zip(grid.shape, kept.shape, strict=True)]
    box = tuple(
        slice(int(np.searchsorted(row, side.start)), int(np.searchsorted(row, side.stop)))
        for row, side in zip(rows, bounding_box(kept), strict=True)
    )
    for axis in (2, 1, 0):
        kept = kept.take(rows[axis][box[axis]], axis)
    voxels = np.subtract(sitk.GetArrayViewFromImage(scan.image)[box], low, dtype=np.float32)
    voxels *= 255 / (high - low)
    image = grid.cropped(box).image(voxels.clip(0, 255, out=voxels).astype(np.uint8) * kept)
    factors = np.clip(MAX_AVERAGED_MM // np.array(grid.spacing_mm), 1, Grid.of(image).size).astype(int)
    return sitk.BinShrink(image, factors.tolist()) if factors.max() > 1 else image


def write_previews(previews: Previews, folder: Path) -> None:
    """Write the previews as NIfTI. They are compressed with ISA-L, which is several times faster than ITK's zlib."""
    for sequence, image in previews.items():
        path = folder / file_names.preview(sequence)
        write_image(image, plain := path.with_suffix(""), compress=False)
        path.write_bytes(igzip.compress(plain.read_bytes(), 1, mtime=0))
        plain.unlink()
