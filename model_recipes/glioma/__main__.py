"""Train the bundled glioma model, in the seven stages of `settings.toml`."""

from argparse import ArgumentParser
from pathlib import Path

from model_recipes.glioma.varied_cohort import WEIGHTS, cases_by_kind, weighted
from model_recipes.stages import ModelRecipe, name_patients, run_command
from SlicerPrepAblation.datasets.inputs import find_cases
from SlicerPrepAblation.storage.atomic import check_unused
from SlicerPrepAblation.training.splits import split_cases


def make(
    recipe: ModelRecipe, first_cohort: Path, last_cohort: Path, slices: Path, shapes: Path, work: Path, output: Path
) -> None:
    """Make whatever `work` still lacks of the derived cohorts and the stages, and write the model with its clicks."""
    check_unused(output)
    first, last, model = find_cases(first_cohort), find_cases(last_cohort), None
    kinds = cases_by_kind(first, last, slices, shapes, work, recipe.console.warn)
    cohorts = {"heads": last} | {stage: weighted(kinds, stage) for stage in WEIGHTS}
    for stage in recipe.stages:
        model = recipe.trained(stage, cohorts.get(stage, first), work / stage, model)
    assert model
    recipe.add_clicks(last, model, output)
    training, validation = split_cases([*first, *(case for cases in kinds.values() for case in cases)])
    name_patients(output, (case.patient for case in training), (case.patient for case in validation))


if __name__ == "__main__":
    parser = ArgumentParser(prog="python -m model_recipes.glioma", description=__doc__)
    parser.add_argument("first_cohort", type=Path, help="a table of prepared cases with full masks, and their split")
    parser.add_argument("last_cohort", type=Path, help="those, and cases with only the whole tumour outlined")
    parser.add_argument("--slices", type=Path, required=True, help="a folder of <case>/<case>_<sequence or seg>.png")
    parser.add_argument("--shapes", type=Path, required=True, help="a folder of MS lesion masks in MNI space")
    run_command("glioma", parser, make)
