"""The training loop of the brain network."""

import logging
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from model_recipes.brain.augmentation import Augmenter
from model_recipes.brain.heads import Head
from SlicerPrepAblation.networks.brain import BrainNet
from SlicerPrepAblation.training.muon import Muon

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
    optimiser = Muon(network.parameters(), lr=LEARNING_RATE, weight_decay=0.03)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min((step + 1) / 30, 1, (1 - step / steps) / 0.6)
    )
    losses = []
    for step in range(1, steps + 1):
        # A batch is too small to stand for all heads, so the last steps use the statistics that inference will.
        network.train(step < 0.7 * steps)
        images, brain, lesion = torch.stack([_draw(heads, augmenter) for _ in range(BATCH)]).split(1, dim=1)
        with torch.autocast("cpu", torch.bfloat16):
            logits = network(images.contiguous(memory_format=torch.channels_last_3d))
        loss = functional.binary_cross_entropy_with_logits(logits.float(), brain, 1 + LESION_WEIGHT * lesion)
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 0.3)
        optimiser.step()
        schedule.step()
        losses.append(loss.item())
        if step % 100 == 0 or step == steps:
            logging.info("step %d of %d: loss %.4f", step, steps, np.mean(losses[-100:]))
            torch.save(network.state_dict(), checkpoint)
    return network.eval()


def _draw(heads: list[Head], augmenter: Augmenter) -> Tensor:
    rng = augmenter.rng
    is_stripped = rng.random() > WHOLE_HEAD_SHARE
    among = [head for head in heads if head.is_stripped == is_stripped]
    return augmenter.example(among[rng.integers(len(among))])
