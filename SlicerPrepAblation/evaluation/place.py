"""Where in the brain a lesion lies: its side, its lobes and, for MS, its zone."""

from collections.abc import Callable
from functools import cached_property
from typing import Literal

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from SlicerPrepAblation.core.grid import Grid, bounding_box
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.core.text import in_words
from SlicerPrepAblation.evaluation.atlas import FLUID, GREY, LOBES, AtlasFit, looked_up
from SlicerPrepAblation.evaluation.tissues import Tissues
from SlicerPrepAblation.storage.schema import Schema

# A lesion whose centre is nearer to the midline than this is given no side. The second is for a rough fit.
MIDLINE_MM, ROUGH_MIDLINE_MM = 4, 12
# It crosses the midline if this share of it, or this volume, lies farther than that on each side.
CROSSING_SHARE, CROSSING_ML = 0.1, 1.0
BILATERAL_SHARE = 1 / 3
TENTORIUM_SHARE = 0.3
# A mass may push the midline this far.
SHIFT_MM = 20
# A lobe is named if it holds this share of a lesion, or this volume.
LOBE_SHARE, LOBE_ML = 0.15, 15.0
# A lesion touches what lies this near. Its own faint rim resembles grey matter, so cortex is looked for past that.
TOUCHING_MM, RIM_MM = 2.5, 1.2
# Where the scans show the cortex poorly, a lesion that touches it must also lie this near to a sulcus.
SULCUS_MM = 7
THIN_SLICE_MM = 3.3
MIN_FLUID_VOXELS = 2
MIN_CORTEX_SHARE = 0.12
MIN_SHARE_IN_BRAIN = 0.25
_MAX_POINTS = 5000
_INFRATENTORIAL = [LOBES.index("brainstem"), LOBES.index("cerebellar")]

Side = Literal["left", "right", "both", "midline"]
Zone = Literal["periventricular", "juxtacortical", "infratentorial", "deep"]


class Place(Schema):
    """A lesion's side, its lobes with the largest share first and, for a scheme that lists lesions, its zone.

    The midline is a flat plane, so a mass that pushes it over `crosses_midline` too.
    """

    side: Side
    lobes: tuple[str, ...]
    crosses_midline: bool
    zone: Zone | None = None

    def __str__(self) -> str:
        return f"{'bilateral' if self.side == 'both' else self.side} {in_words(self.lobes) or '(lobes not determined)'}"


class Anatomy:
    """A brain to which the atlas was fitted.

    Only zones need the aligned scans, so `read_scans` is called when one is first asked for. `lesions` is the
    automatic mask, so that a lesion which a correction leaves alone keeps its zone.
    """

    def __init__(self, fit: AtlasFit, read_scans: Callable[[], list[sitk.Image]], lesions: Mask) -> None:
        self.fit, self._read_scans, self._lesions = fit, read_scans, lesions

    @cached_property
    def _tissues(self) -> Tissues | None:
        return Tissues(scans, self.fit, self._lesions) if (scans := self._read_scans()) else None

    def place_of(
        self, inside: np.ndarray, grid: Grid, *, with_zone: bool = False, part_of: Place | None = None
    ) -> Place | None:
        """Place the voxels of a non-empty mask. One that lies outside the brain has no place.

        A mass pushes brain past the atlas's midline and tentorium. So a small share beyond the tentorium is not named,
        and a piece that is `part_of` a larger lesion has no place if it lies only just beyond either.
        """
        inside, grid = inside[box := bounding_box(inside)], grid.cropped(box)
        volume_ml = np.count_nonzero(inside) * grid.voxel_ml
        points = self.fit.to_atlas(grid.positions_mm(_some_of(inside)[:, ::-1]))
        if looked_up("tissues", points).any(axis=0).mean() < MIN_SHARE_IN_BRAIN:
            return None
        side, crosses = _side(points[:, 0], volume_ml)
        if self.fit.is_rough:
            is_lateral = abs(points[:, 0].mean()) >= (SHIFT_MM if part_of else ROUGH_MIDLINE_MM)
            return Place(side=side, lobes=(), crosses_midline=crosses) if is_lateral else None
        shares = np.bincount(looked_up("lobes", points), minlength=len(LOBES)) / len(points)
        below = shares[_INFRATENTORIAL].sum()
        if part_of:
            levels = {LOBES.index(lobe) in _INFRATENTORIAL for lobe in part_of.lobes}
        else:
            levels = {is_below for is_below, share in ((True, below), (False, 1 - below)) if share >= TENTORIUM_SHARE}
        least = min(LOBE_SHARE, LOBE_ML / volume_ml, shares.max())
        named = [at for at in np.argsort(-shares) if shares[at] >= least and (at in _INFRATENTORIAL) in levels]
        is_pushed_over = part_of and {side, part_of.side} == {"left", "right"} and abs(points[:, 0].mean()) < SHIFT_MM
        if is_pushed_over or not named:
            return None
        zone: Zone | None = None
        if with_zone:
            zone = "infratentorial" if below > 0.5 else self._zone(inside, grid)
        return Place(side=side, lobes=tuple(LOBES[at] for at in named), crosses_midline=crosses, zone=zone)

    def _zone(self, inside: np.ndarray, grid: Grid) -> Zone | None:
        """The zone of a lesion above the tentorium. Touching a ventricle counts before touching the cortex."""
        if (tissues := self._tissues) is None:
            return None

        def share_and_count(kinds: tuple[int, ...], area: str, from_mm: float, to_mm: float) -> tuple[float, int]:
            positions = _around(inside, grid, from_mm, max(to_mm, min(grid.spacing_mm)))
            is_in_area = looked_up(area, self.fit.to_atlas(positions))
            count = int(np.isin(tissues.at(positions[is_in_area]), kinds).sum()) if is_in_area.any() else 0
            return count / len(positions), count

        if share_and_count((FLUID,), "ventricular", 0, TOUCHING_MM)[1] >= MIN_FLUID_VOXELS:
            return "periventricular"
        rim_mm = RIM_MM if min(grid.spacing_mm) < RIM_MM else 0
        is_near = share_and_count((GREY, FLUID), "cortical", rim_mm, TOUCHING_MM)[0] >= MIN_CORTEX_SHARE
        if is_near and not tissues.shows_cortex:
            is_near = share_and_count((FLUID,), "cortical", 0, SULCUS_MM)[1] >= MIN_FLUID_VOXELS
        return "juxtacortical" if is_near else "deep"


def _around(inside: np.ndarray, grid: Grid, from_mm: float, to_mm: float) -> np.ndarray:
    """The positions of the voxels whose distance from a mask is over `from_mm` and at most `to_mm`.

    On thin slices, the next slice always counts as near enough.
    """
    spacing_mm = np.array(grid.spacing_mm[::-1])
    spacing_mm = np.where(spacing_mm <= THIN_SLICE_MM, spacing_mm.clip(max=to_mm), spacing_mm)
    margins = (to_mm // spacing_mm).astype(int)
    distances = ndimage.distance_transform_edt(~np.pad(inside, margins[:, None]), spacing_mm)
    return grid.positions_mm((_some_of((distances > from_mm) & (distances <= to_mm + 1e-6)) - margins)[:, ::-1])


def _some_of(inside: np.ndarray) -> np.ndarray:
    """The [k, j, i] indices of a mask's voxels or, if it has many, of an even sample of them."""
    flat = np.flatnonzero(inside)
    chosen = flat[np.linspace(0, len(flat) - 1, min(len(flat), _MAX_POINTS)).round().astype(int)]
    return np.transpose(np.unravel_index(chosen, inside.shape))


def _side(rightwards_mm: np.ndarray, volume_ml: float) -> tuple[Side, bool]:
    """The side of a lesion whose voxels lie so far right of the midline, and whether it crosses that."""
    left, right = np.mean(rightwards_mm < -MIDLINE_MM), np.mean(rightwards_mm > MIDLINE_MM)
    crosses = bool(min(left, right) >= min(CROSSING_SHARE, CROSSING_ML / volume_ml))
    if crosses and min(left, right) >= BILATERAL_SHARE * (left + right):
        return "both", True
    if abs(centre := rightwards_mm.mean()) < MIDLINE_MM:
        return "midline", crosses
    return "right" if centre > 0 else "left", crosses
