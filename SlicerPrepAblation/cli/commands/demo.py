from argparse import Namespace
from dataclasses import replace

from SlicerPrepAblation.cli.commands.segment import segment_cases
from SlicerPrepAblation.cli.console import Console
from SlicerPrepAblation.workflows.demo import write_demo_case


def run(options: Namespace, console: Console) -> tuple[int, int]:
    console.tell("Segmenting a synthetic study. It was drawn by a program and shows no patient.")
    return segment_cases([replace(write_demo_case(options.output), brain=options.brain_mask)], options, console)
