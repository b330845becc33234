"""The `correct` command."""

from argparse import SUPPRESS, ArgumentParser, Namespace
from pathlib import Path

from SlicerPrepAblation.cli.console import Console
from SlicerPrepAblation.cli.shared_options import add_json, add_labels, add_same_scan, add_series
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.storage.schema import validating
from SlicerPrepAblation.workflows.clicks import answer
from SlicerPrepAblation.workflows.correct import save_correction


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("result", type=Path, metavar="CASE_FOLDER", help="the case's folder in the output of 'segment'")
    parser.add_argument("mask", type=Path, nargs="?", metavar="MASK", help="the corrected .seg.nrrd file or label map")
    clicks = parser.add_mutually_exclusive_group()
    clicks.add_argument(
        "--clicks",
        type=Path,
        metavar="TABLE",
        help="redo MASK, or else the automatic mask, around each click: r, a, s (RAS, mm) and the segment there",
    )
    clicks.add_argument("--record-clicks", type=Path, metavar="TABLE", help="record the clicks that MASK was made with")
    # Slicer's way to have a click answered. Nothing is saved.
    clicks.add_argument("--exchange", type=Path, help=SUPPRESS)
    parser.add_argument("--model", default="", help="whose click network to use (default: the result's model)")
    parser.add_argument("--seconds", type=float, help="the time spent on it, for the record")
    extent = parser.add_mutually_exclusive_group()
    add_series(extent)
    extent.add_argument("--mask-only", action="store_true", help="leave the report and the DICOM SEG to 'report'")
    add_labels(parser)
    add_same_scan(parser)
    add_json(parser)


def run(options: Namespace, console: Console) -> tuple[int, int]:
    if options.exchange:
        answer(options.result, options.exchange, options.model)
        return 1, 0
    if options.record_clicks and not options.mask:
        raise InputError("--record-clicks goes with a corrected MASK. To apply the clicks, give --clicks.")
    if options.model and not options.clicks:
        raise InputError("--model goes with --clicks. Leave it out.")
    with validating("An option"):
        folder, result = save_correction(
            options.result,
            options.mask,
            click_table=options.clicks or options.record_clicks,
            model=options.model,
            are_clicks_in_mask=bool(options.record_clicks),
            labels=options.labels,
            seconds=options.seconds,
            series=options.series,
            mask_only=options.mask_only,
            same_scan=options.same_scan,
        )
    for warning in result.mask_warnings:
        console.warn(f"{result.case}: {warning}")
    if options.json:
        figures = result.model_dump(mode="json", include={"case", "volumes_ml", "lower_bounds", "correction"})
        console.json([{"folder": folder, **figures}])
    console.tell(f"Saved {folder}")
    return 1, 0
