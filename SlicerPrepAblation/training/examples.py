"""Preprocessed, labelled cases, kept on disk so that memory doesn't grow with the cohort."""

import functools
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from SlicerPrepAblation.core.grades import Grade
from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.labels import RegionKey
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.preprocessing.prepared import Prepared
from SlicerPrepAblation.preprocessing.recipe import StepRecord
from SlicerPrepAblation.storage.atomic import cached_folder
from SlicerPrepAblation.storage.schema import ExtensibleSchema, read_stored, write_stored
from SlicerPrepAblation.training.snapshots import load_warp, save_warp

CENTRES_PER_KIND = 2000
_WITHIN_BORDER = (slice(1, -1),) * 3


class ExampleRecord(ExtensibleSchema):
    """An example's grids, the regions of its mask, and what preprocessing did and warned of.

    If its mask `is_partly_drawn`, one more channel follows the regions, and is 1 where they are known.
    """

    ADDED = ("is_partly_drawn",)

    grid: Grid
    patient_grid: Grid
    regions: tuple[RegionKey, ...]
    steps: tuple[StepRecord, ...]
    warnings: tuple[str, ...]
    is_partly_drawn: bool = False

    @property
    def mask_channels(self) -> int:
        """The number of channels that follow the images."""
        return len(self.regions) + self.is_partly_drawn


@dataclass(frozen=True)
class Example:
    """A preprocessed case with its reference mask, in a folder.

    `grade` is set only for models that use it. Patches are drawn from it in proportion to its `weight`.
    `is_only_core` says that a glioma's mask lacks the oedema because its scans can't show it.
    """

    folder: Path
    grade: Grade | None = None
    weight: int = 1
    is_only_core: bool = False

    def write(
        self,
        prepared: Prepared,
        mask: Mask,
        brain: np.ndarray,
        steps: list[StepRecord],
        warnings: list[str],
        known: np.ndarray | None = None,
    ) -> None:
        """Store a case, with a sample of voxels to centre patches on.

        `mask` and `brain` lie on the prepared grid. So does `known`, which marks the drawn part of a partial mask.
        """
        rng, regions = np.random.default_rng(0), list(mask.regions().values())
        kinds = [prepared.inside, *(region for region in regions if region.any())]
        centres = np.stack([rng.choice(np.argwhere(kind), CENTRES_PER_KIND) + 1 for kind in kinds])
        channels = [*prepared.channels, *regions, *([] if known is None else [known])]
        voxels = np.pad(np.stack(channels, axis=-1, dtype=np.float16), [(1, 1)] * 3 + [(0, 0)])
        record = ExampleRecord(
            grid=prepared.grid,
            patient_grid=prepared.patient_grid,
            regions=mask.scheme.region_keys,
            steps=tuple(steps),
            warnings=tuple(warnings),
            is_partly_drawn=known is not None,
        )
        with cached_folder(self.folder) as temporary:
            np.save(temporary / "voxels.npy", voxels)
            np.save(temporary / "centres.npy", centres.astype(np.int16))
            np.savez_compressed(temporary / "masks.npz", inside=prepared.inside, brain=brain & prepared.inside)
            save_warp(prepared.warp, temporary)
            write_stored(record, temporary / "record.json")

    @property
    def is_written(self) -> bool:
        return self.folder.is_dir()

    @functools.cached_property
    def record(self) -> ExampleRecord:
        return read_stored(ExampleRecord, self.folder / "record.json")

    @property
    def voxels(self) -> np.ndarray:
        """A memory map of [k, j, i, images then regions], inside a border of zeros."""
        return np.load(self.folder / "voxels.npy", mmap_mode="c")

    @property
    def centres(self) -> np.ndarray:
        """Voxels to centre patches on, as [kind, n, 3]: first anywhere in the brain, then in each non-empty region."""
        return np.load(self.folder / "centres.npy")

    def prepared(self) -> Prepared:
        """Return the network's input, as the recipe left it but for rounding to 16 bits."""
        channels = np.moveaxis(self.voxels[*_WITHIN_BORDER, : -self.record.mask_channels], -1, 0)
        record, channels = self.record, channels.astype(np.float32, order="C")
        return Prepared(channels, self._mask("inside"), record.grid, record.patient_grid, load_warp(self.folder))

    def tissues(self, brain: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Return the channels' values in healthy brain and in all the regions together, each as [voxel, channel].

        `brain` takes the place of the stored mask, which is all that is not blank if no step looked for the brain.
        """
        voxels, regions = self.voxels[*_WITHIN_BORDER], len(self.record.regions)
        images, lesion = voxels[..., :-regions], voxels[..., -regions:].any(-1)
        brain = self._mask("brain") if brain is None else brain & self._mask("inside")
        return images[brain & ~lesion].astype(np.float32), images[brain & lesion].astype(np.float32)

    def _mask(self, name: str) -> np.ndarray:
        with np.load(self.folder / "masks.npz") as masks:
            return masks[name]
