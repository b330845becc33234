"""The options that several commands share. `inputs.py` turns them into what workflows take."""

from argparse import ArgumentParser, ArgumentTypeError, _ActionsContainer, _SubParsersAction
from pathlib import Path

from SlicerPrepAblation.core.choices import DEFAULT_RECIPE, RECIPES, WAIT_FOR_WORKERS_SECONDS
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.sequences import Sequence, any_sequence_called

_INPUT = (
    "a case folder, a folder of cases (BraTS, Decathlon, nnU-Net or BIDS), a DICOM folder, "
    "or a cohort table (CSV or XLSX)"
)


def add_input(parser: ArgumentParser) -> None:
    """Add the ways to name a cohort or one case. `options.cases_from` finds those cases."""
    parser.add_argument("input", type=Path, nargs="?", metavar="INPUT", help=_INPUT)
    parser.add_argument("--only", action="append", metavar="CASE", help="take only this case; may be repeated")
    one = parser.add_argument_group(
        "one case",
        "Name its images instead of an INPUT, or overrule what was found in an INPUT with one case. "
        "FILE may also be FILE#VOLUME, DICOM_FOLDER#SERIES, or the number of a series in INPUT.",
    )
    for sequence in Sequence:
        one.add_argument(f"--{sequence}", metavar="FILE", help=f"the {sequence.name} image")
    one.add_argument(
        "--image",
        type=_named_image,
        action="append",
        metavar="NAME=FILE",
        help="the image of another sequence, such as adc=FILE; may be repeated",
    )
    one.add_argument("--case", default="", metavar="NAME", help="the name for the case and its result folder")
    add_brain_mask(one)


def add_action(actions: _SubParsersAction, name: str, purpose: str) -> ArgumentParser:
    """Add an action of a command, such as the `list` of `models list`, and return its parser."""
    return actions.add_parser(name, help=purpose, description=purpose)


def add_demo(parser: ArgumentParser) -> None:
    parser.add_argument("--demo", action="store_true", help="take the built-in synthetic study instead of an input")


def add_sequences(parser: _ActionsContainer, meaning: str) -> None:
    names = f"{', '.join(Sequence)}, or another that the input has, such as adc"
    parser.add_argument("--sequences", nargs="+", type=_sequence, metavar="NAME", help=f"{meaning}: {names}")


def _sequence(name: str) -> Sequence:
    try:
        return any_sequence_called(name)
    except InputError as error:
        raise ArgumentTypeError(str(error)) from error


def _named_image(text: str) -> tuple[Sequence, str]:
    name, _, address = text.partition("=")
    if not address:
        raise ArgumentTypeError("give a sequence's name and its image, as in adc=FILE")
    return _sequence(name), address


def add_brain_mask(parser: _ActionsContainer) -> None:
    parser.add_argument("--brain-mask", type=Path, metavar="FILE", help="use this brain mask instead of finding one")


def add_labels(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--labels",
        default="",
        metavar="CONVENTION",
        help="what the masks' values mean, unless a table says: brats2021, brats2023, brats2024, decathlon, binary, "
        "or a map such as '1=necrosis 2=oedema 4=enhancing'",
    )


def add_segments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--segments",
        metavar="SOURCE",
        help="if the masks show structures of your own: a file with [segments], a model, or an nnU-Net's dataset.json",
    )


def add_device(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--device", choices=["auto", "cpu", "cuda"], default="auto", help="default: a GPU if there is one"
    )


def add_pool(parser: ArgumentParser, default: str = "work in this one") -> None:
    """Add the options that say where the work runs. `inputs.pool_from` opens that pool."""
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--workers", type=_worker_count, metavar="N", help=f"local processes (default: {default})")
    where.add_argument(
        "--cluster", "--scheduler", default="", metavar="ADDRESS", help="run on the Dask cluster with this scheduler"
    )
    parser.add_argument(
        "--wait",
        type=float,
        default=WAIT_FOR_WORKERS_SECONDS,
        metavar="SECONDS",
        help="how long the cluster may be without a worker (default: %(default)s)",
    )


def _worker_count(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= 256:
        raise ArgumentTypeError("give a number from 1 to 256")
    return int(text)


def add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print only a JSON list on standard output")


def add_card(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--card", type=Path, metavar="FILE", help="the card of a TorchScript model, if it is not the .json beside it"
    )


def add_recipe(parser: ArgumentParser, *, required: bool) -> None:
    default = "" if required else f" (default: {DEFAULT_RECIPE})"
    parser.add_argument("--recipe", required=required, help=f"a file, or one of {', '.join(RECIPES)}{default}")
    parser.add_argument(
        "--spacing", dest="spacing_mm", type=float, metavar="MM", help="the voxel size of a named recipe (default: 1)"
    )


def add_same_scan(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--same-scan", action="store_true", help="vouch that a mask from elsewhere was drawn on this scan"
    )


def add_series(parser: _ActionsContainer) -> None:
    parser.add_argument("--series", default="", metavar="FOLDER[#NUMBER]", help="the DICOM source, to get a SEG too")
