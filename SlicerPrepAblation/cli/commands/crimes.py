from argparse import Namespace

from SlicerPrepAblation.cli.console import Console
from SlicerPrepAblation.cli.summary import show_report
from SlicerPrepAblation.core.schema import validated
from SlicerPrepAblation.research.inverse_crimes.experiments import Plan
from SlicerPrepAblation.research.inverse_crimes.job import run_crimes


def run(options: Namespace, console: Console) -> tuple[int, int]:
    given = {name: value for name in Plan.model_fields if (value := getattr(options, name)) is not None}
    plan = validated(Plan, given, "An option")
    found = run_crimes(options.inputs, options.output, plan, device=options.device, on_progress=console.progress)
    if options.json:
        console.json(found.rows)
    for sentence in found.sentences:
        console.tell(f"Note: {sentence}")
    show_report(options.output, found.set_aside, console)
    return len(found.rows), 0
