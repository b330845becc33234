"""Having people rate and correct masks, and learning from that."""

import argparse
from functools import partial
from pathlib import Path

from SlicerPrepAblation.cli.arguments.shared import NewCommand, add_device, add_json, add_labels
from SlicerPrepAblation.core.choices import DEFAULT_AGREEMENT

_REGIONS = {name.casefold(): name for name in ("WT", "TC", "ET", "lesion")}


def add_commands(command: NewCommand) -> None:
    review = command("review", "Have masks rated blind and corrected in Slicer, summarise that, and retrain.")
    actions = review.add_subparsers(dest="action", required=True, metavar="ACTION")

    def action(name: str, purpose: str) -> argparse.ArgumentParser:
        return actions.add_parser(name, help=purpose, description=purpose)

    create = action("create", "Create a blinded reading study from any mix of automatic and manual masks.")
    _add_masks(create)
    create.add_argument("--share", type=Path, required=True, metavar="DIR", help="the raters' folder to create")
    create.add_argument(
        "--rater", action="append", required=True, metavar="NAME", help="who will rate; repeat it for each"
    )

    queue = action("queue", "Queue the cases on which two sources' masks disagree, the worst first.")
    _add_masks(queue)
    queue.add_argument("--share", type=Path, metavar="DIR", help="the raters' folder (default: 'raters' in --output)")
    queue.add_argument(
        "--rater", action="append", metavar="NAME", help="who will review; repeat it for each (default: reviewer)"
    )
    queue.add_argument(
        "--region",
        type=lambda text: _REGIONS.get(text.casefold(), text),
        choices=_REGIONS.values(),
        help="where to compare them (default: TC, or lesion for binary masks)",
    )
    queue.add_argument(
        "--below", type=float, default=DEFAULT_AGREEMENT, metavar="DICE", help="queue under this (default: %(default)s)"
    )

    _add_returns(action("summary", "Unblind the ratings or count the causes, and write a report."))

    cohort = action("cohort", "Write the accepted and corrected masks as a cohort.")
    _add_returns(cohort)
    cohort.add_argument("--output", type=Path, required=True, metavar="DIR", help="the folder to create")

    retrain = action("retrain", "Fine-tune a model on them, and compare before and after. Run it again to resume.")
    _add_returns(retrain)
    retrain.add_argument("--from", dest="start", required=True, metavar="MODEL", help="fine-tune this model")
    retrain.add_argument("--layers", choices=["all", "last"], default="all", help="what may change (default: all)")
    retrain.add_argument("--steps", type=int, help="the budget in optimisation steps (default: as for 'train --from')")
    retrain.add_argument("--seed", type=int, default=0, help="the random seed of the training")
    retrain.add_argument(
        "--hold-out",
        action="append",
        default=[],
        metavar="PATIENT",
        help="judge on this patient; may be repeated (default: a third of them, by lot)",
    )
    add_device(retrain)


def _add_masks(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("cohort", type=Path, metavar="COHORT", help="the cases; any reference masks give the Dice")
    for kind, what in (
        ("automatic", "a model, the output of 'segment', STUDY_FOLDER#ARM, or masks as for --manual"),
        ("manual", "a cohort with masks, such as COHORT, or a folder of masks that are named after the cases"),
    ):
        parser.add_argument(
            f"--{kind}",
            dest="sources",
            action="append",
            default=[],
            type=partial(_source, kind),
            metavar="NAME=MASKS",
            help=f"a source of {kind} masks: {what}; may be repeated",
        )
    parser.add_argument("--output", type=Path, required=True, metavar="DIR", help="the key's folder to create")
    parser.add_argument("--no-align", action="store_true", help="leave the sequences where their headers put them")
    add_labels(parser)
    add_device(parser)
    add_json(parser)


def _add_returns(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("key", type=Path, metavar="DIR", help="the key's folder: the --output of 'create' or 'queue'")
    parser.add_argument(
        "--share",
        type=Path,
        action="append",
        default=[],
        metavar="DIR",
        help="the raters' folder, if it was moved; repeat it for each copy that came back",
    )
    add_json(parser)


def _source(kind: str, text: str) -> tuple[str, str, str]:
    name, _, address = text.partition("=")
    if not (name.strip() and address):
        raise argparse.ArgumentTypeError("give a name, '=' and where the masks are, such as ours=results")
    return name.strip(), kind, address
