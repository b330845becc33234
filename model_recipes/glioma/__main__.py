"""Train the bundled glioma model, in the five stages of `settings.toml`."""

from argparse import ArgumentParser
from pathlib import Path

from model_recipes.stages import ModelRecipe, run_command
from SlicerPrepAblation.datasets.inputs import find_cases


def make(recipe: ModelRecipe, first_cohort: Path, last_cohort: Path, work: Path, output: Path) -> None:
    """Train all but the last stage on `first_cohort`, each from the one before, and the last on `last_cohort`.

    The click network learns from `last_cohort` too.
    """
    (*earlier, last), model = recipe.stages, None
    first_cases, last_cases = find_cases(first_cohort), find_cases(last_cohort)
    for stage in earlier:
        model = recipe.trained(stage, first_cases, work / stage, model)
    recipe.add_clicks(last_cases, recipe.trained(last, last_cases, work / last, model), output)


if __name__ == "__main__":
    parser = ArgumentParser(prog="python -m model_recipes.glioma", description=__doc__)
    parser.add_argument("first_cohort", type=Path, help="a table of prepared cases with full masks, and their split")
    parser.add_argument("last_cohort", type=Path, help="those, and cases with only the whole tumour outlined")
    run_command("glioma", parser, make)
