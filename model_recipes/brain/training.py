"""The training loop of the brain network."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from model_recipes.brain.augmentation import Augmenter
from model_recipes.brain.heads import Head
from model_recipes.optimising import optimise
from SlicerPrepAblation.networks.brain import BrainNet

BATCH = 3
SHAPE = (64, 72, 64)
LEARNING_RATE = 0.006
WHOLE_HEAD_SHARE = 0.62
# Cutting into a tumour costs more than keeping some dura.
LESION_WEIGHT = 4


def train(heads: list[Head], steps: int, checkpoint: Path) -> BrainNet:
    """Train a new network, and keep its latest weights in `checkpoint`."""
    torch.manual_seed(0)
    augmenter = Augmenter(SHAPE, np.random.default_rng(0))
    network = BrainNet().to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload]

    def next_loss() -> Tensor:
        images, brain, lesion = torch.stack([_draw(heads, augmenter) for _ in range(BATCH)]).split(1, dim=1)
        with torch.autocast("cpu", torch.bfloat16):
            logits = network(images.contiguous(memory_format=torch.channels_last_3d))
        return functional.binary_cross_entropy_with_logits(logits.float(), brain, 1 + LESION_WEIGHT * lesion)

    optimise(
        network, next_loss, steps, checkpoint, learning_rate=LEARNING_RATE, max_gradient_norm=0.3, statistics_share=0.7
    )
    return network.eval()


def _draw(heads: list[Head], augmenter: Augmenter) -> Tensor:
    rng = augmenter.rng
    is_stripped = rng.random() > WHOLE_HEAD_SHARE
    among = [head for head in heads if head.is_stripped == is_stripped]
    return augmenter.example(among[rng.integers(len(among))])
