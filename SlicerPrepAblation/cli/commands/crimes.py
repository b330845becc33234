"""The `crimes` command."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from SlicerPrepAblation.cli.console import Console
from SlicerPrepAblation.cli.inputs import given
from SlicerPrepAblation.cli.shared_options import add_device, add_json
from SlicerPrepAblation.cli.summary import show_report
from SlicerPrepAblation.core.choices import ACCELERATIONS, RECONSTRUCTIONS
from SlicerPrepAblation.research.inverse_crimes.experiments import Plan
from SlicerPrepAblation.research.inverse_crimes.job import run_crimes
from SlicerPrepAblation.storage.schema import validated


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "inputs",
        type=Path,
        nargs="+",
        metavar="INPUT",
        help="k-space (.npy, fastMRI .h5), images or DICOM, or a folder",
    )
    parser.add_argument("--output", type=Path, required=True, metavar="DIR", help="gets the scores and the report")
    parser.add_argument("--methods", nargs="+", choices=RECONSTRUCTIONS, help="how to reconstruct (default: all three)")
    parser.add_argument(
        "--masks",
        choices=["paper", "2d", "columns", "both"],
        help="how k-space is sampled (default: paper, which has columns for modl only)",
    )
    parser.add_argument("--acceleration", type=int, choices=ACCELERATIONS, help="the nominal one (default: 4)")
    parser.add_argument(
        "--padding", type=float, nargs="*", metavar="FACTOR", help="beside none (default: 1.25 1.5 1.75 2)"
    )
    parser.add_argument("--quality", type=int, nargs="*", metavar="Q", help="of JPEG, beside none (default: 75 50 20)")
    parser.add_argument(
        "--slices", type=int, metavar="N", help="to score; few are repeated with new masks (default: 3)"
    )
    parser.add_argument("--steps", type=int, help="of MoDL's training for each setting (default: 300)")
    parser.add_argument("--seed", type=int, help="the random seed")
    add_device(parser)
    add_json(parser)


def run(options: Namespace, console: Console) -> tuple[int, int]:
    plan = validated(Plan, given(options, *Plan.model_fields), "An option")
    found = run_crimes(options.inputs, options.output, plan, device=options.device, on_progress=console.progress)
    if options.json:
        console.json(found.rows)
    for sentence in found.sentences:
        console.note(sentence)
    show_report(options.output, found.set_aside, console)
    return len(found.rows), 0
