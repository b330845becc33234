"""The `preprocess` command."""

from argparse import ArgumentParser, Namespace
from functools import partial

from SlicerPrepAblation.cli.console import Console
from SlicerPrepAblation.cli.outcomes import counted
from SlicerPrepAblation.cli.processing import add_processing_options, process
from SlicerPrepAblation.cli.shared_options import add_input, add_labels, add_recipe, add_segments, add_sequences
from SlicerPrepAblation.core.choices import RECIPES
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.preprocessing.named_recipes import find_recipe
from SlicerPrepAblation.workflows.mask_folders import scheme_in
from SlicerPrepAblation.workflows.preprocess import preprocess


def add_arguments(parser: ArgumentParser) -> None:
    add_input(parser)
    add_recipe(parser, required=True)
    parser.add_argument(
        "--save-before", action="store_true", help="also save the scans after the spatial steps alone, to compare with"
    )
    parser.add_argument("--scans-only", action="store_true", help="leave out the cases' reference masks")
    add_sequences(parser, "write only these (default: the standard ones that a case has)")
    add_labels(parser)
    add_segments(parser)
    add_processing_options(parser)


def run(options: Namespace, console: Console) -> tuple[int, int]:
    if options.spacing_mm is not None and options.recipe.casefold() not in RECIPES:
        raise InputError("--spacing goes with a recipe's name. In a file, set it in the step 'resample'.")
    recipe = find_recipe(options.recipe, 1.0 if options.spacing_mm is None else options.spacing_mm)
    workflow = partial(
        preprocess,
        recipe=recipe,
        save_before=options.save_before,
        scans_only=options.scans_only,
        sequences=tuple(options.sequences or ()),
    )
    outcomes = process(workflow, options, console, scheme_in(options.segments) if options.segments else None)
    if not options.json and any(one.record for one in outcomes):
        console.table(
            ["case", "status", "seconds"],
            (
                [one.case, one.status, f"{sum(s.seconds for s in one.record.steps):.1f}" if one.record else ""]
                for one in outcomes
            ),
        )
        console.tell(f"The images are in {options.output}")
    return counted(outcomes)
