"""Options that several commands have."""

import argparse
from collections.abc import Callable
from pathlib import Path

from SlicerPrepAblation.core.choices import DEFAULT_RECIPE, RECIPES
from SlicerPrepAblation.core.sequences import Sequence

# Makes a command's parser from its name and its purpose.
NewCommand = Callable[[str, str], argparse.ArgumentParser]

_INPUT = (
    "a case folder, a folder of cases (BraTS, Decathlon, nnU-Net or BIDS), a DICOM folder, "
    "or a cohort table (CSV or XLSX)"
)


def add_input(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", type=Path, nargs="?", metavar="INPUT", help=_INPUT)
    parser.add_argument("--only", action="append", metavar="CASE", help="take only this case; may be repeated")
    one = parser.add_argument_group(
        "one case",
        "Name its images instead of an INPUT, or overrule what was found in an INPUT with one case. "
        "FILE may also be FILE#VOLUME, DICOM_FOLDER#SERIES, or the number of a series in INPUT.",
    )
    for sequence in Sequence:
        one.add_argument(f"--{sequence}", metavar="FILE", help=f"the {sequence.name} image")
    one.add_argument("--case", default="", metavar="NAME", help="the name for the case and its result folder")
    add_brain_mask(one)


def add_brain_mask(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--brain-mask", type=Path, metavar="FILE", help="use this brain mask instead of finding one")


def add_labels(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--labels",
        default="",
        metavar="CONVENTION",
        help="what the masks' values mean, unless a table says: brats2021, brats2023, brats2024, decathlon, binary, "
        "or a map such as '1=necrosis 2=oedema 4=enhancing'",
    )


def add_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--device", choices=["auto", "cpu", "cuda"], default="auto", help="default: a GPU if there is one"
    )


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print only a JSON list on standard output")


def add_card(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--card", type=Path, metavar="FILE", help="the card of a TorchScript model, if it is not the .json beside it"
    )


def add_recipe(parser: argparse.ArgumentParser, *, required: bool) -> None:
    default = "" if required else f" (default: {DEFAULT_RECIPE})"
    parser.add_argument("--recipe", required=required, help=f"a file, or one of {', '.join(RECIPES)}{default}")
    parser.add_argument(
        "--spacing", dest="spacing_mm", type=float, metavar="MM", help="the voxel size of a named recipe (default: 1)"
    )
