"""The `models` command."""

import shlex
from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path

from SlicerPrepAblation.cli.console import Console
from SlicerPrepAblation.cli.inputs import given, model_named
from SlicerPrepAblation.cli.shared_options import add_action, add_card, add_json, add_sequences
from SlicerPrepAblation.cli.summary import show_summary
from SlicerPrepAblation.core.errors import InputError, require_research
from SlicerPrepAblation.core.grades import Grade
from SlicerPrepAblation.core.labels import NOT_ASSESSABLE
from SlicerPrepAblation.core.sequences import either, listed
from SlicerPrepAblation.models.card import Card
from SlicerPrepAblation.models.folder import open_model
from SlicerPrepAblation.models.locations import CARD, bundled_models, is_nnunet, needs_torch
from SlicerPrepAblation.models.network_specs import NnUNetV2Spec
from SlicerPrepAblation.storage.listing import visible

_MODEL = "a bundled model, a model folder, a MONAI bundle's folder or a TorchScript file"


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the command's actions and their arguments."""
    action = partial(add_action, parser.add_subparsers(dest="action", metavar="ACTION"))
    parser.set_defaults(folder=None, json=False)

    listing = action("list", "List the bundled models, and those in a folder.")
    listing.add_argument("folder", type=Path, nargs="?", metavar="DIR", help="a folder of model folders")
    add_json(listing)
    add_json(action("networks", "List the architectures, with their parameters at each size."))

    describe = action("describe", "Show a model's card.")
    describe.add_argument("model", metavar="MODEL", help=_MODEL)
    add_card(describe)
    add_json(describe)

    importing = action("import", "Make a model folder that runs without torch, of an nnU-Net or another model.")
    importing.add_argument("model", metavar="SOURCE", help="the folder of a trained nnU-Net v2, MONAI bundle or model")
    importing.add_argument("--output", type=Path, required=True, metavar="MODEL", help="the model folder to create")
    _add_nnunet_options(importing)

    export = action("export", "Write a model as TorchScript, with its card beside it.")
    export.add_argument("model", metavar="MODEL", help="a bundled model, a model folder or a MONAI bundle's folder")
    export.add_argument("--output", type=Path, required=True, metavar="FILE.ts", help="the file to create")
    export.add_argument("--grade", type=Grade, choices=list(Grade), help="for a model that uses the grade")


def _add_nnunet_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("for an nnU-Net")
    add_sequences(group, "its channels in order, if dataset.json doesn't name them so")
    group.add_argument("--folds", nargs="+", metavar="FOLD", help="such as 0 1, or all (default: each numbered one)")
    group.add_argument("--checkpoint", choices=["final", "best"], help="default: final")
    group.add_argument(
        "--axes",
        type=str.upper,
        metavar="CODE",
        help="the axis order of its training files, such as LPS, to turn scans to (default: take them as stored)",
    )
    group.add_argument(
        "--skull",
        choices=["keep", "strip"],
        help="what to do with a whole head (default: strip it if the training scans seem stripped)",
    )
    group.add_argument(
        "--no-mirror", dest="mirror", action="store_false", default=None, help="don't average mirror images: faster"
    )


def run(options: Namespace, console: Console) -> tuple[int, int]:
    """Carry out an action, and return the numbers of models that it succeeded and failed for."""
    actions = {"networks": _networks, "describe": _describe, "import": _import, "export": _export}
    if options.action not in actions:
        return _list(options, console)
    actions[options.action](options, console)
    return 1, 0


def _list(options: Namespace, console: Console) -> tuple[int, int]:
    if options.folder and not options.folder.is_dir():
        raise InputError(f"There is no folder {options.folder}. Check the path.")
    own = [str(card.parent) for card in visible(options.folder.glob(f"*/{CARD}"))] if options.folder else []
    cards: dict[str, Card] = {}
    for name in (*bundled_models(), *(path if path not in bundled_models() else f"./{path}" for path in own)):
        try:
            cards[name] = open_model(name).card
        except InputError as error:
            console.error(f"{name}: {error}")
    if options.json:
        console.json(
            [{"model": name} | card.model_dump(mode="json", exclude={"training"}) for name, card in cards.items()]
        )
    else:
        console.table(
            ["model", "sequences", "network", "validation Dice"],
            ([name, listed(card.sequences), card.network.name, _dice(card)] for name, card in cards.items()),
        )
    return len(cards), len(bundled_models()) + len(own) - len(cards)


def _dice(card: Card) -> str:
    return ", ".join(f"{r} {s['dice']:.2f}" for r, s in card.validation.scores.items()) if card.validation else "none"


def _networks(options: Namespace, console: Console) -> None:
    require_research("Counting parameters", "torch", "monai")
    from SlicerPrepAblation.workflows.manage_models import network_sizes  # noqa: PLC0415 (needs torch)

    sizes = network_sizes()
    if options.json:
        console.json([size._asdict() for size in sizes])
        return
    rows = []
    for one in sizes:
        ordinary = f"{one.ordinary:,} ({one.ordinary / one.parameters:.1f} times)" if one.ordinary else ""
        rows.append([one.network, one.size, f"{one.parameters:,}", ordinary])
    console.table(["network", "size", "parameters", "with ordinary convolutions"], rows)


def _describe(options: Namespace, console: Console) -> None:
    model = model_named(options.model)
    card = open_model(model, options.card).card
    if options.json:
        console.json([card.model_dump(mode="json")])
        return
    training = card.training
    facts = {
        "name": card.about.name,
        "description": card.about.description,
        "sequences": listed(card.sequences),
        "needs": either(card.needs_one_of) or "all of them",
        "regions": ", ".join(card.regions),
        "recipe": ", ".join(step.step for step in card.recipe),
        "network": card.network.name,
        "on a CPU, runs in": "torch" if needs_torch(model, "cpu", options.card) else "ONNX Runtime",
        "grade": card.grading
        and {"input": "an input", "separate": "a network for each", "only": "one only"}[card.grading.use],
        "trained on": f"{len(training.patients)} patients, with those of any model that it started from"
        if training
        else "not stated",
        "started from": training and training.started_from,
        "command": training and training.command,
        "credit": card.about.credit,
        "terms": card.about.terms,
    }
    console.table(["model", options.model], ([name, value] for name, value in facts.items() if value))
    if card.validation:
        show_summary(card.validation.scores, console)
    if card.validation and card.validation.subset_dice:
        console.table(
            ["sequences", *(f"Dice, {region}" for region in card.regions)],
            (
                [subset, *(f"{dice[region]:.3f}" if region in dice else NOT_ASSESSABLE for region in card.regions)]
                for subset, dice in card.validation.subset_dice.items()
            ),
        )


def _import(options: Namespace, console: Console) -> None:
    require_research("Importing a model", "torch", "onnx")
    from SlicerPrepAblation.workflows.manage_models import import_model  # noqa: PLC0415 (needs torch)

    choices = given(options, "sequences", "folds", "checkpoint", "axes", "skull", "mirror")
    if options.model not in bundled_models() and is_nnunet(Path(options.model)):
        _import_nnunet(Path(options.model), options.output, choices, console)
    else:
        model = open_model(model_named(options.model))
        if choices:
            raise InputError(
                "Options other than --output are for an nnU-Net's folder, and this is none. Leave them out."
            )
        import_model(model, options.output)
    console.tell(f"Saved {options.output}. Use it with --model {shlex.quote(str(options.output.resolve()))}")


def _import_nnunet(source: Path, output: Path, choices: dict, console: Console) -> None:
    from SlicerPrepAblation.workflows.import_nnunet import NnUNetChoices, import_nnunet  # noqa: PLC0415 (needs torch)

    card = import_nnunet(source, output, NnUNetChoices(**choices), console.warn)
    assert isinstance(card.network, NnUNetV2Spec)
    strips = any(step.step == "strip" for step in card.recipe)
    facts = {
        "sequences": listed(card.sequences),
        "labels": ", ".join(f"{segment.value} = {segment.name}" for segment in card.scheme.segments),
        "folds": ", ".join(card.network.folds),
        "a whole head": f"is {'stripped first' if strips else 'taken with its skull'} (see --skull)",
        "axis order": f"scans are turned to {card.network.axes}"
        if card.network.axes
        else "scans are taken as they are stored, which must be as in training (see --axes)",
    }
    console.table(["model", card.about.name], map(list, facts.items()))


def _export(options: Namespace, console: Console) -> None:
    require_research("Exporting TorchScript", "torch")
    from SlicerPrepAblation.models.torchscript import export_torchscript  # noqa: PLC0415 (needs torch)

    difference = export_torchscript(open_model(model_named(options.model)), options.output, options.grade)
    console.tell(
        f"Saved {options.output}, and its card as {options.output.with_suffix('.json').name}. "
        f"On a test input, its probabilities are within {difference:.1g} of the model's."
    )
