"""Redoing a mask around a click, with a click network in the light runtime."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import SimpleITK as sitk

from SlicerPrepAblation.core.clicks import BACKGROUND, Click
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.grid import Box, Grid, bounding_box
from SlicerPrepAblation.core.label_schemes import stands_in
from SlicerPrepAblation.core.labels import RegionKey
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.core.shapes import dilated, parts_touching
from SlicerPrepAblation.inference.guidance import Point, guidance, half_axes, halved
from SlicerPrepAblation.inference.onnx_runtime import OnnxRuntime, open_stage
from SlicerPrepAblation.inference.runtime import sigmoid
from SlicerPrepAblation.inference.zooming import padded_crop, tiles_of
from SlicerPrepAblation.models.click_card import ClickModel
from SlicerPrepAblation.preprocessing.prepared import Prepared

# A click changes nothing that is farther from it than this share of the window's side.
REACH_SHARE = 0.47
# A click may miss what it means by this much.
NEAR_MM = 3.0
# The network's head runs around the click, and where the coarse probability has moved this far from the mask.
ALWAYS_REDONE_VOXELS, MIN_COARSE_CHANGE = 4, 0.25
# The network is too cautious about inner regions, so a click shifts their logits by this much for each enclosing one.
INNER_BOLDNESS = 0.4
# A lesion that is no larger than this goes altogether if the network takes this share of it away.
WHOLE_LESION_ML, WHOLE_LESION_SHARE = 2.0, 0.3
# Settles which of two voxels a point between them belongs to, in whatever order they are stored.
_TIE_BREAK = 1e-3
_NUDGE = sitk.TranslationTransform(3, (_TIE_BREAK,) * 3)


class Corrector:
    """Corrects the masks of one prepared case. It never adds to the `ignored` regions unless a click names them.

    A click changes only voxels at which a region that it disputes moves its way. In a mask of many lesions, those
    must also be connected to it.
    """

    def __init__(self, model: ClickModel, prepared: Prepared, ignored: Sequence[RegionKey] = ()) -> None:
        self.card, self._prepared, self._ignored = model.card, prepared, ignored
        self._locate, self._refine = open_stage(model.graphs["locate"]), open_stage(model.graphs["refine"])
        self._scheme = model.card.scheme
        self._known = {BACKGROUND, *(segment.key for segment in self._scheme.segments)}

    def after_all(self, mask: Mask, clicks: Sequence[Click], first: int = 0, painted: np.ndarray | None = None) -> Mask:
        """Return the mask after each click from number `first` on. The earlier ones have been answered already.

        `painted` marks the voxels that were edited by hand. They stay as they are, but for an edit that is clicked on.
        """
        if unknown := [click.segment for click in clicks if click.segment not in self._known]:
            raise InputError(f"the click network does not know the segment '{unknown[0]}'. Paint that one by hand.")
        mask = replace(mask, labels=mask.labels.copy())
        for count in range(first + 1, len(clicks) + 1):
            corner = _voxel_of(clicks[count - 1], self._prepared.grid) - self.card.window // 2
            box = tuple(slice(start, start + self.card.window) for start in corner.tolist())
            part = mask.grid.box_holding(self._prepared.grid.cropped(box))
            near = Mask(mask.labels[part], mask.grid.cropped(part), mask.scheme)
            kept = np.zeros(near.grid.shape, bool) if painted is None else painted[part].copy()
            self._answer(near, box, clicks[:count], kept)
        return mask

    def is_outside_brain(self, click: Click) -> bool:
        """Tell whether a click lies where the network sees nothing, so that it can add only its own voxel."""
        grid = self._prepared.grid
        return not (grid.contains(click.position_mm) and self._prepared.inside[click.voxel(grid)])

    def _answer(self, mask: Mask, box: Box, clicks: Sequence[Click], kept: np.ndarray) -> None:
        """Change the part of a mask around the last click in place. `box` is the window on the prepared grid."""
        labels, at, value = mask.labels, clicks[-1].voxel(mask.grid), clicks[-1].value(mask.scheme)
        for segment in mask.scheme.segments:
            if segment.key not in self._known:  # Such as a cavity that was drawn.
                kept |= labels == segment.value
        if kept[at] and labels[at] != value:
            kept &= ~parts_touching(kept & (labels == labels[at]), at)
        inside = mask.grid.contains([click.position_mm for click in clicks[:-1]] or np.empty((0, 3)))
        earlier = [click for click, is_inside in zip(clicks[:-1], inside, strict=True) if is_inside]
        for click in earlier:
            kept[click.voxel(mask.grid)] |= labels[click.voxel(mask.grid)] == click.value(mask.scheme)

        proposed = np.where(kept, labels, self._proposal(mask, box, earlier, clicks[-1]))
        proposed[at] = value
        around = _around(at, np.floor(NEAR_MM / np.array(mask.grid.spacing_mm[::-1])).astype(int))
        changed = proposed != labels
        if self._scheme.lists_lesions:
            changed = parts_touching(changed, around)
            if not value and (lesion := parts_touching(labels > 0, at)).any():
                is_small = np.count_nonzero(lesion) * mask.grid.voxel_ml <= WHOLE_LESION_ML
                if is_small and changed[lesion].mean() >= WHOLE_LESION_SHARE:
                    changed |= lesion & ~kept
                    proposed[lesion] = 0
        elif (changed & (labels == 0)).any():  # No island appears but the one that was clicked on.
            anchors = labels > 0
            anchors[around] = True
            changed &= parts_touching(proposed > 0, anchors) | (labels > 0)
        labels[changed] = proposed[changed]

    def _proposal(self, mask: Mask, box: Box, earlier: list[Click], click: Click) -> np.ndarray:
        """Return the labels that the network would give the mask, looking at a `box` of the prepared grid."""
        window, own = self._prepared.grid.cropped(box), {segment.key: segment for segment in mask.scheme.segments}
        scheme = replace(self._scheme, segments=tuple(own[segment.key] for segment in self._scheme.segments))
        before = np.stack(list(scheme.to_regions(window.sample(mask.image(), _NUDGE, nearest=True)).values()))
        points = [
            Point(_voxel_of(one, window), np.array([one.segment in region.segments for region in scheme.regions]))
            for one in (*earlier, click)
        ]
        chances, is_redone = self._probabilities(padded_crop(self._prepared.channels, box), before, points)
        for region in self._ignored:
            number, inner = self.card.regions.index(region), stands_in(self._scheme, region)
            if inner is None:
                chances[number] *= before[number] | points[-1].regions[number]
            elif points[-1].regions[inner] == points[-1].regions[number] and (before[inner] == before[number]).all():
                chances[number] = chances[inner]

        proposed = mask.labels.copy()
        if is_redone.any():
            redone = bounding_box(is_redone, 1)
            grid = window.cropped(redone)
            target = mask.grid.cropped(part := mask.grid.box_holding(grid))
            labels = scheme.to_labels(target.sample(grid.image(chance[redone]), _NUDGE) for chance in chances)
            is_new = target.sample(grid.image(is_redone[redone]), _NUDGE, nearest=True) > 0
            np.copyto(proposed[part], labels, where=is_new)
        return proposed

    def _probabilities(
        self, images: np.ndarray, before: np.ndarray, points: list[Point]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each region's probabilities in the window, and the mask of where they overrule `before`."""
        wide = guidance(before, points)
        features = self._locate(np.concatenate([halved(images), wide]))
        if np.isnan(features).any():
            raise InputError("the click network's output holds NaN. Train it again.")
        depths = np.array(list(map(len, self._scheme.enclosing_regions)), np.float32)
        direction = _direction(before, points[-1])
        shift = direction * INNER_BOLDNESS * depths[:, None, None, None]
        moved = direction * (sigmoid(features[: len(before)] + shift) - (wide[: len(before)] + 1) / 2)
        zone = self._zone((moved > MIN_COARSE_CHANGE).any(axis=0))

        features = np.pad(features, [(0, 0), *[(1, 1)] * 3], "edge")
        chances, is_redone = before.astype(np.float32), np.zeros(before.shape[1:], bool)
        for tile in tiles_of(zone, OnnxRuntime.tile):
            inputs = np.concatenate([images[:, *tile.around], guidance(before, points, tile.around)])
            found = sigmoid(self._refine(inputs, features[:, *tile.with_rim])[:, *tile.inner] + shift)
            found *= images[:, *tile.box].any(axis=0) | before[:, *tile.box]  # Nothing grows out of the brain.
            is_redone[tile.box] = tile.is_candidate & (direction * (found - before[:, *tile.box]) > 0.5).any(axis=0)
            np.copyto(chances[:, *tile.box], found, where=is_redone[tile.box])
        return chances, is_redone

    def _zone(self, has_moved: np.ndarray) -> np.ndarray:
        """Return the half-resolution voxels on which to run the network's head."""
        side = self.card.window
        k, j, i = (np.square(axis - side // 2) for axis in half_axes((side,) * 3))
        distance = np.sqrt(k[:, None, None] + j[:, None] + i)
        zone = has_moved | (distance < ALWAYS_REDONE_VOXELS)
        if self._scheme.lists_lesions:
            zone = dilated(parts_touching(zone, (side // 4,) * 3))
        return zone & (distance < REACH_SHARE * side)


def _voxel_of(click: Click, grid: Grid) -> np.ndarray:
    """Return the [k, j, i] index of a click, which may lie outside the grid."""
    return np.round(grid.indices(click.position_mm) + _TIE_BREAK).astype(int)[::-1]


def _direction(mask: np.ndarray, point: Point) -> np.ndarray:
    """Return, as [region, 1, 1, 1], 1 for each region that a click adds to and -1 for each that it takes from.

    A click on a voxel that is right already is taken to mean the voxels around it.
    """
    change = point.regions.astype(np.float32) - mask[:, *point.voxel]
    if not change.any():
        around = _around(tuple(point.voxel), np.full(3, int(NEAR_MM)))
        change = np.sign(point.regions - mask[:, *around].mean(axis=(1, 2, 3)))
    return change.astype(np.float32)[:, None, None, None]


def _around(voxel: tuple[int, ...], reach: np.ndarray) -> Box:
    return tuple(slice(max(at - steps, 0), at + steps + 1) for at, steps in zip(voxel, reach.tolist(), strict=True))
