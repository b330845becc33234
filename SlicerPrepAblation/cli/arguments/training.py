"""Making models, and looking after them."""

import argparse
from pathlib import Path

from SlicerPrepAblation.cli.arguments.shared import NewCommand, add_card, add_device, add_json, add_labels, add_recipe
from SlicerPrepAblation.core.choices import FUSION_METHODS, NETWORKS, PRESETS
from SlicerPrepAblation.core.grades import Grade
from SlicerPrepAblation.core.sequences import Sequence

_MODEL = "a bundled model, a model folder, a MONAI bundle's folder or a TorchScript file"


def add_commands(command: NewCommand) -> None:
    _add_train(command("train", "Train a model on a labelled cohort. Run it again to resume."))
    _add_models(command("models", "List, describe, import and export models."))


def _add_train(train: argparse.ArgumentParser) -> None:
    train.add_argument("cohort", type=Path, metavar="COHORT", help="cases with reference masks")
    train.add_argument("--output", type=Path, required=True, metavar="MODEL", help="the model folder to create")
    train.add_argument("--settings", type=Path, metavar="FILE.toml", help="any setting; the options below overrule it")
    train.add_argument("--from", dest="start", metavar="MODEL", help="fine-tune this model")
    train.add_argument("--layers", choices=["all", "last"], help="what fine-tuning may change (default: all)")
    train.add_argument("--network", choices=NETWORKS, help="the architecture (default: zoomnet)")
    train.add_argument(
        "--size", choices=["small", "paper"], help="the network's size (default: small, which trains on a CPU)"
    )
    train.add_argument(
        "--sequences",
        nargs="+",
        type=Sequence,
        choices=list(Sequence),
        help="the network's inputs (default: all there are)",
    )
    add_recipe(train, required=False)
    train.add_argument("--fusion", choices=FUSION_METHODS, help="add a channel that fuses FLAIR and T1CE")
    train.add_argument(
        "--grade", choices=["input", "separate"], help="give the network the grade, or train one for each grade"
    )
    train.add_argument("--preset", choices=PRESETS, help="a paper's loss, optimiser, schedule and augmentation")
    budget = train.add_mutually_exclusive_group()
    budget.add_argument("--steps", type=int, help="the budget in optimisation steps")
    budget.add_argument("--epochs", type=int, help="the budget in epochs")
    train.add_argument("--patience", type=int, metavar="CHECKS", help="stop early after so many without progress")
    train.add_argument("--seed", type=int, help="the random seed")
    add_labels(train)
    add_device(train)


def _add_models(models: argparse.ArgumentParser) -> None:
    actions = models.add_subparsers(dest="action", metavar="ACTION")
    models.set_defaults(folder=None, json=False)

    def action(name: str, purpose: str) -> argparse.ArgumentParser:
        return actions.add_parser(name, help=purpose, description=purpose)

    listing = action("list", "List the bundled models, and those in a folder.")
    listing.add_argument("folder", type=Path, nargs="?", metavar="DIR", help="a folder of model folders")
    add_json(listing)
    add_json(action("networks", "List the architectures, with their parameters at each size."))

    describe = action("describe", "Show a model's card.")
    describe.add_argument("model", metavar="MODEL", help=_MODEL)
    add_card(describe)
    add_json(describe)

    importing = action("import", "Make a model folder of a MONAI bundle, or a checked copy of a model folder.")
    importing.add_argument("model", metavar="SOURCE", help="the bundle's or the model's folder")
    importing.add_argument("--output", type=Path, required=True, metavar="MODEL", help="the model folder to create")

    export = action("export", "Write a model as TorchScript, with its card beside it.")
    export.add_argument("model", metavar="MODEL", help="a bundled model, a model folder or a MONAI bundle's folder")
    export.add_argument("--output", type=Path, required=True, metavar="FILE.ts", help="the file to create")
    export.add_argument("--grade", type=Grade, choices=list(Grade), help="for a model that uses the grade")
