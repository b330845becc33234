"""ZoomNet's own way over a volume: its full-resolution head runs only where the U-Net found something."""

import itertools
from collections.abc import Iterator

import numpy as np
import torch
from torch.nn import functional

from SlicerPrepAblation.core.grid import bounding_box
from SlicerPrepAblation.networks.zoomnet import CANDIDATE_LOGIT, ZoomNet

# In half-resolution voxels. PyTorch takes a far slower convolution for a tile whose first two sides are short.
TILE = (48, 48, 12)
HALO = 1


def zoom(network: ZoomNet, channels: torch.Tensor, mirror: bool, device: torch.device) -> np.ndarray:
    """Probabilities [region, k, j, i] for `channels` [channel, k, j, i]."""
    depth, height, width = channels.shape[1:]
    padding = [amount for side in (width, height, depth) for amount in (0, -side % network.side_multiple)]
    images = functional.pad(channels.to(device), padding)[None]
    half = functional.avg_pool3d(images, 2)
    images, half = (one.expand(1 + mirror, -1, -1, -1, -1) for one in (images, half))
    features = _mirror_second(network.locate(_mirror_second(half)))
    candidates = (features[:, : network.regions].mean(0) > CANDIDATE_LOGIT).any(0).cpu().numpy()

    features = functional.pad(features, [1] * 6, "replicate")
    probabilities = np.zeros((network.regions, *images.shape[2:]), np.float32)
    for tile in _tiles(candidates):
        around = [slice(max(side.start - HALO, 0), side.stop + HALO) for side in tile]
        rimmed = features[:, :, *(slice(side.start, side.stop + 2) for side in around)]
        logits = network.refine(_mirror_second(images[:, :, *_doubled(around)]), _mirror_second(rimmed), rim=1)
        inner = [slice(side.start - a.start, side.stop - a.start) for side, a in zip(tile, around, strict=True)]
        mean = _mirror_second(logits).float().sigmoid().mean(0)[:, *_doubled(inner)].cpu().numpy()
        probabilities[:, *_doubled(tile)] = mean * candidates[*tile].repeat(2, 0).repeat(2, 1).repeat(2, 2)
    return probabilities[:, :depth, :height, :width]


def _mirror_second(batch: torch.Tensor) -> torch.Tensor:
    """A batch of one or two, with the second turned left for right."""
    turned = torch.cat([batch[:1], batch[1:].flip(-1)]) if len(batch) > 1 else batch
    return turned.contiguous(memory_format=torch.channels_last_3d)


def _tiles(candidates: np.ndarray) -> Iterator[list[slice]]:
    """Disjoint boxes of bounded size that together hold every candidate."""
    for corner in itertools.product(*(range(0, side, step) for side, step in zip(candidates.shape, TILE, strict=True))):
        if (part := candidates[*(slice(start, start + step) for start, step in zip(corner, TILE, strict=True))]).any():
            yield [slice(at + side.start, at + side.stop) for at, side in zip(corner, bounding_box(part), strict=True)]


def _doubled(box: list[slice]) -> list[slice]:
    return [slice(2 * side.start, 2 * side.stop) for side in box]
