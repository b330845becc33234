"""Coarse-to-fine inference with ZoomNet: its full-resolution head runs only where its U-Net found something."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from SlicerPrepAblation.core.grid import Box, bounding_box
from SlicerPrepAblation.inference.runtime import Stage, sigmoid
from SlicerPrepAblation.networks.logits import CANDIDATE_LOGIT

# The half-resolution voxels around a tile that the head's two convolutions reach.
HALO = 1


class Tile(NamedTuple):
    """A part of a volume that the head works on at once. All but `with_rim` are at full resolution.

    Attributes:
        box: The voxels that it answers for.
        around: Those with their halo, which the head is given.
        with_rim: That part of the half-resolution features, once they are padded by one voxel all round.
        inner: Where `box` lies in `around`.
        is_candidate: Which voxels of `box` were asked for.
    """

    box: Box
    around: Box
    with_rim: Box
    inner: Box
    is_candidate: np.ndarray


def coarse_to_fine_inference(
    locate: Stage,
    refine: Stage,
    images: np.ndarray,
    *,
    regions: int,
    multiple: int,
    tile: tuple[int, ...],
    mirror: bool,
) -> np.ndarray:
    """Return probabilities [region, k, j, i] for `images` [channel, k, j, i].

    The images count as padded with zeros to a `multiple` of voxels. With `mirror`, the result is the mean over the
    images and their left-right mirror image, which share one set of candidate voxels.
    """
    directions = (1, -1) if mirror else (1,)
    half = _halved(images, multiple)
    features = [locate(half[..., ::step])[..., ::step] for step in directions]
    candidates = np.mean([one[:regions] for one in features], axis=0).max(axis=0) > CANDIDATE_LOGIT

    features = [np.pad(one, [(0, 0), *[(1, 1)] * 3], "edge") for one in features]
    probabilities = np.zeros((regions, *(2 * side for side in candidates.shape)), np.float32)
    for box, around, with_rim, inner, is_candidate in tiles_of(candidates, tile):
        window = padded_crop(images, around)
        for step, own in zip(directions, features, strict=True):
            logits = refine(window[..., ::step], own[:, *with_rim][..., ::step])[..., ::step]
            probabilities[:, *box] += sigmoid(logits[:, *inner]) * is_candidate / len(directions)
    return probabilities[:, *map(slice, images.shape[1:])]


def _halved(images: np.ndarray, multiple: int) -> np.ndarray:
    """Average each block of 2x2x2 voxels, as if the images were padded with zeros to a `multiple`."""
    half = np.zeros((len(images), *((side + -side % multiple) // 2 for side in images.shape[1:])), np.float32)
    for k, j, i in itertools.product(range(2), repeat=3):
        part = images[:, k::2, j::2, i::2]
        half[tuple(map(slice, part.shape))] += part
    half /= 8
    return half


def padded_crop(images: np.ndarray, box: Box) -> np.ndarray:
    """Cut a box out of the images, with zeros where it reaches past them."""
    crop = np.zeros((len(images), *(side.stop - side.start for side in box)), np.float32)
    part = images[:, *(slice(max(side.start, 0), max(side.stop, 0)) for side in box)]
    starts = (max(-side.start, 0) for side in box)
    crop[:, *(slice(start, start + length) for start, length in zip(starts, part.shape[1:], strict=True))] = part
    return crop


def tiles_of(candidates: np.ndarray, tile: tuple[int, ...]) -> Iterator[Tile]:
    """Yield the tiles that cover a half-resolution mask of candidates."""
    for box in _tiles(candidates, tile):
        around = tuple(
            slice(max(side.start - HALO, 0), min(side.stop + HALO, length))
            for side, length in zip(box, candidates.shape, strict=True)
        )
        with_rim = tuple(slice(side.start, side.stop + 2) for side in around)
        inner = tuple(slice(side.start - a.start, side.stop - a.start) for side, a in zip(box, around, strict=True))
        is_candidate = candidates[box].repeat(2, 0).repeat(2, 1).repeat(2, 2)
        yield Tile(_doubled(box), _doubled(around), with_rim, _doubled(inner), is_candidate)


def _tiles(candidates: np.ndarray, tile: tuple[int, ...]) -> Iterator[Box]:
    """Yield disjoint boxes, none larger than `tile`, that together hold every candidate."""
    for corner in itertools.product(*(range(0, side, step) for side, step in zip(candidates.shape, tile, strict=True))):
        if (part := candidates[*(slice(start, start + step) for start, step in zip(corner, tile, strict=True))]).any():
            sides = zip(corner, bounding_box(part), strict=True)
            yield tuple(slice(start + side.start, start + side.stop) for start, side in sides)


def _doubled(box: Box) -> Box:
    return tuple(slice(2 * side.start, 2 * side.stop) for side in box)
