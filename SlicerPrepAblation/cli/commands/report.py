"""The `report` command."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from SlicerPrepAblation.cli.console import Console
from SlicerPrepAblation.cli.shared_options import add_json, add_series
from SlicerPrepAblation.workflows.report import complete


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "result", type=Path, metavar="FOLDER", help="the folder of a case, or of one of its corrections"
    )
    add_series(parser)
    add_json(parser)


def run(options: Namespace, console: Console) -> tuple[int, int]:
    added, result, lacking = complete(options.result, options.series)
    for cause in lacking:
        console.warn(f"{result.case}: {cause}")
    if options.json:
        console.json([{"case": result.case, "folder": options.result, "added": added, "message": " ".join(lacking)}])
    console.tell(f"Added {' and '.join(added) or 'nothing'} to {options.result}")
    return (len(added), 1) if lacking else (1, 0)
