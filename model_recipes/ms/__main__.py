"""Train the bundled MS model: on synthetic lesions and then on real ones, with cross-validated scores in its card."""

from argparse import ArgumentParser
from pathlib import Path

import torch

from model_recipes.ms.cross_validation import cross_validate, for_training
from model_recipes.ms.lined_cohort import synthetic_cases
from model_recipes.stages import ModelRecipe, name_patients, run_command
from SlicerPrepAblation.datasets.inputs import find_cases
from SlicerPrepAblation.models.folder import open_model
from SlicerPrepAblation.models.weights import load_networks, write_model
from SlicerPrepAblation.storage.atomic import check_unused, new_folder
from SlicerPrepAblation.training.new_card import provenance

# So many synthetic cases stay among the real ones, so that the model remembers them.
SYNTHETIC_CASES = 5


def make(recipe: ModelRecipe, cohorts: list[Path], gliomas: Path, shapes: Path, work: Path, output: Path) -> None:
    """Make whatever `work` still lacks of the synthetic cohorts, the stages and the folds, and write the model."""
    check_unused(output)
    cases = [case for cohort in cohorts for case in find_cases(cohort)]
    synthetic = synthetic_cases(find_cases(gliomas), shapes, work, recipe.console.warn)
    start = recipe.trained("synthetic", synthetic, work / "synthetic")
    validation = cross_validate(recipe, start, cases, synthetic[:SYNTHETIC_CASES], work)
    model = open_model(recipe.trained("real", for_training(cases + synthetic[:SYNTHETIC_CASES]), work / "all", start))
    about = provenance(recipe.settings("real").about, open_model(start))
    card = model.card.model_copy(update={"about": about, "validation": validation})
    if not (scored := work / "scored").exists():
        with new_folder(scored) as temporary:
            write_model(card, load_networks(model, torch.device("cpu")), temporary)
    recipe.add_clicks(for_training(cases + synthetic[:SYNTHETIC_CASES]), scored, output)
    inherited, own = open_model("glioma").card.training, [case.patient for case in cases]
    name_patients(output, [*(inherited.patients if inherited else ()), *own], own)


if __name__ == "__main__":
    parser = ArgumentParser(prog="python -m model_recipes.ms", description=__doc__)
    parser.add_argument("cohorts", type=Path, nargs="+", help="tables of MS cases with lesion masks")
    parser.add_argument("--gliomas", type=Path, required=True, help="the glioma model's cohort, to paint lesions on")
    parser.add_argument("--shapes", type=Path, required=True, help="a folder of other patients' lesion masks")
    run_command("ms", parser, make)
