from argparse import Namespace

from SlicerPrepAblation.cli.console import Console
from SlicerPrepAblation.cli.options import check_new_table
from SlicerPrepAblation.cli.summary import show_summary
from SlicerPrepAblation.core.label_schemes import ET, TC
from SlicerPrepAblation.core.labels import NOT_ASSESSABLE
from SlicerPrepAblation.datasets.inputs import find_cases
from SlicerPrepAblation.io.tables import write_table
from SlicerPrepAblation.workflows.evaluate import COLUMNS, evaluate


def run(options: Namespace, console: Console) -> tuple[int, int]:
    check_new_table(options.output)
    cases = find_cases(options.reference, options.labels, console.progress)
    evaluation = evaluate(options.results, cases, console.progress)
    for case, cause in evaluation.failures.items():
        console.tell(f"Error: {case}: {cause}")
    for case in evaluation.edited:
        console.tell(f"Warning: {case}: its mask has been edited, so its scores are not the model's.")
    for warning in evaluation.warnings:
        console.warn(warning)
    if unseen := sum(TC in scores and ET not in scores for scores in evaluation.scores.values()):
        console.tell(f"Enhancing tumour is {NOT_ASSESSABLE} in the {unseen} without a T1CE, and is not scored there.")
    if options.json:
        console.json(evaluation.rows())
    elif evaluation.scores:
        console.table(
            ["case", "region", "Dice", "HD95, mm", "predicted, mL", "reference, mL", "outcome"],
            (
                [
                    case,
                    region,
                    f"{s.dice:.3f}",
                    *(f"{x:.1f}" for x in (s.hd95_mm, s.predicted_ml, s.reference_ml)),
                    s.outcome + ", trained on" * (case in evaluation.trained_on),
                ]
                for case, regions in evaluation.scores.items()
                for region, s in regions.items()
            ),
        )
        if summary := evaluation.summary():
            show_summary(summary, console)
    if evaluation.scores and evaluation.failures:
        console.tell(f"{len(evaluation.failures)} of {len(cases)} cases could not be scored, and are in no mean.")
    if evaluation.scores and options.output:
        write_table(options.output, COLUMNS, evaluation.rows())
    return len(evaluation.scores), len(evaluation.failures)
