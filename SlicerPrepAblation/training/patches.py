"""Random training patches: a wide view at half resolution, and a close-up inside it at full resolution."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn import functional

from SlicerPrepAblation.training.examples import Example

WIDE_SIDE = 40
CLOSE_SIDE = 28
TILTED_SHARE = 0.6
MAX_TILT_DEGREES = 25
MAX_LOG_ZOOM = 0.25


@dataclass
class View:
    """`images` and `regions` as [channel, k, j, i]. `axes` has each axis's voxel positions, counted in
    full-resolution voxels from the patch's centre, so that both views can be altered alike.
    """

    images: Tensor
    regions: Tensor
    axes: list[Tensor]


@dataclass
class Patch:
    wide: View
    close: View
    window: tuple[slice, ...]
    """The voxels of `wide` that `close` covers."""


def draw_patch(example: Example, regions: int, lesion_share: float, rng: np.random.Generator) -> Patch:
    centres = example.centres
    on_lesion = len(centres) > 1 and rng.random() < lesion_share
    focus = rng.choice(centres[rng.integers(1, len(centres)) if on_lesion else 0])

    corner = rng.integers(3, WIDE_SIDE - CLOSE_SIDE // 2 - 2, size=3)
    wide_axes = [2.0 * torch.arange(WIDE_SIDE) + 1 - WIDE_SIDE] * 3
    close_axes = [torch.arange(CLOSE_SIDE) + 2.0 * start + 0.5 - WIDE_SIDE for start in corner.tolist()]
    pose = _draw_pose(rng)
    # Half-integer positions put an untilted close-up exactly on the case's voxels, so it stays sharp.
    centre = np.round(focus - pose @ [float(axis.mean()) for axis in close_axes]) + 0.5

    def view(axes: list[Tensor]) -> View:
        k, j, i = (torch.tensor(column).float()[:, None] * axis for column, axis in zip(pose.T, axes, strict=True))
        kji = (torch.tensor(centre).float()[:, None] + k)[..., None, None] + j[:, None, :, None] + i[:, None, None, :]
        sampled = interpolate(torch.from_numpy(example.voxels), kji)
        return View(sampled[:-regions], sampled[-regions:], axes)

    window = tuple(slice(start, start + CLOSE_SIDE // 2) for start in corner.tolist())
    return Patch(view(wide_axes), view(close_axes), window)


def interpolate(voxels: Tensor, kji: Tensor) -> Tensor:
    """Trilinear samples [channel, ...] of `voxels` [k, j, i, channel] at positions `kji` [3, ...], clamped to the edge.

    A weighted gather, which on a CPU is several times faster than `grid_sample` and needs no copy of the volume.
    """
    *shape, channels = voxels.shape
    position = kji.flatten(1).clamp(min=0).minimum(torch.tensor(shape)[:, None] - 1.001)
    low = position.floor()
    k, j, i = (torch.stack([1 - fraction, fraction]) for fraction in position - low)
    weights = (k[:, None, None] * j[:, None] * i).flatten(0, 2).to(voxels.dtype).T.contiguous()
    strides = torch.tensor([shape[1] * shape[2], shape[2], 1], dtype=torch.int32)
    corners = (torch.cartesian_prod(*[torch.arange(2)] * 3) * strides).sum(1).int()
    indices = (low.int() * strides[:, None]).sum(0, dtype=torch.int32)[:, None] + corners
    sampled = functional.embedding_bag(indices, voxels.view(-1, channels), mode="sum", per_sample_weights=weights)
    return sampled.float().T.contiguous().view(channels, *kji.shape[1:])


def _draw_pose(rng: np.random.Generator) -> np.ndarray:
    """Mirror any axis, and often tilt and stretch too."""
    pose = np.diag(rng.choice([-1.0, 1.0], size=3))
    if rng.random() < TILTED_SHARE:
        tilt = Rotation.from_euler("xyz", rng.uniform(-MAX_TILT_DEGREES, MAX_TILT_DEGREES, 3), degrees=True)
        stretch = np.exp(rng.uniform(-MAX_LOG_ZOOM, MAX_LOG_ZOOM) + rng.normal(0, 0.06, 3))
        pose = tilt.as_matrix() @ (pose * stretch)
    return pose
