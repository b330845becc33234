"""From scans to a mask, and on to a scored, corrected or exported one."""

import argparse
from pathlib import Path

from SlicerPrepAblation.cli.arguments.shared import (
    NewCommand,
    add_brain_mask,
    add_card,
    add_device,
    add_input,
    add_json,
    add_labels,
)
from SlicerPrepAblation.core.grades import Grade
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.models.locations import DEFAULT_MODEL


def add_commands(command: NewCommand) -> None:
    demo = command("demo", "Segment a built-in synthetic study, offline.")
    demo.add_argument(
        "--output",
        type=Path,
        default=Path("prepablation-demo"),
        metavar="DIR",
        help="gets the result (default: %(default)s)",
    )
    add_brain_mask(demo)
    _add_segmenting(demo)

    scan = command("scan", "Show the volumes that an input holds, and which would be used.")
    add_input(scan)
    scan.add_argument("--output", type=Path, metavar="TABLE.csv", help="save a cohort table to edit and pass back")
    add_json(scan)

    segment = command("segment", "Make a mask, measurements and a report for each case. Run it again to resume.")
    add_input(segment)
    segment.add_argument("--output", type=Path, required=True, metavar="DIR", help="gets a folder for each case")
    _add_segmenting(segment)

    evaluate = command("evaluate", "Score the masks in a results folder against reference masks.")
    evaluate.add_argument("results", type=Path, metavar="DIR", help="the output of 'segment'")
    evaluate.add_argument("--reference", type=Path, required=True, metavar="COHORT", help="cases with reference masks")
    evaluate.add_argument("--output", type=Path, metavar="SCORES.csv", help="save every score of every case")
    add_labels(evaluate)
    add_json(evaluate)

    correct = command("correct", "Save a corrected mask beside the automatic one, with its own volumes and report.")
    correct.add_argument(
        "result", type=Path, metavar="CASE_FOLDER", help="the case's folder in the output of 'segment'"
    )
    correct.add_argument("mask", type=Path, metavar="MASK", help="the corrected .seg.nrrd file or label map")
    correct.add_argument("--seconds", type=float, help="the time spent on it, for the record")
    extent = correct.add_mutually_exclusive_group()
    _add_series(extent)
    extent.add_argument("--mask-only", action="store_true", help="leave the report and the DICOM SEG to 'report'")
    add_labels(correct)
    _add_same_scan(correct)
    add_json(correct)

    report = command("report", "Add the report and the DICOM SEG that a result or a correction lacks.")
    report.add_argument(
        "result", type=Path, metavar="FOLDER", help="the folder of a case, or of one of its corrections"
    )
    _add_series(report)
    add_json(report)

    export = command("export", "Write a mask as a DICOM SEG.")
    export.add_argument("mask", type=Path, metavar="MASK", help="a .seg.nrrd file or a label map")
    export.add_argument(
        "--series", required=True, metavar="FOLDER[#NUMBER]", help="the DICOM study or series that it was drawn on"
    )
    export.add_argument("--output", type=Path, required=True, metavar="FILE.dcm", help="the file to create")
    add_labels(export)
    _add_same_scan(export)


def _add_same_scan(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--same-scan", action="store_true", help="vouch that a mask from elsewhere was drawn on this scan"
    )


def _add_series(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--series", default="", metavar="FOLDER[#NUMBER]", help="the DICOM source, to get a SEG too")


def _add_segmenting(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model",
        metavar="NAME_OR_PATH",
        help=f"a bundled model, a model folder, a MONAI bundle or a TorchScript file (default: {DEFAULT_MODEL})",
    )
    add_card(parser)
    parser.add_argument(
        "--sequences", nargs="+", type=Sequence, choices=list(Sequence), help="use only these (default: all there are)"
    )
    parser.add_argument(
        "--grade", type=Grade, choices=list(Grade), help="for a model that uses the grade, unless a table states it"
    )
    parser.add_argument(
        "--save-aligned", action="store_true", help="also save the aligned scans, to correct the mask on"
    )
    add_device(parser)
    add_json(parser)
