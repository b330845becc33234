"""The `scan` command."""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from pathlib import Path

from SlicerPrepAblation.cli.console import Console
from SlicerPrepAblation.cli.inputs import cases_from, check_new_table
from SlicerPrepAblation.cli.shared_options import add_input, add_json
from SlicerPrepAblation.datasets.cohort_table import write_cohort_table
from SlicerPrepAblation.workflows.scan import Found, scan


def add_arguments(parser: ArgumentParser) -> None:
    add_input(parser)
    parser.add_argument("--output", type=Path, metavar="TABLE.csv", help="save a cohort table to edit and pass back")
    add_json(parser)


def run(options: Namespace, console: Console) -> tuple[int, int]:
    check_new_table(options.output)
    cases = cases_from(options, console)
    found = scan(cases, console.progress)
    if options.json:
        console.json([asdict(volume) for volume in found])
    else:
        console.table(["case", "used as", "volume", "voxels", "voxel size, mm", "why"], map(_row, found))
    for case in cases:
        unsettled = [f"No {s.name}: {reason}" for s, reason in case.reasons.items() if s not in case.scans]
        for note in (*unsettled, *case.warnings):
            console.tell(f"{case.name}: {note}")
    if options.output:
        write_cohort_table(options.output, cases)
        console.tell(f"Saved {options.output}. Edit it as needed, and give it as the INPUT.")
    return len(cases), 0


def _row(volume: Found) -> list[object]:
    return [
        volume.case,
        volume.sequence if volume.chosen else "-",
        volume.description,
        " x ".join(map(str, volume.shape or ())),
        " x ".join(f"{mm:.3g}" for mm in volume.spacing_mm or ()),
        f"Unusable: {volume.problem}" if volume.problem else volume.reason,
    ]
