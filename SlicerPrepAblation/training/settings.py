"""What a training run may be told."""

import tomllib
from pathlib import Path
from typing import Literal

from pydantic import Field

from SlicerPrepAblation.data.sequences import Sequence
from SlicerPrepAblation.errors import InputError
from SlicerPrepAblation.models.card import NetworkSpec, Prediction, Provenance
from SlicerPrepAblation.preprocessing.recipe import STRIPPED, Recipe
from SlicerPrepAblation.schema import Schema, validating


class Optimisation(Schema):
    steps: int = Field(4000, ge=1)
    seed: int = Field(0, ge=0)
    batch: int = Field(5, ge=2, le=256)
    learning_rate: float = Field(3e-3, gt=0)
    weight_decay: float = Field(0.05, ge=0)
    lesion_share: float = Field(0.6, ge=0, le=1, description="Share of patches that are placed on a lesion")
    precision: Literal["float32", "bfloat16"] = "float32"


class Settings(Schema):
    about: Provenance = Provenance()
    sequences: tuple[Sequence, ...] = Field((), description="By default, every sequence that the cohort has")
    recipe: Recipe = STRIPPED
    network: NetworkSpec = NetworkSpec()
    optimisation: Optimisation = Optimisation()
    prediction: Prediction = Prediction()


def read_settings(path: Path) -> Settings:
    try:
        content = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(
            f"The settings file can't be read as UTF-8 TOML ({error}). Correct it and run again."
        ) from error
    with validating(f"The settings file {path.name}"):
        return Settings.model_validate(content)
