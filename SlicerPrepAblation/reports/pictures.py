"""Slices of a case as pictures, seen as radiologists see them: the patient's left is on the right."""

import io
from dataclasses import dataclass

import numpy as np
from PIL import Image
from scipy import ndimage

from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.core.shapes import deepest_voxel, outline
from SlicerPrepAblation.preprocessing.case_state import CaseState
from SlicerPrepAblation.reports.pages import data_url

PIXELS = 384
MARGIN_MM = 28
EDGE_COLOUR = (255, 150, 0)
BRAIN_COLOUR = (0, 220, 170)
# The depth of a region this large is found well enough at half resolution.
_LARGE_VOXELS = 5000

# For each plane: the grid axes that run rightwards and downwards, and the sides' letters.
_PLANES = {
    "axial": ((1, 0, 0), (0, 1, 0), "RLAP"),
    "coronal": ((1, 0, 0), (0, 0, -1), "RLSI"),
    "sagittal": ((0, 1, 0), (0, 0, -1), "APSI"),
}


@dataclass(frozen=True)
class Picture:
    """A captioned slice for a page. `sides` has the anatomical letters of its left, right, top and bottom edges."""

    caption: str
    data_url: str
    sides: str


class SliceRenderer:
    """Draws a case's scans as square slices along the working grid's axes, framed on the brain."""

    def __init__(self, state: CaseState) -> None:
        self.state, self.axes = state, state.grid.axes
        self.centre_mm = state.grid.positions_mm((np.array(state.grid.size) - 1) / 2)
        self.side_mm = float(state.grid.extent_mm.max()) + MARGIN_MM
        coarse = state.grid.with_spacing(4)
        brain = state.brain_on(coarse)
        self.windows = {s: _window(state.aligned(s, coarse), brain) for s in state.scans}

    def overlays(self, mask: Mask, sequences: list[Sequence]) -> list[Picture]:
        """Draw three planes of each sequence, through the thickest part of the mask."""
        through = self.focus_mm(mask := mask.cropped())
        return [self.overlay(mask, s, plane, through, f"{s.name}, {plane}") for s in sequences for plane in _PLANES]

    def overlay(self, mask: Mask, sequence: Sequence, plane: str, through_mm: np.ndarray, caption: str) -> Picture:
        """One slice of a sequence, with each segment of the mask tinted and outlined."""
        grid = self._slice(plane, through_mm)
        pixels, labels = self._grey(sequence, grid), grid.sample(mask.image(), nearest=True)[0]
        for segment in mask.scheme.outermost_first:
            inside = labels == segment.value
            pixels[inside] = 0.82 * pixels[inside] + 0.18 * np.array(segment.colour)
            pixels[outline(inside)] = segment.colour
        return _picture(pixels, caption, plane)

    def focus_mm(self, mask: Mask) -> np.ndarray:
        """The voxel deepest inside the second region (a glioma's core) if it is not tiny, else inside the first."""
        if not mask.labels.any():
            return self.centre_mm
        outer, *inner = mask.regions().values()
        region = inner[0] if inner and inner[0].sum() > 0.05 * outer.sum() else outer
        step = 2 if np.count_nonzero(region) > _LARGE_VOXELS else 1
        deepest = deepest_voxel(region[::step, ::step, ::step], mask.grid.spacing_mm)
        return mask.grid.positions_mm(step * np.array(deepest[::-1]))

    def alignment(self) -> list[Picture]:
        """Draw each other sequence under the reference's strongest edges."""
        reference, pictures = self.state.reference.sequence, []
        for plane, offset_mm in (("axial", (0, 0, 12)), ("coronal", (0, 0, 0))):
            grid = self._slice(plane, self.centre_mm + self.axes @ offset_mm)
            edges = _edges(self._grey(reference, grid)[..., 0].astype(np.float32))
            for sequence in self.state.scans:
                if sequence != reference:
                    pixels = self._grey(sequence, grid)
                    pixels[edges] = EDGE_COLOUR
                    pictures.append(_picture(pixels, f"{sequence.name}, {plane}", plane))
        return pictures

    def stripping(self) -> list[Picture]:
        """Draw the brain mask's outline on the reference scan."""
        if self.state.brain is None:
            return []
        sequence, pictures = self.state.reference.sequence, []
        for plane in _PLANES:
            grid = self._slice(plane, self.centre_mm + self.axes @ (10, 0, 0))
            pixels = self._grey(sequence, grid)
            pixels[outline(self.state.brain_on(grid)[0], 2)] = BRAIN_COLOUR
            pictures.append(_picture(pixels, f"{sequence.name}, {plane}", plane))
        return pictures

    def _slice(self, plane: str, through_mm: np.ndarray) -> Grid:
        right, down = (self.axes @ axis for axis in _PLANES[plane][:2])
        normal, pixel_mm = np.cross(right, down), self.side_mm / PIXELS
        middle = self.centre_mm + normal * (normal @ (through_mm - self.centre_mm))
        affine = np.eye(4)
        affine[:3] = np.column_stack(
            [right * pixel_mm, down * pixel_mm, normal, middle - (right + down) * (self.side_mm - pixel_mm) / 2]
        )
        return Grid.from_affine((PIXELS, PIXELS, 1), affine)

    def _grey(self, sequence: Sequence, grid: Grid) -> np.ndarray:
        low, high = self.windows[sequence]
        grey = np.nan_to_num((self.state.aligned(sequence, grid)[0] - low) / (high - low)).clip(0, 1)
        return np.dstack([(255 * grey).astype(np.uint8)] * 3)


def _window(voxels: np.ndarray, brain: np.ndarray) -> tuple[float, float]:
    low, high = float(np.nanpercentile(voxels, 1)), float(np.nanpercentile(voxels[brain], 99.8))
    return low, low + 1.1 * (high - low or 1)


def _edges(grey: np.ndarray) -> np.ndarray:
    """The lines along which a slice's intensity changes most steeply."""
    smooth = ndimage.gaussian_filter(grey, 2.5)
    strength = np.hypot(*np.gradient(smooth))
    return outline(ndimage.laplace(smooth) > 0, 2) & (strength > max(np.percentile(strength[::4, ::4], 85), 1))


def _picture(pixels: np.ndarray, caption: str, plane: str) -> Picture:
    encoded = io.BytesIO()
    Image.fromarray(pixels).save(encoded, "JPEG", quality=92, subsampling=0)
    return Picture(caption, data_url(encoded.getvalue(), "jpeg"), _PLANES[plane][2])
