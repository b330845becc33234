"""Random training examples: heads in any pose and contrast, and made-up skulls around brains that were stripped."""

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy import ndimage
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn import functional

from model_recipes.brain.heads import Head
from SlicerPrepAblation.preprocessing.brain_extraction import SPACING_MM, normalised

NOISE_SIDE = 128


class Augmenter:
    """Draws examples of one shape at the network's voxel size."""

    def __init__(self, shape: tuple[int, int, int], rng: np.random.Generator) -> None:
        self.shape, self.rng = shape, rng
        k, j, i = torch.meshgrid(*((torch.arange(n) - (n - 1) / 2) * SPACING_MM for n in shape), indexing="ij")
        self.positions_mm = torch.stack([i, j, k], dim=-1)
        white = rng.standard_normal((NOISE_SIDE,) * 3, np.float32)
        fields = {sigma: ndimage.gaussian_filter(white, sigma, mode="wrap") for sigma in (0, 1, 2, 4, 12)}
        self.noises = {sigma: torch.from_numpy(field / field.std()) for sigma, field in fields.items()}

    def example(self, head: Head) -> Tensor:
        """Three volumes: the network's input, the share of each voxel that is brain, and the share that is lesion."""
        in_head_mm = self._random_pose()
        where = ((in_head_mm + _tensor(head.centre_mm)) / _tensor(head.extent_mm / 2))[None]
        # No whole head has a T2, so those of stripped brains are drawn twice as often.
        sequence = self.rng.choice([*head.scans, *(head.scans.keys() & {"t2"})])
        volumes = torch.cat([head.scans[sequence][None], head.labels])[None]
        sampled = functional.grid_sample(volumes, where, padding_mode="border", align_corners=False)[0]
        in_field = where[0].abs().amax(-1) < 1
        image, brain, lesion = sampled[:3] * in_field
        distance_mm = sampled[3] + 50 * ~in_field
        if not head.is_stripped:
            image = self._recontrasted(image, sequence, distance_mm)
            if self._chance(0.4):
                replaced = (where[0, ..., 2] < -1) | (distance_mm > self._uniform(5, 30))
                image = torch.where(replaced & self._face_and_neck(in_head_mm), self._soft_tissue(), image)
        if self._chance(0.3):
            image = torch.lerp(image, self._uniform(0.1, 2.2) * (1 + 0.25 * self._noise(2)).abs(), lesion)
        is_stripped = self._chance(0.25 if head.is_stripped else 0.07)
        if head.is_stripped and not is_stripped:
            image = torch.lerp(self._surroundings(distance_mm, in_head_mm, sequence), image, brain)
        return self._acquired(torch.stack([image, brain, lesion]), is_stripped)

    def _random_pose(self) -> Tensor:
        """Where each of the example's voxels lies in the head, measured from the middle of the brain."""
        spread = self.rng.choice([7, 18, 90], p=[0.55, 0.37, 0.08])
        rotation = Rotation.from_rotvec(self.rng.normal(0, spread, 3) * (1.4, 0.7, 0.8), degrees=True).as_matrix()
        scale = np.exp(self.rng.normal(0, 0.08) + self.rng.normal(0, 0.05, 3)) * (self.rng.choice([-1, 1]), 1, 1)
        shift_mm = self.rng.normal(0, 18, 3) - (0, 0, 55 if self._chance(0.2) else 5)
        return self.positions_mm @ _tensor(rotation * scale).T + _tensor(shift_mm)

    def _recontrasted(self, image: Tensor, sequence: str, distance_mm: Tensor) -> Tensor:
        """A real head with, at random, bright fluid as in a T2, other values in the brain, or others around it."""
        inside = torch.sigmoid((self._uniform(0, 2) - distance_mm) * 1.5)
        if sequence != "flair" and self._chance(0.35):
            white, fluid = self._uniform(0.4, 1.0), self._uniform(1.5, 2.8)
            typical = image[::3, ::3, ::3][distance_mm[::3, ::3, ::3] < -5].median().nan_to_num(1)
            grey = white * self._uniform(1.15, 1.6)
            inverted = _mapped(image / typical, [0, 0.4, 0.88, 1.1, 1.6], [fluid, fluid, grey, white, 0.7 * white])
            eyes = (self._noise(4) > 1) & (distance_mm > 6) & (distance_mm < 40) & (image > 0.15) & (image < 0.6)
            return torch.lerp(torch.where(eyes, fluid, image * self._uniform(0.4, 1.3)), inverted, inside)
        if self._chance(0.3):
            return torch.lerp(image * self._uniform(0.3, 1.8), image, inside)
        return image

    def _surroundings(self, distance_mm: Tensor, in_head_mm: Tensor, sequence: str) -> Tensor:
        """Made-up layers of fluid, bone, marrow, muscle and fat around a brain, with a face and a neck."""
        fluid = self._uniform(1.2, 2.4) if sequence == "t2" else self._uniform(0.1, 0.6)
        bone, marrow, muscle, fat = self.rng.uniform((0, 0, 0.2, 0.4), (0.25, 1.3, 1.0, 2.6))
        values = [fluid, fluid, bone, marrow, bone, muscle, fat, fat, 0]
        steps_mm = self.rng.uniform((0, 0, 0.7, 1, 1, 1, 1, 1, 1), (0.1, 1.5, 2.5, 3, 3, 3, 4, 4, 2)).cumsum()
        depth_mm = distance_mm * torch.exp(0.2 * self._noise(4))
        layers = _mapped(depth_mm, steps_mm, values) * (1 + 0.2 * self._noise(1)).abs()
        beyond_skull = depth_mm > steps_mm[self.rng.integers(2, 5)]
        return torch.where(self._face_and_neck(in_head_mm) & beyond_skull, self._soft_tissue(), layers)

    def _face_and_neck(self, in_head_mm: Tensor) -> Tensor:
        face = (in_head_mm - _tensor([0, -35, -75])) / _tensor(self.rng.uniform(55, 75, 3))
        neck = (in_head_mm - _tensor([0, 20, -150])) / _tensor(self.rng.uniform((55, 55, 110), (90, 80, 130)))
        return (face.square().sum(-1) < 1) | (neck.square().sum(-1) < 1)

    def _soft_tissue(self) -> Tensor:
        """Patches of random brightness, as muscle, fat, bone and air make them."""
        values = self.rng.permutation(self.rng.uniform((0, 0.2, 0.3, 0.3, 0.5, 0.8), (0.2, 0.7, 0.9, 1, 1.4, 2.4)))
        if self._chance(0.4):  # An even region must not pass for white matter.
            values = self._uniform(0.3, 2.2) + self._uniform(0, 0.3) * (values - values.mean())
        pattern = self._noise(self.rng.choice([2, 4])) + self._uniform(0.1, 0.5) * self._noise(1)
        return _mapped(pattern, np.linspace(-2, 2, len(values)), values)

    def _acquired(self, volumes: Tensor, is_stripped: bool) -> Tensor:
        """The image and its labels as a scanner might give them: shaded, noisy, in thick slices and cut short."""
        image = volumes[0].clamp(min=0)
        if self._chance(0.3):
            image = _mapped(image, np.linspace(0, 3, 7), np.linspace(0, 3, 7) * np.exp(self.rng.normal(0, 0.3, 7)))
        image = image ** self._uniform(0.7, 1.4) * torch.exp(self._uniform(0, 0.25) * self._noise(12))
        noise = self._uniform(0, 0.35) ** 2
        volumes[0] = torch.hypot(image + noise * self._noise(0), noise * self._noise(0))
        axis = int(self.rng.choice([1, 2, 3], p=[0.5, 0.25, 0.25]))
        if self._chance(0.35):
            volumes = self._in_thick_slices(volumes, axis)
        if is_stripped:
            volumes[0] = (volumes[0] + self._chance(0.2) * self._uniform(0, 1)) * (volumes[1] > 0.4)
        elif self._chance(0.15):
            volumes[0] = (volumes[0] - self._uniform(0, 0.15)).clamp(min=0)
        along = volumes.movedim(axis, 1)
        length = along.shape[1]
        if self._chance(0.3):
            along[:, : self.rng.integers(int(length * 0.45))] = 0
        if self._chance(0.25):
            along[:, length - self.rng.integers(int(length * 0.4)) :] = 0
        if self._chance(0.04):
            start = self.rng.integers(length)
            along[0, start : start + self.rng.integers(1, 5)] = 0
        volumes[0] = torch.from_numpy(normalised(volumes[0].numpy()))
        return volumes

    def _in_thick_slices(self, volumes: Tensor, axis: int) -> Tensor:
        thick = list(self.shape)
        thick[axis - 1] = round(thick[axis - 1] * SPACING_MM / self._uniform(3, 8))
        slices = functional.interpolate(volumes[None], thick, mode="trilinear")
        return functional.interpolate(slices, self.shape, mode="trilinear")[0]

    def _noise(self, sigma: int) -> Tensor:
        """A random field with a spread of 1, smoothed over `sigma` voxels."""
        starts = self.rng.integers(NOISE_SIDE - np.array(self.shape))
        return self.noises[sigma][*(slice(start, start + n) for start, n in zip(starts, self.shape, strict=True))]

    def _uniform(self, low: float, high: float) -> float:
        return float(self.rng.uniform(low, high))

    def _chance(self, probability: float) -> bool:
        return bool(self.rng.random() < probability)


def _mapped(volume: Tensor, knots: ArrayLike, values: ArrayLike) -> Tensor:
    """The volume through the piecewise linear curve that takes `knots` to `values`."""
    low, high = np.min(knots), np.max(knots)
    table = _tensor(np.interp(np.linspace(low, high, 512), np.asarray(knots), np.asarray(values)))
    return table.take(((volume - low) * (511 / (high - low))).clamp(0, 511).long())


def _tensor(values: ArrayLike) -> Tensor:
    return torch.tensor(np.asarray(values), dtype=torch.float32)
