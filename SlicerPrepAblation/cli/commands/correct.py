"""The `correct` command."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from SlicerPrepAblation.cli.console import Console
from SlicerPrepAblation.cli.shared_options import add_json, add_labels, add_same_scan, add_series
from SlicerPrepAblation.cli.summary import NO_REPORT
from SlicerPrepAblation.storage import file_names
from SlicerPrepAblation.storage.schema import validating
from SlicerPrepAblation.workflows.correct import save_correction


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("result", type=Path, metavar="CASE_FOLDER", help="the case's folder in the output of 'segment'")
    parser.add_argument("mask", type=Path, metavar="MASK", help="the corrected .seg.nrrd file or label map")
    parser.add_argument("--seconds", type=float, help="the time spent on it, for the record")
    extent = parser.add_mutually_exclusive_group()
    add_series(extent)
    extent.add_argument("--mask-only", action="store_true", help="leave the report and the DICOM SEG to 'report'")
    add_labels(parser)
    add_same_scan(parser)
    add_json(parser)


def run(options: Namespace, console: Console) -> tuple[int, int]:
    with validating("An option"):
        folder, result = save_correction(
            options.result,
            options.mask,
            labels=options.labels,
            seconds=options.seconds,
            series=options.series,
            mask_only=options.mask_only,
            same_scan=options.same_scan,
        )
    for warning in result.mask_warnings:
        console.warn(f"{result.case}: {warning}")
    if file_names.REPORT not in result.files and not options.mask_only:
        console.tell(NO_REPORT)
    if options.json:
        figures = result.model_dump(mode="json", include={"case", "volumes_ml", "lower_bounds", "correction"})
        console.json([{"folder": folder, **figures}])
    console.tell(f"Saved {folder}")
    return 1, 0
