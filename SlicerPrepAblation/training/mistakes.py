"""Simulated mistakes in a mask, and the simulated clicks that point them out.

A network makes too few mistakes on the patients that it has learnt from, so its logits are disturbed. Sometimes the
answer is disturbed instead, as raters differ: a click network must follow the click even against its own opinion.
"""

from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage
from torch.nn import functional

from SlicerPrepAblation.core.labels import LabelScheme
from SlicerPrepAblation.core.shapes import connected_components
from SlicerPrepAblation.inference.guidance import Point, bell, half_axes, halved

SURE_LOGIT = 6.0
# The shares of the kinds of mistake, in a mask of one mass and in one of many lesions.
_SHARES = {
    "own": (0.27, 0.15),
    "shifted": (0.17, 0.17),
    "other rater": (0.17, 0.08),
    "threshold": (0.17, 0),
    "cut": (0.04, 0),
    "invented": (0.05, 0.1),
    "inner region": (0.09, 0),
    "lesions": (0, 0.35),
    "empty": (0.04, 0.15),
}
# The standard deviations of a shift of logits. Raters agree better on a lesion's outline than on its parts.
OUTER_SHIFT, INNER_SHIFT = 1.2, 3.0
WHOLE_LESION_SHARE = 0.6
CARELESS_CLICK_SHARE = 0.25
MISSED_CLICK_SHARE = 0.2
MISS_VOXELS = 3
MIN_ERROR_VOXELS = 3


class Task(NamedTuple):
    """A mask to correct and the right answer, each as booleans [region, k, j, i]."""

    mask: np.ndarray
    truth: np.ndarray


def doubled(logits: np.ndarray) -> np.ndarray:
    """Interpolate half-resolution logits [region, k, j, i] to full resolution."""
    return _resized(logits, [2 * side for side in logits.shape[1:]])


def consistent(regions: np.ndarray, scheme: LabelScheme) -> np.ndarray:
    """Take out of each region, in place, whatever lies outside a region that has to hold it."""
    for inner, around in enumerate(scheme.enclosing_regions):
        for outer in around:
            regions[inner] &= regions[outer]
    return regions


def logits_like(truth: np.ndarray) -> np.ndarray:
    """Make half-resolution logits that rise smoothly through the edge of each true region."""
    half = halved(truth)
    return SURE_LOGIT * (half + ndimage.gaussian_filter(half, (0, 1.5, 1.5, 1.5), truncate=2) - 1)


def draw_task(
    images: np.ndarray, truth: np.ndarray, opinion: np.ndarray, scheme: LabelScheme, rng: np.random.Generator
) -> Task:
    """Draw a mistaken mask for a window. `opinion` is a segmenting network's logits, at half resolution."""
    kind = rng.choice(list(_SHARES), p=[shares[scheme.lists_lesions] for shares in _SHARES.values()])
    if kind == "own":
        mask = doubled(opinion) > 0
    elif kind == "shifted":
        mask = doubled(opinion + _shift(opinion, images, rng)) > 0
    elif kind == "other rater":
        mask = doubled(opinion) > 0
        other = doubled(opinion + _shift(opinion, images, rng)) + rng.uniform(0, 2) * (truth.astype(np.float32) - 0.5)
        truth = other > 0
    elif kind == "threshold":
        mask = doubled(opinion) > 0
        if rng.random() < 0.4:
            mask = _thresholded(mask, images, rng)
        else:
            truth = _thresholded(truth, images, rng)
    elif kind == "empty":
        mask = np.zeros_like(truth)
    else:
        good = truth.copy() if rng.random() < 0.4 else doubled(opinion) > 0
        mask = _DAMAGES[kind](good, images, rng)
        if kind in ("inner region", "lesions") and rng.random() < 0.3:  # This rater wants what looks like a mistake.
            mask, truth = good, mask if kind == "lesions" else _inner_region(truth, images, rng)
    in_brain = images.any(axis=0)
    return Task(consistent(mask & in_brain, scheme), consistent(truth & in_brain, scheme))


def draw_click(task: Task, scheme: LabelScheme, rng: np.random.Generator) -> Point | None:
    """Click on a mistake: mostly in the middle of a large one, and sometimes carelessly. `None` if there is none."""
    errors = np.concatenate([task.truth & ~task.mask, task.mask & ~task.truth])
    if scheme.lists_lesions and rng.random() < WHOLE_LESION_SHARE:  # Otherwise small ones would never be clicked on.
        parts, sizes = connected_components(np.asarray((task.truth | task.mask).any(axis=0)))
        wrong = np.bincount(parts[errors.any(axis=0)], minlength=len(sizes))
        if (mostly_wrong := np.flatnonzero((wrong > sizes / 2) & (wrong >= 2 * MIN_ERROR_VOXELS))).size:
            errors &= parts == rng.choice(mostly_wrong)
    half = halved(errors)
    if rng.random() < 0.35:  # The region with the worst Dice is not always the one with the largest error.
        sizes = np.tile([np.count_nonzero(one) for one in task.truth | task.mask], 2)
        odds = np.square(half.sum(axis=(1, 2, 3), dtype=float) / (sizes + 100))
        chosen = rng.choice(len(half), p=odds / odds.sum()) if odds.any() else 0
        errors, half = errors[chosen : chosen + 1], half[chosen : chosen + 1]
    width = int(rng.choice([3, 5]))
    depth = half * (ndimage.uniform_filter(half, (1, width, width, width), mode="constant") + 0.01)
    depth *= ndimage.uniform_filter(depth, (1, 3, 3, 3), mode="constant") + 0.01
    shape = np.array(errors.shape[1:])
    depth *= bell(half_axes(errors.shape[1:]), shape / 2, shape[0] / 2)  # A real click is at its window's centre.
    if rng.random() < CARELESS_CLICK_SHARE:
        depth = np.sqrt(depth.clip(0)) * rng.random(depth.shape, np.float32) ** 4
    which, *coarse = np.unravel_index(depth.argmax(), depth.shape)
    near = tuple(slice(max(2 * at - 3, 0), 2 * at + 5) for at in coarse)
    error = errors[which][near]
    if np.count_nonzero(error) < MIN_ERROR_VOXELS:
        return None
    middle = error * ndimage.gaussian_filter(error.astype(np.float32), 1.2, mode="constant")
    index = np.add(np.unravel_index(middle.argmax(), middle.shape), [side.start for side in near])
    regions = task.truth[:, *index].copy()
    if rng.random() < MISSED_CLICK_SHARE:
        direction = rng.normal(size=3)
        miss = direction / np.linalg.norm(direction) * rng.uniform(0, MISS_VOXELS)
        index = (index + np.round(miss).astype(int)).clip(0, shape - 1)
    return Point(index, regions)


def _resized(volumes: np.ndarray, shape: list[int] | tuple[int, ...]) -> np.ndarray:
    tensor = torch.from_numpy(np.ascontiguousarray(volumes, np.float32))[None]
    return functional.interpolate(tensor, tuple(shape), mode="trilinear")[0].numpy()


def _smooth_noise(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Draw noise [channel, k, j, i] that changes over a half to a sixth of the window."""
    return 1.5 * _resized(rng.standard_normal((shape[0], *rng.integers(2, 7, 1).repeat(3))), shape[1:])


def _shift(opinion: np.ndarray, images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw a change of each region's logits: an amount everywhere, a smooth field, and a share of one image."""
    shift = rng.uniform(0.3, 2) * _smooth_noise(opinion.shape, rng)
    for region, logits in enumerate(opinion):
        shift[region] += rng.normal(0, INNER_SHIFT if region else OUTER_SHIFT)
        if (edge := np.abs(logits) < 2).any():
            image = halved(images[rng.integers(len(images))][None])[0]
            shift[region] += rng.normal(0, 1.2) * (image - image[edge].mean()).clip(-2, 2)
    return shift


def _blob(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Draw half-resolution logits that are positive in an uneven lump."""
    centre, radius = rng.uniform(0.25, 0.75, 3) * shape, shape[0] * np.exp(rng.uniform(-2.8, -1.1))
    lump = bell(half_axes(shape), centre, radius)
    return (lump * (1 + 0.2 * _smooth_noise((1, *lump.shape), rng)) - 0.6) * SURE_LOGIT


def _cut(mask: np.ndarray, _images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Take a lump out of every region."""
    return mask & (doubled(_blob(mask.shape[1:], rng)) < 0)


def _invented(mask: np.ndarray, images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Add a lump, whose edge follows one of the images, with a label that the mask has or with the first region's."""
    brightness = images[rng.integers(len(images)) if rng.random() < 0.5 else -1].clip(-2, 2)
    lump = doubled(_blob(mask.shape[1:], rng))[0] + rng.uniform(0, 1.5) * (brightness - 0.5) > 0
    regions = np.arange(len(mask)) <= (rng.integers(len(mask)) if rng.random() < 0.5 else 0)
    return mask | (lump & regions[:, None, None, None])


def _inner_region(mask: np.ndarray, _images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Make one region vanish, or fill much of the region before it, as a tumour's core may."""
    mask, region = mask.copy(), int(rng.integers(min(1, len(mask) - 1), len(mask)))
    if not region or rng.random() < 0.5:
        mask[region] = mask[region + 1] if region + 1 < len(mask) and rng.random() < 0.6 else False
    else:
        depth = ndimage.gaussian_filter(halved(mask[region - 1 : region]), (0, 2, 2, 2), truncate=2)
        mask[region] |= doubled(depth + 0.1 * _smooth_noise(depth.shape, rng))[0] > rng.uniform(0.4, 0.95)
    return mask


def _thresholded(mask: np.ndarray, images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Redraw the last region inside the one before it, by some threshold on the image that shows it best."""
    if len(mask) < 2 or not (mask[-1] & mask[-2]).any() or not (rest := mask[-2] & ~mask[-1]).any():
        return mask
    contrasts = [image[mask[-1]].mean() - image[rest].mean() for image in images]
    image = images[best := np.argmax(np.abs(contrasts))] * np.sign(contrasts[best])
    half = halved(image[None])
    smooth = image + doubled(half + 0.15 * image[mask[-2]].std() * _smooth_noise(half.shape, rng))[0]
    mask = mask.copy()
    mask[-1] = mask[-2] & (smooth > np.quantile(smooth[mask[-2]], rng.uniform(0.15, 0.95)))
    return mask


def _lesions(mask: np.ndarray, _images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Take some whole lesions away."""
    parts, sizes = connected_components(np.asarray(mask.any(axis=0)))
    return mask & (rng.random(len(sizes)) < rng.uniform(0.2, 0.8))[parts]


_DAMAGES = {"cut": _cut, "invented": _invented, "inner region": _inner_region, "lesions": _lesions}
