"""Redoing a mask around a click, with a click network in the light runtime."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import SimpleITK as sitk

from SlicerPrepAblation.core.clicks import BACKGROUND, Click
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.grid import Box, Grid, bounding_box
from SlicerPrepAblation.core.labels import RegionKey
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.core.shapes import connected_components, dilated
from SlicerPrepAblation.inference.guidance import Point, box_axes, guidance, half_axes, halved
from SlicerPrepAblation.inference.onnx_runtime import OnnxRuntime, open_stage
from SlicerPrepAblation.inference.runtime import sigmoid
from SlicerPrepAblation.inference.zooming import padded_crop, tiles_of
from SlicerPrepAblation.models.click_card import ClickModel
from SlicerPrepAblation.preprocessing.prepared import Prepared

# A click changes nothing that is farther from it than this share of the window's side.
REACH_SHARE = 0.48
# A change counts as the click's if it comes this near to it.
NEAR_MM = 3.5
# Settles which of two voxels a point between them belongs to, in whatever order they are stored.
_NUDGE = sitk.TranslationTransform(3, (1e-3, 1e-3, 1e-3))


class Corrector:
    """Corrects the masks of one prepared case. It never adds to the `ignored` regions unless a click names them."""

    def __init__(self, model: ClickModel, prepared: Prepared, ignored: Sequence[RegionKey] = ()) -> None:
        self.card, self._prepared, self._ignored = model.card, prepared, ignored
        self._locate, self._refine = open_stage(model.graphs["locate"]), open_stage(model.graphs["refine"])

    def after_all(self, mask: Mask, clicks: Sequence[Click], first: int = 0, painted: np.ndarray | None = None) -> Mask:
        """Return the mask after each click from number `first` on. The earlier ones have been answered already.

        `painted` marks the voxels that were edited by hand, which stay as they are.
        """
        labels = mask.labels.copy()
        for count in range(first + 1, len(clicks) + 1):
            self._answer(replace(mask, labels=labels), clicks[:count], painted)
        return replace(mask, labels=labels)

    def _answer(self, mask: Mask, clicks: Sequence[Click], painted: np.ndarray | None) -> None:
        """Change the mask's labels in place for the last of the clicks."""
        click, side = clicks[-1], self.card.window
        corner = np.round(self._prepared.grid.indices(click.position_mm) + 1e-3).astype(int)[::-1] - side // 2
        box = tuple(slice(start, start + side) for start in corner.tolist())
        part = mask.grid.box_holding(self._prepared.grid.cropped(box))
        near = Mask(mask.labels[part], mask.grid.cropped(part), mask.scheme)
        known = [0, *(segment.value for segment in self.card.scheme.segments)]
        kept = np.zeros(near.grid.shape, bool) if painted is None else painted[part].copy()
        for segment in mask.scheme.segments:  # Such as a cavity that was drawn.
            if segment.value not in known:
                kept |= near.labels == segment.value
        if click.value(mask.scheme) not in known:
            raise InputError(f"the click network does not know the segment '{click.segment}'. Paint that one by hand.")
        at = click.voxel(near.grid)
        if kept[at] and near.labels[at] != click.value(mask.scheme):  # The click takes that edit back.
            kept &= ~_parts_touching(kept & (near.labels == near.labels[at]), at)

        said = {one.voxel(near.grid): one.value(mask.scheme) for one in clicks if near.grid.contains(one.position_mm)}
        proposed = self._proposal(near, box, clicks)
        for voxel, value in said.items():
            if voxel == at or near.labels[voxel] == value:
                proposed[voxel] = value
        changed = (proposed != near.labels) & ~kept
        if changed.any() and not CONNECT:
            near.labels[changed] = proposed[changed]
        elif changed.any():
            reach = np.floor(NEAR_MM / np.array(near.grid.spacing_mm[::-1])).astype(int)
            own = _parts_touching(changed, _around(at, reach))
            near.labels[own] = proposed[own]

    def _proposal(self, mask: Mask, box: Box, clicks: Sequence[Click]) -> np.ndarray:
        """Return the labels that the network would give the mask, looking at a `box` of the prepared grid."""
        window, scheme = self._prepared.grid.cropped(box), self.card.scheme
        before = np.stack(list(scheme.to_regions(window.sample(mask.image(), _NUDGE, nearest=True)).values()))
        points = [self._point(click, window) for click in clicks[:-1] if self._is_known(click)]
        points = [
            point for point in points if (np.abs(point.voxel - self.card.window / 2) < self.card.window / 2).all()
        ]
        points.append(self._point(clicks[-1], window)._replace(voxel=np.full(3, self.card.window // 2)))
        chances, is_redone = self._probabilities(padded_crop(self._prepared.channels, box), before, points)
        for number, region in enumerate(self.card.regions):
            if region in self._ignored and not points[-1].regions[number]:
                chances[number] *= before[number]

        if not is_redone.any():
            return mask.labels.copy()
        redone = bounding_box(is_redone, 1)
        grid = window.cropped(redone)
        part = mask.grid.box_holding(grid)
        target = mask.grid.cropped(part)
        labels = scheme.to_labels(target.sample(grid.image(chance[redone]), _NUDGE) for chance in chances)
        proposed = mask.labels.copy()
        np.copyto(proposed[part], labels, where=target.sample(grid.image(is_redone[redone]), _NUDGE, nearest=True) > 0)
        return proposed

    def _probabilities(
        self, images: np.ndarray, before: np.ndarray, points: list[Point]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each region's probabilities in the window, and the mask of where the network's head gave them.

        The head runs only where the coarse logits differ from the mask in a part that reaches the click.
        """
        wide = guidance(before, points)
        features = self._locate(np.concatenate([halved(images), wide]))
        if np.isnan(features).any():
            raise InputError("the click network's output holds NaN. Train it again.")
        regions, side = len(before), self.card.window
        k, j, i = (np.square(axis - side // 2) for axis in half_axes(before.shape[1:]))
        distance = np.sqrt(k[:, None, None] + j[:, None] + i)
        direction = _direction(before, points[-1])
        moved = (
            2 * sigmoid(features[:regions] + direction * (BIAS - SLOPE * distance / 20).astype(np.float32))
            - 1
            - wide[:regions]
        )
        differs = ((moved * direction if DIRECT else np.abs(moved)) > DIFFERENCE).any(axis=0)
        in_reach = distance < REACH_SHARE * side
        zone = (differs | (distance < 4)) & in_reach
        zone = dilated(_parts_touching(zone, (side // 4,) * 3) if CONNECT else zone) & in_reach

        features = np.pad(features, [(0, 0), *[(1, 1)] * 3], "edge")
        chances, is_redone = before.astype(np.float32), np.zeros(before.shape[1:], bool)
        for tile in tiles_of(zone, OnnxRuntime.tile):
            inputs = np.concatenate([images[:, *tile.around], guidance(before, points, tile.around)])
            k, j, i = (np.square(axis - side // 2) for axis in box_axes(tile.box))
            bias = direction * (BIAS - SLOPE * np.sqrt(k[:, None, None] + j[:, None] + i) / 20).astype(np.float32)
            found = sigmoid(self._refine(inputs, features[:, *tile.with_rim])[:, *tile.inner] + bias)
            may_grow = images[:, *tile.box].any(axis=0) | before[:, *tile.box]
            found *= may_grow
            is_asked = ((found - before[:, *tile.box]) * direction > 0.5).any(axis=0) if DIRECT else True
            np.copyto(chances[:, *tile.box], found, where=tile.is_candidate & is_asked)
            is_redone[tile.box] = tile.is_candidate & is_asked
        return chances, is_redone

    def _is_known(self, click: Click) -> bool:
        return click.segment in (BACKGROUND, *(segment.key for segment in self.card.scheme.segments))

    def _point(self, click: Click, window: Grid) -> Point:
        regions = np.array([click.segment in region.segments for region in self.card.scheme.regions])
        return Point(np.round(window.indices(click.position_mm) + 1e-3).astype(int)[::-1], regions)


DIFFERENCE = 0.8
CONNECT = 1
DIRECT = 1
BIAS = 0.0
SLOPE = 0.0


def _direction(mask: np.ndarray, point: Point) -> np.ndarray:
    """Return, as [region, 1, 1, 1], 1 for each region that a click adds to and -1 for each that it takes from.

    A click on a voxel that is right already is taken to mean the voxels around it.
    """
    change = point.regions.astype(np.float32) - mask[:, *point.voxel]
    if not change.any():
        change = np.sign(point.regions - mask[:, *_around(tuple(point.voxel), np.full(3, 3))].mean(axis=(1, 2, 3)))
    return change.astype(np.float32)[:, None, None, None]


def _around(voxel: tuple[int, ...], reach: np.ndarray) -> Box:
    return tuple(slice(max(at - steps, 0), at + steps + 1) for at, steps in zip(voxel, reach.tolist(), strict=True))


def _parts_touching(mask: np.ndarray, place: Box | tuple[int, ...]) -> np.ndarray:
    """Keep the connected parts of a mask that have a voxel at `place`."""
    parts, sizes = connected_components(mask)
    is_touching = np.zeros(len(sizes), bool)
    is_touching[parts[place]] = True
    return is_touching[parts] & mask
