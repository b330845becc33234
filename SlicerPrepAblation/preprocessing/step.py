"""The base classes of a recipe's steps."""

from abc import abstractmethod
from typing import ClassVar, Self

import numpy as np
from pydantic import JsonValue

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.preprocessing.case_state import CaseState, Channel
from SlicerPrepAblation.storage.schema import Schema

Findings = dict[str, JsonValue]
Observation = dict[str, list[float]]


class Step(Schema):
    """One entry of a recipe. Its fields are its parameters.

    Attributes:
        step: The name by which a recipe lists it.
        stage: What a progress display says while it runs.
        is_costly: Whether training stores the state after it, so that later runs need not repeat it.
    """

    step: str
    stage: ClassVar[str]
    is_costly: ClassVar[bool] = False

    @abstractmethod
    def apply(self, state: CaseState) -> Findings:
        """Change `state`, and return what was found and done. A step that fails raises `InputError`."""


class LearningStep(Step):
    """A step that has to see the training patients before it can be applied to anyone."""

    @property
    @abstractmethod
    def needs_fit(self) -> bool:
        """Whether it has yet to be fitted."""

    @abstractmethod
    def observe(self, state: CaseState) -> Observation:
        """Measure what there is to learn from one case, which has been through the steps before this one."""

    @abstractmethod
    def fitted(self, observations: list[Observation]) -> Self:
        """The step with what it has learnt among its parameters."""


def tissue_values(state: CaseState, name: Channel, voxels: np.ndarray) -> np.ndarray:
    """The values of a channel's `voxels` in tissue, without NaN. A channel that is blank there is refused."""
    values = voxels[state.tissue(name) & ~np.isnan(voxels)]
    if not values.size or values.min() == values.max():
        raise InputError(f"{name.upper()} is blank inside the brain. Export the image again.")
    return values
