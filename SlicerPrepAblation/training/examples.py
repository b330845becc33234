"""Preprocessed training cases, kept on disk so that memory doesn't grow with the cohort."""

import functools
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from SlicerPrepAblation.data.files import replacing

CENTRES_PER_KIND = 2000


@dataclass(frozen=True)
class Example:
    folder: Path

    def write(self, images: np.ndarray, regions: list[np.ndarray]) -> None:
        """Store `images` [channel, k, j, i] and a mask [k, j, i] for each region."""
        rng = np.random.default_rng(0)
        kinds = [images.any(axis=0), *(region for region in regions if region.any())]
        centres = np.stack([rng.choice(np.argwhere(kind), CENTRES_PER_KIND) + 1 for kind in kinds])
        voxels = np.pad(np.stack([*images, *regions], axis=-1, dtype=np.float16), [(1, 1)] * 3 + [(0, 0)])
        self.folder.mkdir(parents=True, exist_ok=True)
        for name, array in (("voxels", voxels), ("centres", centres)):
            with replacing(self.folder / f"{name}.npy") as path:
                np.save(path, array)

    @property
    def is_written(self) -> bool:
        return (self.folder / "centres.npy").exists()

    @property
    def voxels(self) -> np.ndarray:
        """[k, j, i, images then regions], inside a border of zeros."""
        return mapped(self.folder / "voxels.npy")

    @property
    def centres(self) -> np.ndarray:
        """Voxels to put patches on, [kind, n, 3]: first anywhere in the brain, then in each region the case has."""
        return np.load(self.folder / "centres.npy")


@functools.lru_cache(maxsize=128)
def mapped(path: Path) -> np.ndarray:
    return np.load(path, mmap_mode="c")
