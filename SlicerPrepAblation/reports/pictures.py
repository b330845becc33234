"""Slices of a case's scans as pictures: with a mask, or for checking the alignment and the brain mask."""

import functools

import numpy as np
from scipy import ndimage

from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.core.shapes import deepest_voxel, outline
from SlicerPrepAblation.preprocessing.case_state import CaseState
from SlicerPrepAblation.reports.slices import PIXELS, PLANES, Canvas, Picture, slice_grid
from SlicerPrepAblation.results.previews import grey_window

MARGIN_MM = 16
CHECK_PIXELS = 256
EDGE_COLOUR = (255, 150, 0)
BRAIN_COLOUR = (0, 220, 170)
# The depth of a region this large is found well enough at half resolution.
_LARGE_VOXELS = 5000


class SliceRenderer:
    """Draws a case's scans as square slices along the working grid's axes, framed on the brain."""

    def __init__(self, state: CaseState) -> None:
        self.state, self.axes = state, state.grid.axes
        self.centre_mm = state.grid.positions_mm((np.array(state.grid.size) - 1) / 2)
        self.side_mm = float(state.grid.extent_mm.max()) + MARGIN_MM
        self.window = functools.cache(functools.partial(grey_window, state))

    def slice(self, plane: str, through_mm: np.ndarray, pixels: int = PIXELS, side_mm: float = np.inf) -> Grid:
        """The grid of the slice through a position. With `side_mm`, it is only a square of that size around it."""
        side_mm = min(side_mm, self.side_mm)
        in_plane = np.abs(PLANES[plane][:2]).any(axis=0)
        reach_mm = np.where(in_plane, (self.state.grid.extent_mm + MARGIN_MM - side_mm).clip(0) / 2, np.inf)
        middle = self.centre_mm + self.axes @ ((through_mm - self.centre_mm) @ self.axes).clip(-reach_mm, reach_mm)
        return slice_grid(self.axes, plane, middle, side_mm, pixels)

    def canvas(self, sequence: Sequence, grid: Grid) -> Canvas:
        """One slice of a sequence, to draw on."""
        return Canvas(grid, self.state.aligned(sequence, grid)[0], self.window(sequence))

    def overlay(self, mask: Mask, sequence: Sequence, plane: str, through_mm: np.ndarray, caption: str) -> Picture:
        """One slice of a sequence, with each segment of the mask outlined."""
        canvas = self.canvas(sequence, self.slice(plane, through_mm))
        canvas.outlines(mask)
        return canvas.picture(caption, plane)

    def focus_mm(self, mask: Mask) -> np.ndarray:
        """The voxel deepest inside the second region (a glioma's core) if it is not tiny, else inside the first."""
        if not mask.labels.any():
            return self.centre_mm
        outer, *inner = mask.regions().values()
        return deepest_mm(inner[0] if inner and inner[0].sum() > 0.05 * outer.sum() else outer, mask.grid)

    def alignment(self) -> list[Picture]:
        """Draw each other sequence under the reference's strongest edges."""
        reference, pictures = self.state.reference.sequence, []
        others = [sequence for sequence in self.state.scans if sequence != reference]
        for plane, offset_mm in (("axial", (0, 0, 12)), ("coronal", (0, 0, 0))) if others else ():
            grid = self.slice(plane, self.centre_mm + self.axes @ offset_mm, CHECK_PIXELS)
            edges = _edges(self.canvas(reference, grid).pixels[..., 0].astype(np.float32))
            for sequence in others:
                canvas = self.canvas(sequence, grid)
                canvas.pixels[edges] = EDGE_COLOUR
                pictures.append(canvas.picture(sequence.name, plane))
        return pictures

    def stripping(self) -> list[Picture]:
        """Draw the brain mask's outline on the reference scan."""
        if self.state.brain is None:
            return []
        sequence, pictures = self.state.reference.sequence, []
        for plane in PLANES:
            canvas = self.canvas(sequence, self.slice(plane, self.centre_mm + self.axes @ (10, 0, 0), CHECK_PIXELS))
            canvas.outline(self.state.brain_on(canvas.grid)[0], BRAIN_COLOUR)
            pictures.append(canvas.picture(sequence.name, plane))
        return pictures


def deepest_mm(inside: np.ndarray, grid: Grid) -> np.ndarray:
    """The position of a voxel deep inside a non-empty mask."""
    is_large = np.count_nonzero(inside) > _LARGE_VOXELS and inside[::2, ::2, ::2].any()
    step = 2 if is_large else 1
    return grid.positions_mm(step * np.array(deepest_voxel(inside[::step, ::step, ::step], grid.spacing_mm)[::-1]))


def _edges(grey: np.ndarray) -> np.ndarray:
    """The lines along which a slice's intensity changes most steeply."""
    smooth = ndimage.gaussian_filter(grey, 1.8)
    strength = np.hypot(*np.gradient(smooth))
    return outline(ndimage.laplace(smooth) > 0) & (strength > max(np.percentile(strength[::4, ::4], 85), 1))
