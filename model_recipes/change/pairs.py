"""Synthetic pairs of visits: one brain whose lesions change, as two scanners with their own protocols would show it."""

import functools
from pathlib import Path

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy import ndimage
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn import functional

from SlicerPrepAblation.inference.change import network_input, packed

# A patch in voxels of 1 mm. The network gets its slices 2 mm apart.
SHAPE = (48, 56, 56)
NOISE_SIDE = 128
MS_BRAIN_SHARE = 0.6
# A voxel has changed if its lesion signal has, by this share of the tissue's signal and of the largest change nearby.
MIN_CHANGE, MIN_SHARE_OF_PEAK = 0.055, 0.36
# The chances that a lesion stays as it is, is new, brightens, grows at its rim, or gains a part.
FATES = (0.5, 0.17, 0.17, 0.06, 0.1)
MAX_LESIONS = 2048


class PairMaker:
    """Draws patches of two visits from the brains that `brains.write_brains` stored in a folder."""

    def __init__(self, folder: Path, rng: np.random.Generator) -> None:
        self.rng = rng
        self.ms, self.healthy = ([np.load(p, "r") for p in sorted(folder.glob(f"{k}-*"))] for k in ("ms", "glioma"))
        self.shapes = np.load(folder / "shapes.npy", "r")
        self.lesion_places = np.argwhere(self.shapes[:, ::3, ::3, ::3].any(axis=0)) * 3
        self.brain_places = np.argwhere(self.healthy[0][-1, ::4, ::4, ::4]) * 4
        k, j, i = torch.meshgrid(*(torch.arange(n) - (n - 1) / 2 for n in SHAPE), indexing="ij")
        self.positions_mm = torch.stack([i, j, k], dim=-1)
        white = rng.standard_normal((NOISE_SIDE,) * 3, np.float32)
        fields = {sigma: ndimage.gaussian_filter(white, sigma, mode="wrap") for sigma in (0, 1, 2, 4, 12)}
        self.noises = {sigma: torch.from_numpy(field / field.std()) for sigma, field in fields.items()}

    def example(self) -> tuple[Tensor, Tensor]:
        """Return the network's packed input, and its packed target of lesion gained and lost."""
        before, after, target = self.pair()
        return torch.from_numpy(network_input(before, after)), torch.from_numpy(packed(target))

    def pair(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return two visits [k, j, i], and how surely each voxel has gained and lost lesion [2, k, j, i]."""
        rng = self.rng
        box, among = self._box(), self.ms if self._chance(MS_BRAIN_SHARE) else self.healthy
        layers = torch.from_numpy(among[rng.integers(len(among))][:, *box].astype(np.float32))
        healthy, own, numbers, t1, white, fluid, brain = layers
        lesions = self._lesions(box, own, numbers, white)
        healthy = self._anatomy(healthy, t1, fluid)

        is_same_protocol = self._chance(0.45)
        pose, moves, protocol = self._pose(), self._moves(fluid), self._protocol()
        contrast_spread = 0.2 if is_same_protocol else 1.0
        visits, profiles = [], []
        for lesion, side in zip(lesions, (-1, 1), strict=True):
            image = self._recontrasted(healthy, t1, fluid, contrast_spread)
            image = image + lesion * float(np.exp(rng.normal(0, 0.04 * contrast_spread)))
            axis, thickness_mm, blur_mm, noise = protocol if is_same_protocol else self._protocol()
            visits.append(self._acquired(_warped(image, pose + side * moves), axis, thickness_mm, blur_mm, noise))
            profiles.append([0.3 * thickness_mm if own_axis == axis else 0.45 for own_axis in range(3)])

        change, brain = _warped(torch.stack([lesions[1] - lesions[0], brain]), pose)
        change = _halved(_blurred(change, np.minimum(np.mean(profiles, axis=0), 1.2)))
        peak = ndimage.maximum_filter(change.abs().numpy(), (3, 7, 7))
        limit = torch.from_numpy(peak * MIN_SHARE_OF_PEAK).clamp(min=MIN_CHANGE)
        target = (torch.stack([change, -change]) / limit - 0.8).div(0.4).clamp(0, 1)
        inside = _halved(brain) > self._uniform(0.2, 0.8)
        scans = torch.stack(visits) * inside
        if self._chance(0.5):
            scans, target = scans.flip(0), target.flip(0)
        if self._chance(0.5):
            scans, target = scans.flip(-1), target.flip(-1)
        return scans[0].numpy(), scans[1].numpy(), target.numpy()

    def _box(self) -> tuple[slice, ...]:
        places = self.lesion_places if self._chance(0.65) else self.brain_places
        centre = places[self.rng.integers(len(places))] + self.rng.integers(-8, 9, 3)
        starts = (centre - np.array(SHAPE) // 2).clip(0, np.subtract(self.shapes.shape[1:], SHAPE))
        return tuple(slice(start, start + side) for start, side in zip(starts, SHAPE, strict=True))

    def _lesions(self, box: tuple[slice, ...], own: Tensor, numbers: Tensor, white: Tensor) -> tuple[Tensor, Tensor]:
        """The signal that lesions add at each visit: the brain's own, other patients' shapes, and small ovals."""
        allowed = _blurred(white, [0.8] * 3).mul(2.2).clamp(max=1)
        kinds = [(own * self._uniform(0.8, 1.3), numbers.long())]
        for _ in range(self.rng.choice(3, p=(0.2, 0.5, 0.3))):
            shapes = self.shapes[self.rng.integers(len(self.shapes))][..., :: self.rng.choice([-1, 1])]
            kinds.append(self._painted(torch.from_numpy(shapes[box].astype(np.int64)), allowed))
        kinds.append(self._painted(self._ovals(white), allowed))
        is_quiet = self._chance(0.1)
        before, after = torch.zeros(SHAPE), torch.zeros(SHAPE)
        for signal, parts in kinds:
            if not signal.any():
                continue
            first, second = (signal, signal) if is_quiet else self._changed(signal, parts)
            before, after = torch.maximum(before, first), torch.maximum(after, second)
        return before, after

    def _ovals(self, white: Tensor) -> Tensor:
        """Number a few ovals in the white matter, most of them small."""
        parts = torch.zeros(SHAPE, dtype=torch.int64)
        places = (white[::2, ::2, ::2] > 0.6).nonzero() * 2
        for number in range(1, 1 + min(int(self.rng.integers(3, 12)), len(places) // 60)):
            centre = places[self.rng.integers(len(places))]
            radius = float(np.clip(np.exp(self.rng.normal(0.75, 0.5)), 1.3, 10))
            reach = int(1.8 * radius) + 2
            box = tuple(slice(max(int(at) - reach, 0), int(at) + reach + 1) for at in centre)
            axes = Rotation.random(random_state=self.rng).as_matrix() / (radius * np.exp(self.rng.normal(0, 0.25, 3)))
            distance = ((self.positions_mm[box] - self.positions_mm[*centre]) @ _tensor(axes)).norm(dim=-1)
            parts[box][distance < 1 + 0.15 * self._noise(2)[box]] = number
        return parts

    def _painted(self, parts: Tensor, allowed: Tensor) -> tuple[Tensor, Tensor]:
        """Give numbered shapes a brightness, a texture and a soft edge. Their numbers spread as far as that edge."""
        strength = _tensor(self._uniform(0.2, 0.6) * np.exp(self.rng.normal(0, 0.3, MAX_LESIONS)))
        strength[0] = 0
        signal = _blurred(strength[parts], [self._uniform(0.5, 1.3)] * 3) * (1 + 0.15 * self._noise(2)) * allowed
        return signal, torch.where(parts > 0, parts, _spread(parts))

    def _changed(self, signal: Tensor, parts: Tensor) -> tuple[Tensor, Tensor]:
        """Give each lesion a fate, and return its signal at both visits. A third of the changes run backwards."""
        rng = self.rng
        fate = rng.choice(len(FATES), MAX_LESIONS, p=FATES)
        fate[0] = 0
        faded = np.select([fate == 1, fate == 2], [0, rng.uniform(0.2, 0.78, MAX_LESIONS)], 1)
        smooth = _blurred(signal, [self._uniform(1, 2.5)] * 3)
        core = ((smooth - self._uniform(0.12, 0.3)) / 0.1).clamp(0, 1)
        part = (2.5 * (self._noise(4) + 0.3 * self._noise(2) + self._uniform(0, 1))).clamp(0, 1)
        own_fate = torch.from_numpy(fate)[parts]
        less = signal * torch.where(own_fate == 3, core, torch.where(own_fate == 4, part, _tensor(faded)[parts]))
        is_backwards = torch.from_numpy(rng.random(MAX_LESIONS) < 1 / 3)[parts]
        return torch.where(is_backwards, signal, less), torch.where(is_backwards, less, signal)

    def _anatomy(self, flair: Tensor, t1: Tensor, fluid: Tensor) -> Tensor:
        """Vary what both visits share: the contrast of cortex and fluid, and a bright lining of the fluid."""
        tissue = torch.sigmoid((flair - 0.65) / 0.07)
        flair = flair * (1 + self._uniform(-0.2, 0.7) * (1 - t1).clamp(-0.2, 0.3) * tissue)
        if self._chance(0.5):
            flair = flair * tissue ** self._uniform(0, 0.5)
        if self._chance(0.25):
            flair = flair + self._uniform(0, 1) * (fluid - 0.1).clamp(0, 0.3) * tissue * self._noise(4).clamp(0, 1)
        return flair

    def _recontrasted(self, flair: Tensor, t1: Tensor, fluid: Tensor, spread: float) -> Tensor:
        """Vary what differs between visits without being change: contrast, shading, flow in fluid and ghosts."""
        rng = self.rng
        dark = torch.sigmoid((0.6 - flair) / 0.08)
        grey = (1 - t1).clamp(-0.25, 0.3) * (1 - dark)
        image = flair * (1 + spread * rng.normal(0, 0.25) * grey)
        image = 1 + (image - 1) * float(np.exp(spread * rng.normal(0, 0.08))) + spread * rng.normal(0, 0.06) * dark
        if self._chance(0.35):
            flow = (self._noise(rng.choice([2, 4])) - self._uniform(0.3, 1.3)).clamp(0, 1)
            image = image + self._uniform(0.3, 1.3) * flow * dark * (3 * fluid).clamp(max=1)
        if self._chance(0.25):
            image = image + self._uniform(0, 0.07) * (flair.roll(int(rng.integers(4, 25)), int(rng.integers(1, 3))) - 1)
        shading = self._uniform(0, 0.03) * self._noise(12) + spread * self._uniform(0, 0.022) * self._noise(4)
        return image * (1 + rng.normal(0, 0.012) + shading)

    def _pose(self) -> Tensor:
        rotation = Rotation.from_rotvec(self.rng.normal(0, (12, 4, 4)), degrees=True).as_matrix()
        return self.positions_mm @ _tensor(rotation * self._uniform(0.9, 1.15)).T

    def _moves(self, fluid: Tensor) -> Tensor:
        """Half of what rigid alignment leaves between the visits, in mm: its error, distortion and atrophy."""
        size = self._uniform(0.05, 0.7)
        moves = torch.stack([self._noise(12) for _ in range(3)], -1) * 0.25 + _tensor(self.rng.normal(0, 0.25, 3))
        atrophy = torch.stack(torch.gradient(fluid)[::-1], -1) * self.rng.normal(0, 3) * self._chance(0.4)
        return size * moves + atrophy

    def _protocol(self) -> tuple[int, float, float, float]:
        """Draw the axis across the slices, their thickness, the blur within them and the level of noise."""
        thickness_mm = self.rng.choice([1.2, 3, 5], p=(0.25, 0.62, 0.13)) * self._uniform(0.85, 1.25)
        return (
            self.rng.choice(3, p=(0.94, 0.03, 0.03)),
            thickness_mm,
            self._uniform(0.2, 0.7),
            self._uniform(0.01, 0.06),
        )

    def _acquired(self, image: Tensor, axis: int, thickness_mm: float, blur_mm: float, noise: float) -> Tensor:
        """Cut a volume into noisy slices at a random offset, and interpolate between those as alignment does."""
        places = np.arange(SHAPE[axis])
        centres = np.arange(-self._uniform(0, thickness_mm), SHAPE[axis] + thickness_mm, thickness_mm)
        offsets = np.abs(centres.clip(0, places[-1])[:, None] - places)
        profile = 1 / (1 + np.exp((offsets - thickness_mm * self._uniform(0.42, 0.55)) / 0.25))
        slices = _along(image, profile / profile.sum(axis=1, keepdims=True), axis)
        grain = self._noise(0)[*map(slice, slices.shape)] if len(centres) <= SHAPE[axis] else torch.randn(slices.shape)
        slices = (slices + noise * (1 + 0.2 * self._noise(12).mean()) * grain).abs()
        image = _along(slices, (1 - np.abs(places[:, None] - centres) / thickness_mm).clip(0), axis)
        return _halved(_blurred(image, [0 if own == axis else blur_mm for own in range(3)]))

    def _noise(self, sigma: int) -> Tensor:
        """A random field with a spread of 1, smoothed over `sigma` voxels."""
        starts = self.rng.integers(NOISE_SIDE - np.array(SHAPE))
        return self.noises[sigma][*(slice(start, start + n) for start, n in zip(starts, SHAPE, strict=True))]

    def _uniform(self, low: float, high: float) -> float:
        return float(self.rng.uniform(low, high))

    def _chance(self, probability: float) -> bool:
        return bool(self.rng.random() < probability)


def _warped(volumes: Tensor, positions_mm: Tensor) -> Tensor:
    """Sample one or several volumes at positions that are measured from the patch's middle."""
    where = positions_mm[None] / _tensor(np.array(SHAPE[::-1]) / 2)
    sampled = functional.grid_sample(volumes.reshape(1, -1, *SHAPE), where, padding_mode="border", align_corners=False)
    return sampled.reshape(volumes.shape)


def _spread(parts: Tensor) -> Tensor:
    """The highest number within three voxels of each voxel."""
    numbers = parts.numpy().astype(np.int16)
    for axis in range(3):
        along = numbers.swapaxes(0, axis)
        for step in (1, 2):
            along[step:] = np.maximum(along[step:], along[:-step])
            along[:-step] = np.maximum(along[:-step], along[step:])
    return torch.from_numpy(numbers).long()


def _blurred(volume: Tensor, sigmas: ArrayLike) -> Tensor:
    for axis, sigma in enumerate(np.asarray(sigmas)):
        if sigma:
            volume = _along(volume, _gaussian(volume.shape[axis], round(sigma, 2)), axis)
    return volume


@functools.cache
def _gaussian(length: int, sigma: float) -> np.ndarray:
    return ndimage.gaussian_filter1d(np.eye(length), sigma, axis=0, mode="nearest")


def _along(volume: Tensor, matrix: np.ndarray, axis: int) -> Tensor:
    """Multiply a volume by a matrix along one axis."""
    weights = _tensor(np.where(matrix > 1e-4, matrix, 0))
    if axis == 0:
        return (weights @ volume.flatten(1)).reshape(-1, *volume.shape[1:])
    return weights @ volume if axis == 1 else volume @ weights.T


def _halved(volume: Tensor) -> Tensor:
    return (volume[::2] + volume[1::2]) / 2


def _tensor(values: ArrayLike) -> Tensor:
    return torch.tensor(np.asarray(values), dtype=torch.float32)
