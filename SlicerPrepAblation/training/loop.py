"""The optimisation loop."""

import math
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from SlicerPrepAblation.data.files import replacing
from SlicerPrepAblation.networks.zoomnet import ZoomNet
from SlicerPrepAblation.progress import OnProgress, Progress
from SlicerPrepAblation.training.augmentation import augment
from SlicerPrepAblation.training.examples import Example
from SlicerPrepAblation.training.patches import Patch, draw_patch
from SlicerPrepAblation.training.settings import Optimisation

CHECKPOINT_STEPS = 200
WARM_UP_SHARE = 0.02
SETTLING_STEPS = 100


def fit(
    network: ZoomNet, examples: list[Example], settings: Optimisation, checkpoint: Path, on_progress: OnProgress
) -> None:
    """Train `network` in place, going on from `checkpoint` if it exists.

    A step's patches depend only on the seed and the step's number, so a resumed run equals an unbroken one.
    """
    device = next(network.parameters()).device
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=settings.weight_decay, foreach=True)
    first_step, recent_loss = 0, 0.0
    if checkpoint.exists():
        saved = torch.load(checkpoint, map_location=device, weights_only=True)
        network.load_state_dict(saved["network"])
        optimiser.load_state_dict(saved["optimiser"])
        first_step = saved["step"]

    network.train()
    for step in range(first_step, settings.steps):
        optimiser.param_groups[0]["lr"] = settings.learning_rate * _schedule((step + 0.5) / settings.steps)
        with torch.autocast(device.type, torch.bfloat16, enabled=settings.precision == "bfloat16"):
            loss = _batch_loss(network, _draw_batch(examples, network.regions, settings, step), device)
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 2.0)
        optimiser.step()

        done = step + 1
        recent_loss += (loss.item() - recent_loss) / min(done - first_step, 100)
        if done % CHECKPOINT_STEPS == 0 or done == settings.steps:
            with replacing(checkpoint) as path:
                torch.save({"network": network.state_dict(), "optimiser": optimiser.state_dict(), "step": done}, path)
        on_progress(Progress("Training", done, settings.steps, f"loss {recent_loss:.3f}"))
    _settle_normalisation(network, examples, settings, device)
    network.eval()


def _schedule(elapsed: float) -> float:
    return min(elapsed / WARM_UP_SHARE, 1) * (1 + math.cos(math.pi * elapsed)) / 2


def _draw_batch(examples: list[Example], regions: int, settings: Optimisation, step: int) -> list[Patch]:
    rng = np.random.default_rng([settings.seed, step])
    chosen = rng.integers(len(examples), size=settings.batch)
    with torch.autocast("cpu", enabled=False):
        patches = [draw_patch(examples[index], regions, settings.lesion_share, rng) for index in chosen]
        for patch in patches:
            augment(patch, rng)
    return patches


def _batch_loss(network: ZoomNet, patches: list[Patch], device: torch.device) -> Tensor:
    def batch(tensors: list[Tensor]) -> Tensor:
        return torch.stack(tensors).to(device, memory_format=torch.channels_last_3d)

    features = network.locate(batch([patch.wide.images for patch in patches]))
    windows = batch([own[(slice(None), *patch.window)] for own, patch in zip(features, patches, strict=True)])
    logits = network.refine(batch([patch.close.images for patch in patches]), windows)
    wide = dice_and_bce(features[:, : network.regions], batch([patch.wide.regions for patch in patches]))
    return wide + 0.5 * dice_and_bce(logits, batch([patch.close.regions for patch in patches]))


def dice_and_bce(logits: Tensor, regions: Tensor) -> Tensor:
    """Binary cross-entropy plus soft Dice loss, half over the batch and half per patch, so small lesions count."""
    logits, regions = logits.float().contiguous().flatten(2), regions.contiguous().flatten(2)
    probabilities = logits.sigmoid()
    shared, total = 2 * (probabilities * regions).sum(2), (probabilities.square() + regions.square()).sum(2)
    whole_batch = (shared.sum(0) + 1) / (total.sum(0) + 1)
    each_patch = (shared + 20) / (total + 20)
    return (
        functional.binary_cross_entropy_with_logits(logits, regions) + 1 - (whole_batch.mean() + each_patch.mean()) / 2
    )


@torch.no_grad()
def _settle_normalisation(
    network: ZoomNet, examples: list[Example], settings: Optimisation, device: torch.device
) -> None:
    """Average batch-norm statistics over many batches; the running ones reflect only the last few patients."""
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm3d):
            module.reset_running_stats()
            module.momentum = None
    for step in range(min(SETTLING_STEPS, settings.steps)):
        _batch_loss(network, _draw_batch(examples, network.regions, settings, step), device)
