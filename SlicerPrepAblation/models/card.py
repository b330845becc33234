"""The card: all that there is to know about a model, apart from its weights."""

from typing import Literal, Self

from pydantic import Field, JsonValue, PositiveInt, model_validator

from SlicerPrepAblation.data.labels import TARGETS, Region, Target
from SlicerPrepAblation.data.sequences import Sequence
from SlicerPrepAblation.preprocessing.recipe import Recipe
from SlicerPrepAblation.schema import Schema


class Provenance(Schema):
    name: str = ""
    description: str = ""
    credit: str = ""
    terms: str = "For research use. The terms of the training data apply."


class NetworkSpec(Schema):
    name: Literal["zoomnet"] = "zoomnet"
    widths: tuple[PositiveInt, ...] = Field((16, 32, 64, 96), min_length=2, max_length=4)


class Prediction(Schema):
    mirror: bool = Field(True, description="Average with the left-right mirror image")
    min_confidence: float = Field(0.0, ge=0, le=1, description="Drop lesser parts whose mean probability is below this")


class Training(Schema):
    command: str
    optimisation: dict[str, JsonValue]
    patients: tuple[str, ...]
    versions: dict[str, str]


class Validation(Schema):
    method: str
    patients: tuple[str, ...]
    scores: dict[Region, dict[str, int | float]]


class Card(Schema):
    format_version: Literal[1] = 1
    about: Provenance
    sequences: tuple[Sequence, ...] = Field(min_length=1)
    regions: tuple[Region, ...]
    recipe: Recipe
    network: NetworkSpec
    prediction: Prediction
    training: Training
    validation: Validation | None = None

    @model_validator(mode="after")
    def _has_known_regions(self) -> Self:
        if self.regions not in TARGETS:
            raise ValueError("regions must be WT, TC, ET in that order, or lesion")
        return self

    @property
    def target(self) -> Target:
        return TARGETS[self.regions]
