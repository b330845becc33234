"""The step `fuse`: one map from several aligned sequences, weighted by their first singular vector."""

from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.sequences import Sequence, listed
from SlicerPrepAblation.preprocessing.case_state import FUSION, CaseState
from SlicerPrepAblation.preprocessing.step import Findings, LearningStep, Observation

Method = Literal["uncentred", "fitted", "centred", "mean"]
ZERO_SIGNAL_PERCENTILE = 0.1


class Fuse(LearningStep):
    """Add the channel `fusion`: a weighted sum of sequences, with weights found inside the brain."""

    stage = "Fusing the sequences"
    step: Literal["fuse"] = "fuse"
    sequences: tuple[Sequence, ...] = Field((Sequence.FLAIR, Sequence.T1CE), min_length=2)
    method: Method = "uncentred"
    weights: tuple[float, ...] | None = Field(None, description="What the method 'fitted' has learnt")

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if len(set(self.sequences)) < len(self.sequences):
            raise ValueError("a sequence is named twice")
        if self.weights is not None and (self.method != "fitted" or len(self.weights) != len(self.sequences)):
            raise ValueError("weights go with the method 'fitted', one for each sequence")
        return self

    @property
    def needs_fit(self) -> bool:
        return self.method == "fitted" and self.weights is None

    def observe(self, state: CaseState) -> Observation:
        return {"moments": self._scaled(state)[1].ravel().tolist()}

    def fitted(self, observations: list[Observation]) -> Self:
        if len(observations) < 2:
            raise InputError(
                "Fusion weights fitted on one patient can flip like that patient's own. Fit them on a cohort "
                "with --fit-on, or use another method."
            )
        pooled = np.mean([one["moments"] for one in observations], axis=0).reshape(len(self.sequences), -1)
        return self.model_copy(update={"weights": tuple(_first_vector(pooled).round(6).tolist())})

    def apply(self, state: CaseState) -> Findings:
        scaled, moments = self._scaled(state)
        if self.method == "mean":
            weights = np.full(len(scaled), 1 / len(scaled))
        else:
            weights = _first_vector(moments) if self.weights is None else np.array(self.weights)
        if self.method == "centred" and weights.min() < 0:
            state.warnings.append(
                f"This patient's fusion map subtracts {listed(np.array(self.sequences, object)[weights < 0])}, where "
                "other patients' maps may add it. The other methods mean the same for everyone."
            )
        state.processed[FUSION] = state.grid.image(np.tensordot(weights.astype(np.float32), scaled, 1))
        explained = weights @ moments @ weights / (weights @ weights) / np.trace(moments)
        return {
            "weights": dict(zip(self.sequences, weights.round(6).tolist(), strict=True)),
            "singular_values": np.sqrt(np.linalg.eigvalsh(moments)[::-1].clip(0)).round(6).tolist(),
            "explained_variance": round(float(explained), 6),
            "correlation": _correlation(scaled, state),
        }

    def _scaled(self, state: CaseState) -> tuple[np.ndarray, np.ndarray]:
        """The sequences on a common scale, and the means of their products in the brain."""
        if missing := [sequence for sequence in self.sequences if sequence not in state.scans]:
            raise InputError(f"there is no {listed(missing)} to fuse. Give it, or fuse other sequences.")
        stacked = np.stack([state.channel(sequence) for sequence in self.sequences])
        inside = _inside(stacked, state)
        values = stacked[:, inside].astype(float)
        if not values.size or not values.std(axis=1).all():
            raise InputError("the sequences to fuse show no part of the brain together. Give scans of all of it.")
        if self.method == "uncentred":
            # Without negative values all products are positive, and so are all weights (Perron and Frobenius).
            zero = np.minimum(np.percentile(values, ZERO_SIGNAL_PERCENTILE, axis=1), 0)
            unit = values.mean(axis=1) - zero
        else:
            zero, unit = values.mean(axis=1), values.std(axis=1)
        values = (values - zero[:, None]) / unit[:, None]
        scaled = (stacked - zero.reshape(-1, 1, 1, 1).astype(np.float32)) / unit.reshape(-1, 1, 1, 1).astype(np.float32)
        return scaled, values @ values.T / values.shape[1]


def _inside(stacked: np.ndarray, state: CaseState) -> np.ndarray:
    """The mask of the brain's voxels that every sequence shows."""
    return state.estimated_brain(state.grid) & ~np.isnan(stacked).any(axis=0)


def _correlation(scaled: np.ndarray, state: CaseState) -> float:
    """The lowest correlation in the brain between any two of the sequences."""
    return round(float(np.corrcoef(scaled[:, _inside(scaled, state)]).min()), 4)


def _first_vector(moments: np.ndarray) -> np.ndarray:
    """The first right singular vector of the voxels-by-sequences matrix, with its first weight positive."""
    vector = np.linalg.eigh(moments)[1][:, -1]
    return vector if vector[0] >= 0 else -vector
