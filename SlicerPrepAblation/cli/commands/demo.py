"""The `demo` command."""

from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path

from SlicerPrepAblation.cli.commands.segment import add_model_options, segment_cases
from SlicerPrepAblation.cli.console import Console
from SlicerPrepAblation.cli.shared_options import add_brain_mask
from SlicerPrepAblation.workflows.demo import write_demo_case


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--output",
        type=Path,
        default=Path("prepablation-demo"),
        metavar="DIR",
        help="gets the result (default: %(default)s)",
    )
    add_brain_mask(parser)
    add_model_options(parser)


def run(options: Namespace, console: Console) -> tuple[int, int]:
    console.tell("Segmenting a synthetic study. It was drawn by a program and shows no patient.")
    return segment_cases([replace(write_demo_case(options.output), brain=options.brain_mask)], options, console)
