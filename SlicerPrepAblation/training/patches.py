"""Drawing random training patches. ZoomNet's have two views: a wide one at half resolution, and a close-up in it."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn import functional

from SlicerPrepAblation.models.network_specs import AnySpec
from SlicerPrepAblation.training.examples import Example
from SlicerPrepAblation.training.settings import Augmentation, Optimisation

# How far a patch's centre may lie from the voxel that it was placed on, as a share of its side.
OFF_CENTRE = 0.35
# A sample between a drawn slice and an undrawn one counts if this much of it comes from the drawn one.
MIN_KNOWN_SHARE = 0.4


@dataclass
class View:
    """A patch at one resolution, with `images` and `regions` as [channel, k, j, i]. NaN in `regions` means unknown.

    `axes` has each axis's voxel positions, counted in full-resolution voxels from the patch's centre, so that all views
    can be altered alike.
    """

    images: Tensor
    regions: Tensor
    axes: list[Tensor]

    @property
    def step(self) -> float:
        """The distance between its voxels."""
        return float(self.axes[-1][1] - self.axes[-1][0])

    @property
    def lesion(self) -> Tensor:
        """How much of each voxel is in some region, as [k, j, i]."""
        return self.regions.nan_to_num().amax(dim=0)

    def grown(self, mask: Tensor, voxels: int) -> Tensor:
        """A mask of this view, grown by so many full-resolution voxels."""
        for axis in (0, 1, 2) * round(voxels / self.step):
            padded = functional.pad(mask.movedim(axis, -1), (1, 1))
            mask = padded[..., :-2].maximum(padded[..., 1:-1]).maximum(padded[..., 2:]).movedim(-1, axis)
        return mask


@dataclass
class Patch:
    """One training sample, in each of the views that its network takes."""

    views: tuple[View, ...]
    window: tuple[slice, ...] = ()
    """The voxels of the first view that the second covers."""


def draw_patch(example: Example, spec: AnySpec, settings: Optimisation, rng: np.random.Generator) -> Patch:
    """Draw a patch in a random pose, on a lesion or anywhere in the brain, in the shape that the network trains on."""
    centres = example.centres
    on_lesion = len(centres) > 1 and rng.random() < settings.lesion_share
    focus = rng.choice(centres[rng.integers(1, len(centres)) if on_lesion else 0])
    if spec.CLOSE_UP:
        return _two_views(example, focus, spec, settings.augmentation, rng)

    shape = np.array(spec.patch_shape)
    reach = (OFF_CENTRE * shape).astype(int)
    plane = 0
    if spec.PLANES:
        reach[0], plane = 0, int(rng.integers(spec.PLANES))
    pose = _draw_pose(settings.augmentation, rng)[:, [plane, *(axis for axis in range(3) if axis != plane)]]
    centre = np.round(focus + pose @ rng.integers(-reach, reach + 1))
    return Patch((_view(example, centre, pose, [torch.arange(float(side)) - side // 2 for side in shape.tolist()]),))


def draw_lesion(example: Example, like: Patch, augmentation: Augmentation, rng: np.random.Generator) -> Patch:
    """Draw a patch with the views of `like`, of which the last lies on the case's lesion if it has one."""
    centres = example.centres
    focus = rng.choice(centres[min(1, len(centres) - 1)])
    return _placed(example, focus, [view.axes for view in like.views], like.window, _draw_pose(augmentation, rng))


def _two_views(
    example: Example, focus: np.ndarray, spec: AnySpec, augmentation: Augmentation, rng: np.random.Generator
) -> Patch:
    wide, close = spec.patch_shape[0], spec.CLOSE_UP
    corner = rng.integers(3, wide - close // 2 - 2, size=3)
    wide_axes = [2.0 * torch.arange(wide) + 1 - wide] * 3
    close_axes = [torch.arange(close) + 2.0 * start + 0.5 - wide for start in corner.tolist()]
    window = tuple(slice(start, start + close // 2) for start in corner.tolist())
    return _placed(example, focus, [wide_axes, close_axes], window, _draw_pose(augmentation, rng))


def _placed(
    example: Example, focus: np.ndarray, views: list[list[Tensor]], window: tuple[slice, ...], pose: np.ndarray
) -> Patch:
    # An untilted last view lies exactly on the case's voxels, so it stays sharp.
    centre = np.round(focus - pose @ [float(axis.mean()) for axis in views[-1]]) + float(views[-1][0][0]) % 1
    return Patch(tuple(_view(example, centre, pose, axes) for axes in views), window)


def _view(example: Example, centre: np.ndarray, pose: np.ndarray, axes: list[Tensor]) -> View:
    k, j, i = (torch.tensor(column).float()[:, None] * axis for column, axis in zip(pose.T, axes, strict=True))
    kji = (torch.tensor(centre).float()[:, None] + k)[..., None, None] + j[:, None, :, None] + i[:, None, None, :]
    sampled = interpolate(torch.from_numpy(example.voxels), kji)
    images, regions = sampled.tensor_split([-example.record.mask_channels])
    if example.record.is_partly_drawn:
        regions = (regions[:-1] / regions[-1]).clamp(max=1).where(regions[-1] >= MIN_KNOWN_SHARE, torch.nan)
    return View(images, regions, axes)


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


def _draw_pose(augmentation: Augmentation, rng: np.random.Generator) -> np.ndarray:
    """The matrix from a patch's offsets to the case's, both in (k, j, i) order."""
    mirrored = {"none": (0, 0, 0), "midline": (0, 0, 1), "all": (1, 1, 1)}[augmentation.mirror]
    pose = np.diag(np.where(mirrored, rng.choice([-1.0, 1.0], size=3), 1.0))
    if rng.random() < augmentation.warped_share:
        degrees = rng.uniform(-augmentation.tilt_degrees, augmentation.tilt_degrees, 3)
        stretch = np.exp(rng.uniform(-augmentation.zoom, augmentation.zoom) + rng.normal(0, augmentation.stretch, 3))
        if augmentation.axial_only:
            degrees[1:], stretch[0] = 0, 1
        pose = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix() @ (pose * stretch)
        if augmentation.shear:
            pose[2] += rng.uniform(-augmentation.shear, augmentation.shear) * pose[1]
    return pose
