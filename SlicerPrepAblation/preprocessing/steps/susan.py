"""The step `susan`: SUSAN noise reduction (Smith and Brady 1997), in three dimensions."""

import itertools
from typing import Literal

import numpy as np
from pydantic import Field

from SlicerPrepAblation.core.threads import map_in_threads
from SlicerPrepAblation.preprocessing.case_state import CaseState
from SlicerPrepAblation.preprocessing.step import Findings, Step, tissue_values

# Slices at a time, so that the working arrays stay in the processor's cache.
SLAB = 6
# Below this total weight, a voxel is like none of its neighbours.
NO_WEIGHT = 1e-30
# No scan has an intensity within any threshold of this one, so it has no weight; and its square is finite.
_ABSENT = np.float32(1e15)
_LOWEST_EXPONENT = -80


class Susan(Step):
    """Replace each voxel by the mean of its neighbours, weighted by exp(-r²/2sigma² - ΔI²/threshold²)."""

    stage = "Reducing noise"
    is_costly = True
    step: Literal["susan"] = "susan"
    radius: int = Field(1, ge=1, le=3, description="In voxels")
    sigma: float = Field(0.5, ge=0.2, le=5, description="In voxels")
    threshold: float = Field(80, gt=0, description="In the scan's own units; larger steps are kept as edges")

    def apply(self, state: CaseState) -> Findings:
        findings: Findings = {}
        for sequence in state.scans:
            before = state.channel(sequence)
            values = tissue_values(state, sequence, before)[::7]
            if self.threshold > np.ptp(np.percentile(values, (0.1, 99.9))):
                state.warnings.append(
                    f"SUSAN's threshold of {self.threshold:g} exceeds the whole range of {sequence.name}, "
                    "so it blurred edges too. Lower it for scans on this scale."
                )
            after = susan(before, self.radius, self.sigma, self.threshold)
            change = float(np.nanmean(np.abs(after - before)[::3, ::3][state.tissue(sequence)[::3, ::3]]))
            findings[sequence] = {"mean_change": change}
            state.processed[sequence] = state.grid.image(after)
        return findings


def susan(voxels: np.ndarray, radius: int, sigma: float, threshold: float) -> np.ndarray:
    """Filter a volume. NaN stays NaN and is no neighbour. A voxel like none of its neighbours takes their median."""
    scaled = np.pad(
        np.where(np.isnan(voxels), _ABSENT, voxels / np.float32(threshold)), radius, constant_values=_ABSENT
    )
    offsets = np.array([o for o in itertools.product(range(-radius, radius + 1), repeat=3) if any(o)])

    def filtered(start: int) -> np.ndarray:
        return _filter_slab(scaled[start : start + SLAB + 2 * radius], offsets, sigma)

    result = np.concatenate([*map_in_threads(filtered, range(0, len(voxels), SLAB)).values()]) * np.float32(threshold)
    return np.where(np.isnan(voxels), np.float32(np.nan), result)


def _filter_slab(padded: np.ndarray, offsets: np.ndarray, sigma: float) -> np.ndarray:
    """Filter the inside of some padded slices, whose intensities are in units of the threshold.

    In the flattened slab, each offset is one shift, and opposite offsets share their weights.
    """
    flat, radius = padded.ravel(), int(offsets.max())
    shifts = offsets @ (np.array(padded.strides) // padded.itemsize)
    total, change = np.zeros_like(flat), np.zeros_like(flat)
    for shift, offset in zip(shifts[shifts > 0], offsets[shifts > 0], strict=True):
        difference = flat[shift:] - flat[:-shift]
        weight = np.float32(-offset @ offset / (2 * sigma**2)) - np.square(difference)
        counts = weight > _LOWEST_EXPONENT
        np.exp(np.maximum(weight, _LOWEST_EXPONENT, out=weight), out=weight)
        weight *= counts
        total[:-shift] += weight
        total[shift:] += weight
        weight *= difference
        change[:-shift] += weight
        change[shift:] -= weight

    inner = (slice(radius, -radius),) * 3
    result = (flat + change / np.maximum(total, NO_WEIGHT)).reshape(padded.shape)[inner]
    alone = np.nonzero((total.reshape(padded.shape)[inner] < NO_WEIGHT) & (padded[inner] != _ABSENT))
    at = np.ravel_multi_index(tuple(index + radius for index in alone), padded.shape)
    neighbours = np.ma.masked_equal(flat[at[:, None] + shifts[np.abs(offsets).max(axis=1) == 1]], _ABSENT)
    if at.size:
        result[alone] = np.where(neighbours.count(axis=1), np.ma.median(neighbours, axis=1), flat[at])
    return result
