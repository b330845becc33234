"""The commands and their options. Nothing heavy is imported here, so that `--help` answers at once."""

import argparse
from pathlib import Path

from SlicerPrepAblation import __version__
from SlicerPrepAblation.data.sequences import Sequence
from SlicerPrepAblation.models.locations import DEFAULT_MODEL

_INPUT = (
    "a case folder, a folder of cases (BraTS, Decathlon, nnU-Net or BIDS), a DICOM folder, "
    "or a cohort table (CSV or XLSX)"
)
_EXIT_STATUS = "Exit status: 0 when all is done, 1 when some cases failed and the rest are done, 2 when nothing was."


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="prepablation",
        description="Brain-MRI segmentation. A research tool, not a medical device.",
        epilog=_EXIT_STATUS,
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=purpose, description=purpose, epilog=_EXIT_STATUS)

    demo = command("demo", "Segment a built-in synthetic study, offline.")
    demo.add_argument(
        "--output", type=Path, default=Path("prepablation-demo"), metavar="DIR", help="default: %(default)s"
    )
    _add_brain_mask(demo)
    _add_segmenting(demo)

    scan = command("scan", "Show the volumes that an input holds, and which would be used.")
    _add_input(scan)
    scan.add_argument("--output", type=Path, metavar="TABLE.csv", help="save a cohort table to edit and pass back")
    _add_json(scan)

    segment = command("segment", "Make a mask, measurements and a report for each case. Run it again to resume.")
    _add_input(segment)
    segment.add_argument("--output", type=Path, required=True, metavar="DIR", help="gets a folder for each case")
    _add_segmenting(segment)

    evaluate = command("evaluate", "Score the masks in a results folder against reference masks.")
    evaluate.add_argument("results", type=Path, metavar="DIR", help="the output of 'segment'")
    evaluate.add_argument("--reference", type=Path, required=True, metavar="COHORT", help="cases with reference masks")
    evaluate.add_argument("--output", type=Path, metavar="SCORES.csv", help="save every score of every case")
    _add_labels(evaluate)
    _add_json(evaluate)

    correct = command("correct", "Save a corrected mask beside the automatic one, with its own volumes and report.")
    correct.add_argument(
        "result", type=Path, metavar="CASE_FOLDER", help="the case's folder in the output of 'segment'"
    )
    correct.add_argument("mask", type=Path, metavar="MASK", help="the corrected .seg.nrrd file or label map")
    correct.add_argument("--seconds", type=float, help="the time spent on it, for the record")
    correct.add_argument("--series", default="", metavar="FOLDER[#NUMBER]", help="the DICOM source, to get a SEG too")
    _add_labels(correct)
    _add_json(correct)

    export = command("export", "Write a mask as a DICOM SEG.")
    export.add_argument("mask", type=Path, metavar="MASK", help="a .seg.nrrd file or a label map")
    export.add_argument(
        "--series", required=True, metavar="FOLDER[#NUMBER]", help="the DICOM study or series that it was drawn on"
    )
    export.add_argument("--output", type=Path, required=True, metavar="FILE.dcm", help="the file to create")
    _add_labels(export)

    train = command("train", "Train a model on a labelled cohort. Run it again to resume.")
    train.add_argument("cohort", type=Path, metavar="COHORT", help="cases with reference masks")
    train.add_argument("--output", type=Path, required=True, metavar="MODEL", help="the model folder to create")
    train.add_argument("--settings", type=Path, metavar="FILE.toml", help="the recipe, network and optimisation")
    train.add_argument("--network", choices=["zoomnet"], help="the architecture")
    train.add_argument("--steps", type=int, help="optimisation steps, instead of the settings'")
    train.add_argument("--seed", type=int, help="the random seed, instead of the settings'")
    _add_labels(train)
    _add_device(train)
    return parser


def _add_input(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", type=Path, nargs="?", metavar="INPUT", help=_INPUT)
    one = parser.add_argument_group(
        "one case",
        "Name its images instead of an INPUT, or overrule what was found in an INPUT with one case. "
        "FILE may also be FILE#VOLUME, DICOM_FOLDER#SERIES, or the number of a series in INPUT.",
    )
    for sequence in Sequence:
        one.add_argument(f"--{sequence}", metavar="FILE", help=f"the {sequence.name} image")
    one.add_argument("--case", default="", metavar="NAME", help="the name for the case and its result folder")
    _add_brain_mask(one)


def _add_brain_mask(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--brain-mask", type=Path, metavar="FILE", help="use this brain mask instead of finding one")


def _add_segmenting(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model",
        metavar="NAME_OR_PATH",
        help=f"a bundled model or a folder (default: {DEFAULT_MODEL})",
    )
    parser.add_argument(
        "--save-aligned", action="store_true", help="also save the aligned scans, to correct the mask on"
    )
    _add_device(parser)
    _add_json(parser)


def _add_labels(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--labels",
        default="",
        metavar="CONVENTION",
        help="what the masks' values mean, unless a table says: brats2021, brats2023, brats2024, decathlon, binary, "
        "or a map such as '1=necrosis 2=oedema 4=enhancing'",
    )


def _add_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--device", choices=["auto", "cpu", "cuda"], default="auto", help="default: a GPU if there is one"
    )


def _add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print only a JSON list on standard output")
