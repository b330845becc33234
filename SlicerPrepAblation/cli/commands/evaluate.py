"""The `evaluate` command."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from SlicerPrepAblation.cli.console import Console
from SlicerPrepAblation.cli.inputs import check_new_table, pool_from
from SlicerPrepAblation.cli.shared_options import add_json, add_labels, add_pool, add_segments
from SlicerPrepAblation.cli.summary import show_summary
from SlicerPrepAblation.core.label_schemes import needed_for
from SlicerPrepAblation.core.labels import NOT_ASSESSABLE
from SlicerPrepAblation.evaluation.statistics.score_table import TRAINED_ON
from SlicerPrepAblation.io.tables import write_table
from SlicerPrepAblation.workflows.evaluate import COLUMNS, evaluate
from SlicerPrepAblation.workflows.mask_folders import find_references, scheme_in


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("results", type=Path, metavar="DIR", help="the output of 'segment', or a folder of CASE.nii.gz")
    parser.add_argument(
        "--reference",
        type=Path,
        required=True,
        metavar="COHORT",
        help="cases with reference masks, or a folder of CASE.nii.gz",
    )
    parser.add_argument("--output", type=Path, metavar="SCORES.csv", help="save every score of every case")
    add_labels(parser)
    parser.add_argument(
        "--predicted-labels",
        default="",
        metavar="CONVENTION",
        help="what the values of masks from another program mean (default: as in its dataset.json, or the references)",
    )
    add_segments(parser)
    add_pool(parser)
    add_json(parser)


def run(options: Namespace, console: Console) -> tuple[int, int]:
    check_new_table(options.output)
    scheme = scheme_in(options.segments) if options.segments else None
    cases = find_references(options.results, options.reference, options.labels, scheme, console.progress)
    with pool_from(options) as pool:
        evaluation = evaluate(options.results, cases, console.progress, pool, options.predicted_labels)
    for case, cause in evaluation.failures.items():
        console.error(f"{case}: {cause}")
    for case in evaluation.edited:
        console.warn(f"{case}: its mask has been edited, so its scores are not the model's.")
    for warning in evaluation.warnings:
        console.warn(warning)
    for region, count in evaluation.not_assessable.items():
        lacking = f" without a {needs}" if (needs := needed_for(region)) else ""
        console.tell(f"{region.name} is {NOT_ASSESSABLE} in the {count}{lacking}, and is not scored there.")
    if options.json:
        console.json(evaluation.rows())
    elif evaluation.scores:
        titles = ["case", "region", "Dice", "HD95, mm", "predicted, mL", "reference, mL", "outcome"]
        console.table(titles, map(_cells, evaluation.rows()))
        if summary := evaluation.summary():
            show_summary(summary, console)
    if evaluation.scores and evaluation.failures:
        console.tell(f"{len(evaluation.failures)} of {len(cases)} cases could not be scored, and are in no mean.")
    if evaluation.scores and options.output:
        write_table(options.output, COLUMNS, evaluation.rows())
    return len(evaluation.scores), len(evaluation.failures)


def _cells(row: dict) -> list[str]:
    sizes = (f"{row[name]:.1f}" for name in ("hd95_mm", "predicted_ml", "reference_ml"))
    return [row["case"], row["region"], f"{row['dice']:.3f}", *sizes, row["outcome"] + ", trained on" * row[TRAINED_ON]]
