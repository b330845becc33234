"""The training loop of the change network."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from model_recipes.change.pairs import PairMaker
from model_recipes.optimising import optimise
from SlicerPrepAblation.networks.change import ChangeNet

BATCH = 8
# Drawing a pair costs as much as learning from it, so a step draws few, and takes the rest from the recent ones.
FRESH, RECENT = 2, 800
LEARNING_RATE = 0.006
FIRST_LOGIT = -5.0
# A change is large where it fills this share of the centimetre cube around a voxel.
SMALL_WEIGHT, LARGE_SHARE = 4, 0.25


def train(brains: Path, steps: int, checkpoint: Path) -> ChangeNet:
    """Train a new network, and keep its latest weights in `checkpoint`."""
    torch.manual_seed(0)
    maker = PairMaker(brains, rng := np.random.default_rng(0))
    network = ChangeNet().to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload]
    nn.init.constant_(network.get_parameter("up_fine.1.bias"), FIRST_LOGIT)
    recent = [maker.example() for _ in range(BATCH)]

    def next_loss() -> Tensor:
        recent[:] = [*recent[-RECENT:], *(maker.example() for _ in range(FRESH))]
        batch = [_varied(*recent[int(index)], rng) for index in rng.choice(len(recent), BATCH, replace=False)]
        visits, target = map(torch.stack, zip(*batch, strict=True))
        with torch.autocast("cpu", torch.bfloat16):
            logits = network(visits.contiguous(memory_format=torch.channels_last_3d))
        return _loss(logits.float(), target)

    optimise(
        network, next_loss, steps, checkpoint, learning_rate=LEARNING_RATE, max_gradient_norm=1.0, statistics_share=0.8
    )
    return network.eval()


def _varied(visits: Tensor, target: Tensor, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    """Swap the order of a packed pair's visits, and its left and right, each by chance."""
    if rng.random() < 0.5:
        visits, target = torch.cat([visits[:4], -visits[4:]]), target.roll(4, 0)
    if rng.random() < 0.5:
        visits, target = (one[[1, 0, 3, 2, 5, 4, 7, 6]].flip(-1) for one in (visits, target))
    return visits, target


def _loss(logits: Tensor, target: Tensor) -> Tensor:
    """Cross-entropy and each patch's Dice loss. The voxels of a small change weigh more than those of a large one."""
    nearby = functional.avg_pool3d(2 * target.mean(1, keepdim=True), 5, 1, 2)
    weights = 1 + (SMALL_WEIGHT - 1) * target * (1 - nearby / LARGE_SHARE).clamp(min=0)
    found, axes = logits.sigmoid(), (1, 2, 3, 4)
    both, either = ((weights * one).sum(axes) for one in (2 * found * target, found.square() + target.square()))
    entropy = functional.binary_cross_entropy_with_logits(logits, target, weights)
    return 20 * entropy + 1 - ((both + 20) / (either + 20)).mean()
