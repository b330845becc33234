from argparse import Namespace

from SlicerPrepAblation.cli.commands.segment import show_outcomes
from SlicerPrepAblation.cli.console import Console
from SlicerPrepAblation.errors import InputError
from SlicerPrepAblation.jobs.demo import write_demo_case
from SlicerPrepAblation.jobs.segment import segment


def run(options: Namespace, console: Console) -> tuple[int, int]:
    console.tell("Segmenting a synthetic study. It was drawn by a program and shows no patient.")
    (outcome,) = segment([write_demo_case(options.output)], options.output, on_progress=console.progress)
    if outcome.status == "failed":
        raise InputError(f"{outcome.case}: {outcome.message}")
    show_outcomes([outcome], options.output, console)
    return 1, 0
