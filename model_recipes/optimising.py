"""The optimisation loop that the recipes of the small networks share."""

import logging
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from SlicerPrepAblation.training.muon import Muon


def optimise(
    network: nn.Module,
    next_loss: Callable[[], Tensor],
    steps: int,
    checkpoint: Path,
    *,
    learning_rate: float,
    max_gradient_norm: float,
    statistics_share: float,
) -> None:
    """Train a network on the loss of one batch after another, and keep its latest weights in `checkpoint`.

    A batch is too small to stand for all the data. So normalisation gathers its statistics only in the first
    `statistics_share` of the steps, and the rest use those that inference will.
    """
    optimiser = Muon(network.parameters(), lr=learning_rate, weight_decay=0.03)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda n: min((n + 1) / 30, 1, (1 - n / steps) / 0.6))
    losses = []
    for step in range(1, steps + 1):
        network.train(step < statistics_share * steps)
        loss = next_loss()
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), max_gradient_norm)
        optimiser.step()
        schedule.step()
        losses.append(loss.item())
        if step % 100 == 0 or step == steps:
            logging.info("step %d of %d: loss %.4f", step, steps, np.mean(losses[-100:]))
            torch.save(network.state_dict(), checkpoint)
