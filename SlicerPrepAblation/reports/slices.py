"""Drawing on one slice, which is seen as radiologists see it: the patient's left is on the right."""

import functools
import io
import itertools
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from SlicerPrepAblation.core.grid import Grid, bounding_box
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.core.shapes import dilated, outline
from SlicerPrepAblation.evaluation.calipers import Calipers, lps_of
from SlicerPrepAblation.reports.pages import data_url

PIXELS = 384
CALIPER_COLOUR = (0, 210, 70)
_LABEL_SHARE = 1 / 17
_LINE_PIXELS = 2
# For each plane: the grid axes that run rightwards and downwards, and the sides' letters.
PLANES = {
    "axial": ((1, 0, 0), (0, 1, 0), "RLAP"),
    "coronal": ((1, 0, 0), (0, 0, -1), "RLSI"),
    "sagittal": ((0, 1, 0), (0, 0, -1), "APSI"),
}

Colour = tuple[int, int, int]


@dataclass(frozen=True)
class Picture:
    """A captioned square JPEG. `sides` has the anatomical letters of its left, right, top and bottom edges."""

    caption: str
    data_url: str
    sides: str


def slice_grid(axes: np.ndarray, plane: str, centre_mm: np.ndarray, side_mm: float, pixels: int = PIXELS) -> Grid:
    """Make the grid of a square slice around a position. `axes` are those of a grid in LPS order."""
    right, down = (axes @ axis for axis in PLANES[plane][:2])
    pixel_mm, affine = side_mm / pixels, np.eye(4)
    corner = centre_mm - (right + down) * (side_mm - pixel_mm) / 2
    affine[:3] = np.column_stack([right * pixel_mm, down * pixel_mm, np.cross(right, down), corner])
    return Grid.from_affine((pixels, pixels, 1), affine)


class Canvas:
    """A slice in grey, from black to white across `window`, on which outlines, numbers and calipers are drawn."""

    def __init__(self, grid: Grid, voxels: np.ndarray, window: tuple[float, float]) -> None:
        self.grid, (low, high) = grid, window
        grey = np.fmin(np.fmax((voxels - np.float32(low)) * np.float32(255 / (high - low)), 0), 255).astype(np.uint8)
        self.pixels = np.dstack([grey] * 3)
        self._covered = np.zeros(grey.shape, bool)
        self._labels: list[tuple[str, np.ndarray]] = []
        self._lines: list[np.ndarray] = []

    def outline(self, inside: np.ndarray, colour: Colour) -> None:
        """Draw a line around the outside of some pixels, so that it hides none of them."""
        if inside.any():
            box = bounding_box(inside, _LINE_PIXELS)
            self.pixels[box][dilated(inside[box], _LINE_PIXELS) & ~inside[box]] = colour
            self.cover(inside)

    def cover(self, inside: np.ndarray) -> None:
        """Keep labels off some pixels."""
        self._covered |= inside

    def outlines(self, mask: Mask) -> None:
        """Outline each segment of a mask together with those that it surrounds."""
        self.outline_labels(self.grid.sample(mask.image(), nearest=True)[0], mask)

    def outline_labels(self, labels: np.ndarray, mask: Mask) -> None:
        """Work as `outlines` does, with the mask's labels on this slice at hand."""
        scheme = mask.scheme
        for segment in scheme.outermost_first:
            if (own := labels == segment.value).any():
                inner = [other.value for other in scheme.segments if scheme.surrounds(segment, other)]
                whole = functools.reduce(np.logical_or, (labels == value for value in inner), own)
                self.outline(whole if outline(whole)[own].any() else own, segment.colour)

    def label(self, text: str, at_mm: np.ndarray) -> None:
        """Write a few digits or Latin letters near an LPS position, clear of outlines and other labels if possible."""
        self._labels.append((text, self.grid.indices(at_mm)[:2]))

    def number(self, numbered: np.ndarray, names: Mapping[int, str]) -> None:
        """Label each of the slice's numbered areas that has a name, at its point farthest from the middle."""
        for value, (rows, columns) in ndimage.value_indices(numbered, ignore_value=0).items():
            if value in names:
                at = np.hypot(rows - len(numbered) / 2, columns - len(numbered) / 2).argmax()
                self._labels.append((names[int(value)], np.array([columns[at], rows[at]], float)))
        self.cover(numbered > 0)

    def calipers(self, calipers: Calipers) -> None:
        """Draw two diameters, which must lie on this slice."""
        self._lines += [
            self.grid.indices(lps_of(ends))[:, :2] for ends in (calipers.long_ras_mm, calipers.short_ras_mm)
        ]

    def picture(self, caption: str, plane: str) -> Picture:
        """Finish the drawing."""
        draw = ImageDraw.Draw(image := Image.fromarray(self.pixels))
        for start, end in self._lines:
            tick = 4 * (end - start)[::-1] * (-1, 1) / (np.linalg.norm(end - start) or 1)
            for line in ((start, end), (start - tick, start + tick), (end - tick, end + tick)):
                draw.line(np.round(line).ravel().tolist(), CALIPER_COLOUR, _LINE_PIXELS)
        size = round(
            image.width * _LABEL_SHARE * (0.6 if len(self._labels) > 30 else 0.8 if len(self._labels) > 15 else 1)
        )
        for text, at in self._labels:
            letters, halo = _lettering(text, size)
            corner, middle = self._free_place(at, np.array(letters.size))
            if np.linalg.norm(middle - at) > 0.9 * max(letters.size):
                draw.line([*at, *np.clip(at, corner, corner + letters.size)], "white")
            draw.bitmap(tuple(corner.tolist()), halo, "black")
            draw.bitmap(tuple(corner.tolist()), letters, "white")
        image.save(encoded := io.BytesIO(), "JPEG", quality=90, subsampling=0)
        return Picture(caption, data_url(encoded.getvalue(), "jpeg"), PLANES[plane][2])

    def _free_place(self, at: np.ndarray, size: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Take the nearest free box of this size, preferring the direction away from the middle of the picture."""
        side = len(self._covered)
        outwards = np.arctan2(*(at - side / 2)[::-1])
        reaches, turns = np.array(list(itertools.product((0.8, 1.3, 2, 3, 4.5), (0, 1, -1, 2, -2, 3, -3, 4)))).T
        steps = np.column_stack([f(outwards + turns * np.pi / 4) for f in (np.cos, np.sin)]) * reaches[:, None]
        corners = (at + (steps - 0.5) * size).clip(0, side - size).astype(int)
        boxes = (np.s_[y : y + size[1], x : x + size[0]] for x, y in corners)
        x, y = corner = next(
            (c for c, box in zip(corners, boxes, strict=True) if not self._covered[box].any()), corners[0]
        )
        self._covered[y : y + size[1], x : x + size[0]] = True
        return corner, corner + size / 2


@functools.lru_cache(maxsize=1024)
def _lettering(text: str, size: int) -> tuple[Image.Image, Image.Image]:
    """The mask of a label's letters, and that of the dark edge around them."""
    left, top, right, bottom = (round(side) for side in _font(size).getbbox(text))
    letters = Image.new("L", (right - left + 4, bottom - top + 4))
    ImageDraw.Draw(letters).text((2 - left, 2 - top), text, 255, _font(size))
    return letters.point(lambda level: min(2 * level, 255)), Image.fromarray(dilated(np.asarray(letters) > 60, 2))


@functools.cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)
