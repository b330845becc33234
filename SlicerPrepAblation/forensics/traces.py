"""Looking for all traces of earlier processing in one volume: JPEG, interpolation and zero-padding."""

from dataclasses import dataclass, replace

import numpy as np

from SlicerPrepAblation.forensics import interpolation
from SlicerPrepAblation.forensics.jpeg import BlockGrid, find_block_grid
from SlicerPrepAblation.forensics.padding import Spectrum, find_padding


@dataclass(frozen=True)
class Traces:
    """The traces in a volume, by stored axis (i, j, k). `blank` is the value of any masked voxels."""

    voxels: np.ndarray
    blank: float | None
    spectra: list[Spectrum]
    blocks: BlockGrid | None
    roughness: list[np.ndarray | None]
    interpolated: list[int]

    @property
    def is_jpeg(self) -> bool:
        return bool(self.blocks and self.blocks.is_jpeg)


def find_traces(voxels: np.ndarray, blank: float | None = None) -> Traces:
    """Look for every trace. Padding is left unknown along axes that JPEG or interpolation has changed."""
    blocks = find_block_grid(voxels)
    in_blocks = {0, 1, 2} - {2 - blocks.axis} if blocks and blocks.is_jpeg else set()
    roughness = [interpolation.roughness(voxels, 2 - axis) for axis in range(3)]
    interpolated = [
        axis
        for axis, profile in enumerate(roughness)
        if axis not in in_blocks and profile is not None and interpolation.beat(profile) >= interpolation.MIN_BEAT
    ]
    spectra = [find_padding(voxels, 2 - axis, blank) for axis in range(3)]
    for axis in (*in_blocks, *interpolated):
        cause = "compression" if axis in in_blocks else "interpolation"
        spectra[axis] = replace(spectra[axis], factor=None, reason=f"{cause} has changed the spectrum")
    return Traces(voxels, blank, spectra, blocks, roughness, interpolated)
