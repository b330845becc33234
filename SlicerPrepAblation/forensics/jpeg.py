"""Detecting JPEG compression, which empties the high frequencies of 8 x 8 blocks and quantises the rest."""

import functools
import io
import itertools
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image
from scipy import fft

BLOCK = 8
MIN_SIDE = 48
SLICES = 6
MIN_BLOCKS = 100
# How much emptier, as a logarithm, the blocks must be at one offset than at any other.
MIN_CONTRAST = 0.08
MIN_TABLE_FIT = 0.4
QUALITIES, MILD_QUALITIES = range(5, 97), range(80, 97)
# [position, frequency]
_DCT = fft.dct(np.eye(BLOCK, dtype=np.float32), norm="ortho")


@dataclass(frozen=True)
class BlockGrid:
    """The likeliest grid of blocks in the slices across `axis`. Its first whole block starts at `offsets`.

    `fullness` [2, 8] has, for each axis of a slice, the strength of the blocks' high frequencies at each offset.
    """

    axis: int
    fullness: np.ndarray
    offsets: tuple[int, ...]
    quality: int | None = None

    @property
    def contrast(self) -> float:
        """How much weaker the high frequencies are at the grid's offset than at any other."""
        lowest, second = np.sort(self.fullness, axis=1).T[:2]
        return float((second - lowest).min())

    @property
    def is_jpeg(self) -> bool:
        """Whether the blocks are distinct enough, or fit a quantisation table, to show compression."""
        return self.contrast >= MIN_CONTRAST or self.quality is not None


def find_block_grid(voxels: np.ndarray) -> BlockGrid | None:
    """Find JPEG's blocks however the volume was turned, cropped or rescaled. `None` if it is too small to tell."""
    found = []
    for axis in range(3):
        if (slices := fullest_slices(voxels, axis)) is not None:
            fullness = np.array([_fullness(slices.swapaxes(1, 2)), _fullness(slices)])
            if np.isfinite(fullness).all():
                found.append((BlockGrid(axis, fullness, tuple(fullness.argmin(axis=1).tolist())), slices))
    for grid, slices in sorted(found, key=lambda pair: -pair[0].contrast):
        grey = _grey_levels(slices)
        if grid.is_jpeg:
            return replace(grid, quality=_quality(_blocks(grey, grid.offsets)))
        # Mild compression of a noisy image empties nothing, and shows only in the rounding.
        if np.ptp(grey) < 256 and (quality := _quality(_blocks(grey, offsets := _best_rounded(grey)))):
            return replace(grid, offsets=offsets, quality=quality)
    return max((grid for grid, _ in found), key=lambda grid: grid.contrast, default=None)


def fullest_slices(voxels: np.ndarray, axis: int) -> np.ndarray | None:
    """Choose a few slices across an axis that show much of the head. `None` if they are too small for blocks."""
    slices = np.moveaxis(voxels, axis, 0)
    if min(slices.shape[1:]) < MIN_SIDE:
        return None
    spread = slices[:, ::4, ::4].std(axis=(1, 2))
    candidates = np.flatnonzero(spread >= 0.6 * spread.max())
    return slices[np.unique(candidates[np.linspace(0, len(candidates) - 1, SLICES).astype(int)])].astype(np.float32)


def _fullness(slices: np.ndarray) -> list[float]:
    """The strength of the high frequencies in tissue, for blocks at each offset along the last axis."""
    count, level, result = slices.shape[-1] // BLOCK - 1, slices.mean(), []
    floor = 1e-4 * float(np.ptp(slices)) or 1
    for offset in range(BLOCK):
        runs = slices[..., offset : offset + count * BLOCK].reshape(-1, BLOCK)
        runs = runs[runs.mean(axis=1) > level]
        high = np.square(runs @ _DCT[:, 5:]).sum(axis=1)
        result.append(float(np.log(high + floor**2).mean()) / 2 if len(runs) >= MIN_BLOCKS else np.nan)
    return result


def _grey_levels(slices: np.ndarray) -> np.ndarray:
    """Rescale slices so that their grey levels lie one apart again, as they did when they were compressed."""
    values = np.unique(slices)
    return slices * (np.rint(np.diff(values) / np.median(np.diff(values))).sum() / np.ptp(values))


def _blocks(grey: np.ndarray, offsets: tuple[int, ...], most: int = 500) -> np.ndarray:
    """The DCT of some whole blocks, [block, 8, 8]."""
    blocks = sliding_window_view(grey, (BLOCK, BLOCK), (1, 2))[:, offsets[0] :: BLOCK, offsets[1] :: BLOCK]
    bright = np.argwhere(blocks[..., 3, 3] > grey[:, ::4, ::4].mean())
    chosen = blocks[*bright[:: max(len(bright) // most, 1)].T]
    return _DCT.T @ chosen @ _DCT


def _fit(coefficients: np.ndarray, table: np.ndarray) -> float:
    """How well the non-zero coefficients lie on a quantisation table's steps: 1 if all do, and about 0 by chance."""
    steps = coefficients / table
    telling = steps[np.abs(steps) > 0.5]
    return float(np.cos(2 * np.pi * telling).mean()) if telling.size >= MIN_BLOCKS else 0.0


def _best_rounded(grey: np.ndarray) -> tuple[int, ...]:
    """The offsets at which the blocks best fit the quantisation table of a mild compression."""
    diagonal = np.arange(2, 6)

    def fit(offsets: tuple[int, ...]) -> float:
        coefficients = _blocks(grey, offsets, 200)[:, diagonal, diagonal]
        return max(_fit(coefficients, _table(quality)[diagonal, diagonal]) for quality in MILD_QUALITIES)

    return max(itertools.product(range(BLOCK), repeat=2), key=fit)


def _quality(blocks: np.ndarray) -> int | None:
    """The quality of the standard table that the blocks were quantised with, or `None` if none fits."""
    used = np.add.outer(np.arange(BLOCK), np.arange(BLOCK)) < BLOCK
    used[0, 0] = False
    coefficients = blocks[:, used]
    fits = {q: max(_fit(coefficients, table[used]) for table in (_table(q), _table(q).T)) for q in QUALITIES}
    best = max(fits, key=fits.__getitem__)
    return best if fits[best] >= MIN_TABLE_FIT else None


def compressed(grey: np.ndarray, quality: int) -> Image.Image:
    """Compress an 8-bit picture with JPEG, and open it again."""
    Image.fromarray(grey).save(file := io.BytesIO(), "JPEG", quality=quality)
    return Image.open(file)


@functools.cache
def _table(quality: int) -> np.ndarray:
    return np.reshape(compressed(np.zeros((BLOCK, BLOCK), np.uint8), quality).quantization[0], (BLOCK, BLOCK))  # type: ignore[attr-defined]
