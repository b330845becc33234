"""Recipes by name, which are the eight arms of Kondrateva et al. (arXiv 2204.05278), and from files."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, ValidationInfo

from SlicerPrepAblation.core.choices import RECIPES
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.preprocessing.recipe import Recipe, Steps, atlas_files
from SlicerPrepAblation.preprocessing.steps.resample import BRATS_SIZE, MAX_SIDE, Resample
from SlicerPrepAblation.storage.schema import Schema, folder_of, read_settings, validated


class RecipeFile(Schema):
    """The content of a TOML or JSON file that holds a recipe."""

    format_version: Literal[1] = 1
    recipe: Recipe


def find_recipe(name_or_path: str, spacing_mm: float = 1.0, folder: Path = Path()) -> Steps:
    """The named recipe at a voxel size, or the recipe in a TOML or JSON file, whose path is relative to `folder`."""
    if (name := name_or_path.casefold()) in RECIPES:
        return _named(name, spacing_mm)
    if not (folder / name_or_path).is_file():
        raise InputError(f"'{name_or_path}' is not a recipe. Give a file, or one of {', '.join(RECIPES)}.")
    return read_settings(RecipeFile, folder / name_or_path).recipe


def _named(name: str, spacing_mm: float) -> Steps:
    spacing_mm = validated(Resample, {"spacing_mm": spacing_mm}, "The voxel size").spacing_mm
    size = [min(round(side / spacing_mm), MAX_SIDE) for side in BRATS_SIZE]
    scaled: dict[str, dict] = {"resample": {"spacing_mm": spacing_mm}, "resize": {"size": size}}
    steps = [{"step": step} | scaled.get(step, {}) for step in ("align", *RECIPES[name], "zscore")]
    return RecipeFile.model_validate({"recipe": steps}).recipe


def _by_name(value: object, info: ValidationInfo) -> object:
    spacing_mm = (info.data or {}).get("spacing_mm", 1.0)
    return find_recipe(value, spacing_mm, folder_of(info)) if isinstance(value, str) else value


# A field that takes steps, a name or a file. A name is at the voxel size of an earlier field `spacing_mm`, if any.
NamedRecipe = Annotated[Recipe, BeforeValidator(_by_name)]


def atlas_copies(recipe: Steps) -> dict[str, bytes]:
    """The content of each atlas file that a recipe uses, by file name, to be saved beside the stored recipe."""
    return {file.name: file.read_bytes() for file in atlas_files(recipe)}
