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

# A lesion whose centre is nearer to the midline than this is given no side.
MIDLINE_MM = 4
# It crosses the midline if this share of it, or this volume, lies farther than that on each side.
CROSSING_SHARE, CROSSING_ML = 0.1, 1.0
BILATERAL_SHARE = 1 / 3
# A lobe is named if it holds this share of a lesion, or this volume.
LOBE_SHARE, LOBE_ML = 0.15, 15.0
# A lesion touches what lies this near. Its own faint rim resembles grey matter, so cortex is looked for past that.
TOUCHING_MM, RIM_MM = 2.5, 1.2
MIN_VENTRICLE_VOXELS = 2
MIN_CORTEX_SHARE = 0.12
MIN_SHARE_IN_BRAIN = 0.25
_MAX_POINTS = 20_000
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
        return f"{'bilateral' if self.side == 'both' else self.side} {in_words(self.lobes)}"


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

    def place_of(self, inside: np.ndarray, grid: Grid, *, with_zone: bool = False) -> Place | None:
        """Place the voxels of a non-empty mask. One that lies outside the brain has no place."""
        ijk = np.argwhere(inside[box := bounding_box(inside)])[:, ::-1]
        volume_ml, grid = len(ijk) * grid.voxel_ml, grid.cropped(box)
        points = self.fit.to_atlas(grid.positions_mm(ijk[:: -(-len(ijk) // _MAX_POINTS)]))
        if looked_up("tissues", points).any(axis=0).mean() < MIN_SHARE_IN_BRAIN:
            return None
        shares = np.bincount(looked_up("lobes", points), minlength=len(LOBES)) / len(points)
        named = [at for at in np.argsort(-shares) if shares[at] >= min(LOBE_SHARE, LOBE_ML / volume_ml, shares.max())]
        side, crosses = _side(points[:, 0], volume_ml)
        zone: Zone | None = None
        if with_zone:
            zone = "infratentorial" if shares[_INFRATENTORIAL].sum() > 0.5 else self._zone(inside[box], grid)
        return Place(side=side, lobes=tuple(LOBES[at] for at in named), crosses_midline=crosses, zone=zone)

    def _zone(self, inside: np.ndarray, grid: Grid) -> Zone | None:
        """The zone of a lesion above the tentorium. Touching a ventricle counts before touching the cortex."""
        if self._tissues is None:
            return None
        finest_mm = min(grid.spacing_mm)
        rim_mm, reach_mm = RIM_MM if finest_mm < RIM_MM else 0, max(TOUCHING_MM, finest_mm)
        margins = (reach_mm // np.array(grid.spacing_mm[::-1])).astype(int)
        distances = ndimage.distance_transform_edt(~np.pad(inside, margins[:, None]), grid.spacing_mm[::-1])
        is_near = (distances > 0) & (distances <= reach_mm)
        positions = grid.positions_mm((np.argwhere(is_near) - margins)[:, ::-1])
        tissues, points = self._tissues.at(positions), self.fit.to_atlas(positions)
        if np.count_nonzero((tissues == FLUID) & looked_up("ventricular", points)) >= MIN_VENTRICLE_VOXELS:
            return "periventricular"
        is_cortex = np.isin(tissues, (GREY, FLUID)) & looked_up("cortical", points)
        return "juxtacortical" if is_cortex[distances[is_near] > rim_mm].mean() >= MIN_CORTEX_SHARE else "deep"


def _side(rightwards_mm: np.ndarray, volume_ml: float) -> tuple[Side, bool]:
    """The side of a lesion whose voxels lie so far right of the midline, and whether it crosses that."""
    left, right = np.mean(rightwards_mm < -MIDLINE_MM), np.mean(rightwards_mm > MIDLINE_MM)
    crosses = bool(min(left, right) >= min(CROSSING_SHARE, CROSSING_ML / volume_ml))
    if crosses and min(left, right) >= BILATERAL_SHARE * (left + right):
        return "both", True
    if abs(centre := rightwards_mm.mean()) < MIDLINE_MM:
        return "midline", crosses
    return "right" if centre > 0 else "left", crosses
