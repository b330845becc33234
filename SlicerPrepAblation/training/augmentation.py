"""Augmentations that imitate other scanners and preprocessing. Intensities are z-scores, and 0 is outside the brain."""

import numpy as np
import torch
from torch import Tensor

from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.models.card import Card
from SlicerPrepAblation.training.patches import Patch, View
from SlicerPrepAblation.training.settings import Augmentation

THICK_PATCH_SHARE = 0.3
THICKNESS_VOXELS = (2.5, 6.5)
BLANK_SEQUENCE_SHARE = 0.06
USUAL_PAIR_SHARE = 0.3
# About how far below the brain's mean a signal of zero lies, in standard deviations. A bias field scales from there.
ZERO_SIGNAL_Z = -3.5


def augment(patch: Patch, augmentation: Augmentation, rng: np.random.Generator) -> None:
    """Alter a patch's intensities in place: all of its views alike, and each sequence on its own."""
    is_blank = ~patch.views[0].images.flatten(1).any(dim=1)
    if happens(augmentation.stripping_share, rng):
        _strip_badly(patch.views, rng)
    if augmentation.scanner:
        _change_scanner(patch.views, rng)
    for view in patch.views:
        view.images[is_blank] = 0
    if augmentation.shift or augmentation.scale:
        shape = (len(patch.views[0].images), 1, 1, 1)
        gain, offset = (
            torch.from_numpy(rng.normal(mean, sd, shape)).float()
            for mean, sd in ((1, augmentation.scale), (0, augmentation.shift))
        )
        for view in patch.views:
            view.images = (view.images * gain + offset) * (view.images != 0)


def happens(share: float, rng: np.random.Generator) -> bool:
    """Decide at random, with the probability `share`. A share of 0 draws no number, and so changes no later draw."""
    return bool(share) and rng.random() < share


def drop_sequences(patch: Patch, card: Card, augmentation: Augmentation, rng: np.random.Generator) -> None:
    """Blank the sequences that a case may lack. FLAIR with T1CE is the commonest subset."""
    channels = len(patch.views[0].images)
    kept = np.ones(channels, bool)
    if not card.needs_one_of:
        # A sequence that covers less of the head than the others reaches the network as zeros there.
        if augmentation.scanner and channels > 1 and rng.random() < BLANK_SEQUENCE_SHARE:
            kept[rng.integers(channels)] = False
    elif alone := _drawn_alone(patch, card, augmentation, rng):
        kept = np.isin(card.sequences, [alone])
    elif happens(augmentation.subset_share, rng):
        usual = np.isin(card.sequences, [Sequence.FLAIR, Sequence.T1CE])
        kept = usual if rng.random() < USUAL_PAIR_SHARE else rng.random(channels) < 0.5
        needed = np.isin(card.sequences, card.needs_one_of) & patch.views[0].images.flatten(1).any(dim=1).numpy()
        if needed.any() and not (kept & needed).any():
            kept[rng.choice(np.flatnonzero(needed))] = True
    for view in patch.views:
        view.images[torch.from_numpy(~kept)] = 0


def _drawn_alone(patch: Patch, card: Card, augmentation: Augmentation, rng: np.random.Generator) -> Sequence | None:
    """Draw the one sequence, if any, that a patch is to keep by `alone_shares`. It is one that the patch has."""
    for sequence, image in zip(card.sequences, patch.views[0].images, strict=True):
        if happens(augmentation.alone_shares.get(sequence, 0), rng) and image.any():
            return sequence
    return None


def _strip_badly(views: tuple[View, ...], rng: np.random.Generator) -> None:
    """In patches of the brain's surface, leave a rim of skull and scalp on it, or cut into it."""
    waves, phases = rng.normal(0, 0.08, 3).tolist(), rng.uniform(0, 2 * np.pi, 3).tolist()
    tissue = torch.from_numpy(rng.normal(0, 2, (len(views[0].images), 1, 1, 1))).float()
    cuts, depth = rng.random() < 0.3, int(rng.choice([2, 4]))
    for view in views:
        k, j, i = ((axis * wave + phase).sin() for axis, wave, phase in zip(view.axes, waves, phases, strict=True))
        wave, brain = k[:, None, None] + j[:, None] + i, (view.images != 0).any(dim=0)
        if cuts:
            kept = ~(view.grown(~brain, depth) & (wave > 0))
            view.images, view.regions = view.images * kept, view.regions * kept
        else:
            view.images += (view.grown(brain, depth) & ~brain & (wave > 0)) * tissue * (0.5 + wave / 2)


def _change_scanner(views: tuple[View, ...], rng: np.random.Generator) -> None:
    brains = [(view.images != 0).any(dim=0) for view in views]
    channels = len(views[0].images)
    thick, usual_axis = rng.random() < THICK_PATCH_SHARE, int(rng.choice(3, p=[0.7, 0.15, 0.15]))
    for channel in range(channels):
        if thick and rng.random() < 0.75:
            axis = usual_axis if rng.random() < 0.8 else int(rng.integers(3))
            _thicken(views, channel, axis, rng)
        _change_contrast(views, channel, rng)
        if rng.random() < 0.25:
            _add_noise(views, channel, rng)
    for view, brain in zip(views, brains, strict=True):
        view.images *= brain


def _thicken(views: tuple[View, ...], channel: int, axis: int, rng: np.random.Generator) -> None:
    thickness, phase = rng.uniform(*THICKNESS_VOXELS), rng.random()
    for view in views:
        if len(view.axes[axis]) == 1:
            continue
        operator = thick_slice_operator(view.axes[axis], thickness, phase)
        view.images[channel] = (view.images[channel].movedim(axis, -1) @ operator.T).movedim(-1, axis)


def thick_slice_operator(positions: Tensor, thickness: float, phase: float) -> Tensor:
    """The matrix that averages evenly spaced samples into slabs, then interpolates linearly back."""
    step = float(positions[1] - positions[0])
    first, last = (round(float(end) / thickness - phase) for end in positions[[0, -1]])
    distance = (((torch.arange(first, last + 1) + phase) * thickness)[:, None] - positions).abs()
    average = ((thickness + step) / 2 - distance).clamp(0, step)
    interpolate = (1 - distance.T / thickness).clamp(min=0)
    return (interpolate / interpolate.sum(1, keepdim=True)) @ (average / average.sum(1, keepdim=True))


def _change_contrast(views: tuple[View, ...], channel: int, rng: np.random.Generator) -> None:
    bend = rng.uniform(-0.3, 0.3) * (rng.random() < 0.5)
    slopes = rng.normal(0, 0.0015, 3) * (rng.random() < 0.4)
    gain, offset = np.exp(rng.normal(0, 0.15)), rng.normal(0, 0.15)
    for view in views:
        k, j, i = (axis * slope for axis, slope in zip(view.axes, slopes.tolist(), strict=True))
        image = view.images[channel]
        image += bend * ((1 + image.square()).sqrt() - 1.3)
        image += (k[:, None, None] + j[:, None] + i) * (image - ZERO_SIGNAL_Z)
        image.mul_(gain).add_(offset)


def _add_noise(views: tuple[View, ...], channel: int, rng: np.random.Generator) -> None:
    sigma = rng.uniform(0, 0.3)
    for view in views:
        strength = sigma / view.step
        view.images[channel] += strength * torch.from_numpy(rng.standard_normal(view.images.shape[1:], np.float32))
