"""Preprocessing and fusion on their own."""

import argparse
from pathlib import Path

from SlicerPrepAblation.cli.arguments.shared import NewCommand, add_input, add_json, add_labels, add_recipe
from SlicerPrepAblation.core.choices import FUSION_METHODS
from SlicerPrepAblation.core.sequences import Sequence


def add_commands(command: NewCommand) -> None:
    preprocess = command("preprocess", "Take each case through a recipe, and save its images and transforms.")
    add_input(preprocess)
    add_recipe(preprocess, required=True)
    preprocess.add_argument(
        "--save-before", action="store_true", help="also save the scans after the spatial steps alone, to compare with"
    )
    add_labels(preprocess)
    _add_shared(preprocess)

    fuse = command("fuse", "Combine each case's sequences into one map, by their first singular vector.")
    add_input(fuse)
    fuse.add_argument(
        "--sequences", nargs="+", type=Sequence, choices=list(Sequence), help="two or more (default: flair t1ce)"
    )
    methods = "; ".join(f"{name}: {meaning}" for name, meaning in FUSION_METHODS.items())
    fuse.add_argument("--method", choices=FUSION_METHODS, help=f"{methods} (default: uncentred)")
    fuse.add_argument("--save-aligned", action="store_true", help="also save the aligned scans")
    _add_shared(fuse)


def _add_shared(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--demo", action="store_true", help="take the built-in synthetic study instead of an input")
    parser.add_argument("--output", type=Path, required=True, metavar="DIR", help="gets a folder for each case")
    parser.add_argument(
        "--fit-on", type=Path, metavar="COHORT", help="the patients that steps learn from (default: the input's)"
    )
    add_json(parser)
