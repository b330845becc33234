"""Losses of logits against true regions. Each of `LOSSES` takes both as [batch, region, voxel]."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from SlicerPrepAblation.networks.network import SURELY_NOT

FOCAL_GAMMA = 2


def dice_and_bce(logits: Tensor, regions: Tensor) -> Tensor:
    """Binary cross-entropy plus soft Dice loss, half over the batch and half per patch so that small lesions count."""
    probabilities = logits.sigmoid()
    shared, total = 2 * (probabilities * regions).sum(2), (probabilities.square() + regions.square()).sum(2)
    whole_batch = (shared.sum(0) + 1) / (total.sum(0) + 1)
    each_patch = (shared + 20) / (total + 20)
    return (
        functional.binary_cross_entropy_with_logits(logits, regions) + 1 - (whole_batch.mean() + each_patch.mean()) / 2
    )


def dice(logits: Tensor, regions: Tensor, power: int = 1) -> Tensor:
    """Soft Dice loss over the whole batch, with a smoothing of 1."""
    probabilities = logits.sigmoid()
    shared, total = 2 * (probabilities * regions).sum((0, 2)), (probabilities**power + regions**power).sum((0, 2))
    return 1 - ((shared + 1) / (total + 1)).mean()


def focal(logits: Tensor, regions: Tensor) -> Tensor:
    """Focal loss (Lin et al. 2017): cross-entropy that discounts the voxels which are already right."""
    wrong = regions + logits.sigmoid() * (1 - 2 * regions)
    return (wrong**FOCAL_GAMMA * functional.binary_cross_entropy_with_logits(logits, regions, reduction="none")).mean()


LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "dice_bce": dice_and_bce,
    "dice": dice,
    "squared_dice": lambda logits, regions: dice(logits, regions, 2),
    "focal": focal,
}


def supervised_loss(name: str, outputs: list[tuple[Tensor, Tensor]]) -> Tensor:
    """Sum a loss over a network's outputs, each of which counts half as much as the one before it.

    Each is a pair of logits and true regions, [batch, region, k, j, i]. Logits for fewer slices are for the middle
    ones. Where a region is NaN, no answer is asked for.
    """
    losses = []
    for depth, (logits, regions) in enumerate(outputs):
        slices = logits.shape[2]
        truth = regions.narrow(2, (regions.shape[2] - slices) // 2, slices).contiguous().flatten(2)
        unknown = truth.isnan()
        asked = logits.float().contiguous().flatten(2).masked_fill(unknown, SURELY_NOT)
        losses.append(LOSSES[name](asked, truth.masked_fill(unknown, 0)) / 2**depth)
    return torch.stack(losses).sum()
