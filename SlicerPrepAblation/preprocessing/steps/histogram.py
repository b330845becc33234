"""The step `histogram`: histogram matching by landmarks (Nyul and Udupa 1999)."""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.sequences import Sequence, in_order
from SlicerPrepAblation.preprocessing.case_state import CaseState
from SlicerPrepAblation.preprocessing.step import Findings, LearningStep, Observation, tissue_values

PERCENTILES = (1, *range(10, 100, 10), 99)
SCALE = 100

Landmarks = Annotated[tuple[float, ...], Field(min_length=len(PERCENTILES), max_length=len(PERCENTILES))]


class Histogram(LearningStep):
    """Map each sequence's percentiles, piecewise linearly, to where the training patients have them on average."""

    stage = "Matching histograms"
    step: Literal["histogram"] = "histogram"
    landmarks: dict[Sequence, Landmarks] | None = None

    @property
    def needs_fit(self) -> bool:
        return self.landmarks is None

    def observe(self, state: CaseState) -> Observation:
        return {sequence: _percentiles(state, sequence, state.channel(sequence)).tolist() for sequence in state.scans}

    def fitted(self, observations: list[Observation]) -> Self:
        landmarks = {}
        for sequence in in_order({Sequence(name) for one in observations for name in one}):
            seen = [one[sequence] for one in observations if sequence in one]
            scaled = SCALE * (seen - np.min(seen, axis=1, keepdims=True)) / np.ptp(seen, axis=1, keepdims=True)
            landmarks[sequence] = tuple(scaled.mean(axis=0).round(6).tolist())
        return self.model_copy(update={"landmarks": landmarks})

    def apply(self, state: CaseState) -> Findings:
        findings: Findings = {}
        for sequence in state.scans:
            if sequence not in (self.landmarks or {}):
                raise InputError(
                    f"histogram matching has no landmarks for {sequence.name}. Fit it on patients who have one."
                )
            voxels = state.channel(sequence)
            own, standard = _percentiles(state, sequence, voxels), np.array((self.landmarks or {})[sequence])
            state.processed[sequence] = state.grid.image(
                np.where(state.foreground(sequence), _mapped(voxels, own, standard), np.nan)
            )
            findings[sequence] = {"percentiles": own.tolist()}
        return findings


def _percentiles(state: CaseState, sequence: Sequence, voxels: np.ndarray) -> np.ndarray:
    found = np.percentile(tissue_values(state, sequence, voxels), PERCENTILES)
    if found[0] == found[-1]:
        raise InputError(f"{sequence.name} has nearly one value throughout. Export the image again.")
    return found


def _mapped(voxels: np.ndarray, own: np.ndarray, standard: np.ndarray) -> np.ndarray:
    """Map intensities piecewise linearly from their own landmarks to the standard ones.

    The end pieces go on past the outer landmarks, so that the brightest lesions keep their contrast.
    """
    own, first = np.unique(own, return_index=True)
    standard = standard[first]
    slopes = np.diff(standard) / np.diff(own)
    beyond = slopes[0] * np.minimum(voxels - own[0], 0) + slopes[-1] * np.maximum(voxels - own[-1], 0)
    return (np.interp(voxels, own, standard) + beyond).astype(np.float32)
