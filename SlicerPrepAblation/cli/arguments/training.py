"""Making models, and looking after them."""

from pathlib import Path

from SlicerPrepAblation.cli.arguments.shared import NewCommand, add_device, add_labels


def add_commands(command: NewCommand) -> None:
    train = command("train", "Train a model on a labelled cohort. Run it again to resume.")
    train.add_argument("cohort", type=Path, metavar="COHORT", help="cases with reference masks")
    train.add_argument("--output", type=Path, required=True, metavar="MODEL", help="the model folder to create")
    train.add_argument("--settings", type=Path, metavar="FILE.toml", help="the recipe, network and optimisation")
    train.add_argument("--network", choices=["zoomnet"], help="the architecture")
    train.add_argument("--steps", type=int, help="optimisation steps, instead of the settings'")
    train.add_argument("--seed", type=int, help="the random seed, instead of the settings'")
    add_labels(train)
    add_device(train)
