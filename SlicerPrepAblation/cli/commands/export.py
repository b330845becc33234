"""The `export` command."""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from pathlib import Path

from SlicerPrepAblation.cli.console import Console
from SlicerPrepAblation.cli.outcomes import counted, show_outcome
from SlicerPrepAblation.cli.shared_options import add_json, add_labels, add_same_scan
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.datasets.references import mask_file

_FOR_RESULTS, _FOR_FILES = ("patient", "reader", "comment", "automatic", "versioned"), ("labels", "same_scan")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "source",
        type=Path,
        metavar="RESULT",
        help="the folder of a case, of a correction or of many cases; or a mask file, to get a DICOM SEG alone",
    )
    parser.add_argument(
        "--output",
        type=Path,
        required=True,
        metavar="DIR",
        help="gets a folder for each case; for a mask file, FILE.dcm",
    )
    parser.add_argument(
        "--series",
        default="",
        metavar="FOLDER[#NUMBER]",
        help="the DICOM that was segmented. With it, the DICOM objects are written and the report names the patient",
    )
    add_json(parser)
    results = parser.add_argument_group("for a result")
    results.add_argument("--patient", default="", metavar="NAME", help="for the report, if there is no --series")
    results.add_argument("--reader", default="", metavar="NAME", help="who read the study, for the report")
    results.add_argument("--comment", default="", metavar="TEXT", help="the reader's comment, for the report")
    results.add_argument("--automatic", action="store_true", help="take the automatic mask, not the latest correction")
    results.add_argument("--versioned", action="store_true", help="name each folder like <case>-correction-001")
    add_labels(parser)
    add_same_scan(parser)


def run(options: Namespace, console: Console) -> tuple[int, int]:
    if not mask_file(options.source).exists():
        raise InputError(f"There is no file or folder {options.source}. Check the path.")
    is_result = options.source.is_dir()
    for name in _FOR_FILES if is_result else _FOR_RESULTS:
        if getattr(options, name):
            meant = "a mask file" if is_result else "a result's folder"
            raise InputError(f"--{name.replace('_', '-')} applies only to {meant}. Leave it out.")
    return _results(options, console) if is_result else _mask_file(options, console)


def _results(options: Namespace, console: Console) -> tuple[int, int]:
    from SlicerPrepAblation.workflows.export.results import export_results  # noqa: PLC0415 (slow to import)

    chosen = {name: getattr(options, name) for name in ("series", *_FOR_RESULTS)}
    outcomes = export_results(options.source, options.output, on_progress=console.progress, **chosen)
    for one in outcomes:
        show_outcome(console, one)
        if one.folder:
            mask = f"correction {one.correction}" if one.correction else "the automatic mask"
            console.tell(f"{one.case}: {mask} {'was already' if one.status == 'kept' else 'is'} in {one.folder}")
    if not options.series and counted(outcomes)[0]:
        console.tell("To get the DICOM objects too, give the DICOM that was segmented as --series.")
    if options.json:
        console.json(list(map(asdict, outcomes)))
    return counted(outcomes)


def _mask_file(options: Namespace, console: Console) -> tuple[int, int]:
    from SlicerPrepAblation.workflows.export.mask_file import export_seg  # noqa: PLC0415 (slow to import)

    if not options.series:
        raise InputError("A mask file is exported as a DICOM SEG. Give the DICOM that it was drawn on as --series.")
    series, warnings = export_seg(
        options.source, options.series, options.output, options.labels, same_scan=options.same_scan
    )
    for warning in warnings:
        console.warn(warning)
    if options.json:
        output, message = options.output, " ".join(warnings)
        console.json([{"status": "done", "message": message, "folder": output.parent, "files": [output.name]}])
    console.tell(f"Saved {options.output}, which refers to {series.description}.")
    return 1, 0
