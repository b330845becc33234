"""The `export` command."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from SlicerPrepAblation.cli.console import Console
from SlicerPrepAblation.cli.shared_options import add_labels, add_same_scan
from SlicerPrepAblation.workflows.export import export_seg


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("mask", type=Path, metavar="MASK", help="a .seg.nrrd file or a label map")
    parser.add_argument(
        "--series", required=True, metavar="FOLDER[#NUMBER]", help="the DICOM study or series that it was drawn on"
    )
    parser.add_argument("--output", type=Path, required=True, metavar="FILE.dcm", help="the file to create")
    add_labels(parser)
    add_same_scan(parser)


def run(options: Namespace, console: Console) -> tuple[int, int]:
    series, warnings = export_seg(
        options.mask, options.series, options.output, options.labels, same_scan=options.same_scan
    )
    for warning in warnings:
        console.warn(warning)
    console.tell(f"Saved {options.output}, which refers to {series.description}.")
    return 1, 0
