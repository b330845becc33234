"""The settings of both experiments, and the scores of a method in one setting."""

from collections.abc import Callable
from typing import Annotated, Literal, NamedTuple, get_args

import numpy as np
import sigpy.mri
import torch
from pydantic import Field
from skimage.metrics import structural_similarity

from SlicerPrepAblation.research.inverse_crimes import dictionary, modl
from SlicerPrepAblation.research.inverse_crimes.kspace import processed, resized, to_image, to_kspace
from SlicerPrepAblation.research.inverse_crimes.sampling import Density, Pattern, draw_mask, effective_acceleration
from SlicerPrepAblation.research.inverse_crimes.subjects import DataSplit
from SlicerPrepAblation.storage.schema import Schema

WAVELET_WEIGHT = 0.005
WAVELET_ITERATIONS = 60
JPEG_DENSITY: Density = "strong"

Method = Literal["cs", "dictionary", "modl"]
Reconstruct = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Setting(NamedTuple):
    """One point of an experiment: a method, its undersampling, and the padding and JPEG quality of the images."""

    method: Method
    pattern: Pattern
    density: Density
    padding: float
    quality: int | None


class Plan(Schema):
    """The options of the `crimes` command."""

    methods: tuple[Method, ...] = Field(get_args(Method), min_length=1)
    masks: Literal["paper", "2d", "columns", "both"] = "paper"
    acceleration: Literal[2, 3, 4, 6, 8] = 4
    padding: tuple[Annotated[float, Field(ge=1, le=3)], ...] = Field((1.25, 1.5, 1.75, 2), max_length=12)
    quality: tuple[Annotated[int, Field(ge=1, le=100)], ...] = Field((75, 50, 20), max_length=12)
    slices: int = Field(3, ge=1, le=200)
    steps: int = Field(300, ge=1)
    seed: int = Field(0, ge=0)

    def settings(self) -> list[Setting]:
        """List every setting to run. Each curve of the report starts from the unprocessed image."""
        densities = get_args(Density) if self.padding else (JPEG_DENSITY,)
        variants = [(density, factor, None) for density in densities for factor in sorted({1, *self.padding})]
        compressions = [(JPEG_DENSITY, 1, quality) for quality in sorted(set(self.quality), reverse=True)]
        settings = []
        for method in dict.fromkeys(self.methods):
            masks = ("columns" if method == "modl" else "2d") if self.masks == "paper" else self.masks
            for pattern in (one for one in get_args(Pattern) if masks in (one, "both")):
                settings += [Setting(method, pattern, *variant) for variant in (*variants, *compressions)]
        return settings


class Trial(NamedTuple):
    """The mean scores over the slices, and the last slice's processed image and reconstruction."""

    scores: dict[str, float]
    image: np.ndarray
    reconstruction: np.ndarray


def run_trial(setting: Setting, plan: Plan, split: DataSplit, device: torch.device) -> Trial:
    """Reconstruct and score the slices in one setting. Methods with the same pattern get the same masks."""
    reconstruct = _method(setting, plan, split, device)
    rows = []
    for number, at in enumerate((np.arange(plan.slices) + 0.5) * len(split.scored) / plan.slices):
        image, original = processed(split.scored[int(at)], setting.padding, setting.quality)
        rng = np.random.default_rng([plan.seed, number])
        mask = draw_mask(image.shape, setting.pattern, setting.density, plan.acceleration, rng)
        samples = to_kspace(image) * mask
        found = np.abs(reconstruct(samples, mask))
        on_original_grid = np.abs(to_image(resized(to_kspace(found), original.shape)))
        rows.append(
            {
                "effective_acceleration": effective_acceleration(mask, original.shape),
                "nrmse": nrmse(found, image),
                "ssim": ssim(found, image),
                "honest_nrmse": nrmse(on_original_grid, original),
                "honest_ssim": ssim(on_original_grid, original),
                "zero_filled_nrmse": nrmse(np.abs(to_image(samples)), image),
            }
        )
    return Trial({name: float(np.mean([row[name] for row in rows])) for name in rows[0]}, image, found)


def nrmse(found: np.ndarray, reference: np.ndarray) -> float:
    """Return the root mean square error, divided by the reference's range."""
    return float(np.sqrt(np.mean(np.square(found - reference))) / np.ptp(reference))


def ssim(found: np.ndarray, reference: np.ndarray) -> float:
    """Return the structural similarity index, over the reference's range."""
    return float(structural_similarity(found, reference, data_range=float(np.ptp(reference))))


def _method(setting: Setting, plan: Plan, split: DataSplit, device: torch.device) -> Reconstruct:
    rng = np.random.default_rng(plan.seed)
    if setting.method == "cs":
        return _compressed_sensing
    if setting.method == "dictionary":
        return lambda samples, mask: dictionary.reconstruct(samples, mask, rng)
    images = [processed(one, setting.padding, setting.quality)[0] for one in split.training]

    def new_mask(shape: tuple[int, ...]) -> np.ndarray:
        return draw_mask(shape, setting.pattern, setting.density, plan.acceleration, rng, draws=1)

    return modl.train_modl(images, modl.CROPS[setting.pattern], new_mask, plan.steps, rng, device).reconstruct


def _compressed_sensing(samples: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Reconstruct with an L1 wavelet penalty. With one coil, the step size is known to be 1."""
    return sigpy.mri.app.L1WaveletRecon(
        samples[None],
        np.ones_like(samples)[None],
        WAVELET_WEIGHT,
        weights=mask.astype(np.float32),
        max_iter=WAVELET_ITERATIONS,
        alpha=1,
        show_pbar=False,
    ).run()
