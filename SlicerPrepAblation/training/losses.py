"""Losses of logits against regions, both [batch, region, voxel]."""

from collections.abc import Callable

from torch import Tensor
from torch.nn import functional

FOCAL_GAMMA = 2


def dice_and_bce(logits: Tensor, regions: Tensor) -> Tensor:
    """Binary cross-entropy plus soft Dice loss, half over the batch and half per patch, so small lesions count."""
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
    wrong = regions + logits.sigmoid() * (1 - 2 * regions)
    return (wrong**FOCAL_GAMMA * functional.binary_cross_entropy_with_logits(logits, regions, reduction="none")).mean()


LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "dice_bce": dice_and_bce,
    "dice": dice,
    "squared_dice": lambda logits, regions: dice(logits, regions, 2),
    "focal": focal,
}
