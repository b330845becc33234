"""The `train` command."""

import shlex
from argparse import ArgumentParser, Namespace
from pathlib import Path

from SlicerPrepAblation.cli.console import Console
from SlicerPrepAblation.cli.inputs import given, model_named
from SlicerPrepAblation.cli.shared_options import add_device, add_labels, add_recipe, add_sequences
from SlicerPrepAblation.cli.summary import show_summary
from SlicerPrepAblation.core.choices import FUSION_METHODS, NETWORKS, PRESETS
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.models.locations import bundled_models
from SlicerPrepAblation.storage.schema import settings_in, validated
from SlicerPrepAblation.training.settings import Settings, check_spacing, merged
from SlicerPrepAblation.training.validation import tuning_effect
from SlicerPrepAblation.workflows.train import add_click_network, find_training_cases, train


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("cohort", type=Path, metavar="COHORT", help="cases with reference masks")
    parser.add_argument("--output", type=Path, required=True, metavar="MODEL", help="the model folder to create")
    parser.add_argument("--settings", type=Path, metavar="FILE.toml", help="any setting; the options below overrule it")
    parser.add_argument("--from", dest="start", metavar="MODEL", help="fine-tune this model")
    parser.add_argument("--layers", choices=["all", "last"], help="what fine-tuning may change (default: all)")
    parser.add_argument("--network", choices=NETWORKS, help="the architecture (default: zoomnet)")
    parser.add_argument(
        "--size", choices=["small", "paper"], help="the network's size (default: small, which trains on a CPU)"
    )
    add_sequences(parser, "the network's inputs (default: all there are)")
    add_recipe(parser, required=False)
    parser.add_argument("--fusion", choices=FUSION_METHODS, help="add a channel that fuses FLAIR and T1CE")
    parser.add_argument(
        "--grade", choices=["input", "separate"], help="give the network the grade, or train one for each grade"
    )
    parser.add_argument("--preset", choices=PRESETS, help="a paper's loss, optimiser, schedule and augmentation")
    budget = parser.add_mutually_exclusive_group()
    budget.add_argument("--steps", type=int, help="the budget in optimisation steps")
    budget.add_argument("--epochs", type=int, help="the budget in epochs")
    parser.add_argument("--patience", type=int, metavar="CHECKS", help="stop early after so many without progress")
    parser.add_argument("--seed", type=int, help="the random seed")
    parser.add_argument(
        "--click-steps", type=int, metavar="STEPS", help="the click network's budget (default: a quarter; 0: none)"
    )
    parser.add_argument("--clicks-only", action="store_true", help="only add a click network to the model of --from")
    add_labels(parser)
    add_device(parser)


def run(options: Namespace, console: Console) -> tuple[int, int]:
    settings = _settings(options)
    if options.click_steps is not None and options.click_steps < int(options.clicks_only):
        raise InputError(f"--click-steps must be at least {int(options.clicks_only)}. Correct it and run again.")
    cases = find_training_cases(options.cohort, options.labels, settings, console.progress)
    command = shlex.join(["prepablation", *options.arguments])
    card = (add_click_network if options.clicks_only else train)(
        cases,
        options.output,
        settings,
        device=options.device,
        command=command,
        click_steps=options.click_steps,
        on_notice=console.warn,
        on_progress=console.progress,
    )
    if card and card.validation:
        show_summary(card.validation.scores, console)
        if effect := tuning_effect(card.validation):
            console.tell(effect)
    elif card:
        console.tell("No case was held out for validation, so the model has no scores.")
    folder = shlex.quote(str(options.output.resolve()))
    console.tell(f"Saved {options.output}. Use it with: prepablation segment INPUT --model {folder}")
    return len(cases), 0


def _settings(options: Namespace) -> Settings:
    """Read the settings file, and lay the options over it. Paths in the file are relative to it."""

    content = settings_in(options.settings) if options.settings else {}
    changes = given(options, "sequences", "spacing_mm", "recipe", "fusion", "grade")
    changes["optimisation"] = given(options, "preset", "steps", "epochs", "patience", "seed")
    if options.recipe and Path(options.recipe).is_file():
        changes["recipe"] = str(Path(options.recipe).absolute())
    if options.network or options.size:
        changes["network"] = given(options, "size") | ({"name": options.network} if options.network else {})
    if options.start:
        model = model_named(options.start)
        model = model if model in bundled_models() else str(Path(model).absolute())
        changes["start"] = given(options, "layers") | {"model": model}
    elif options.layers:
        if "start" not in content:
            raise InputError("--layers is for fine-tuning. Name the starting model with --from.")
        changes["start"] = given(options, "layers")
    check_spacing(content := merged(content, changes))
    source, folder = (options.settings.name, options.settings.parent) if options.settings else ("An option", Path())
    return validated(Settings, content, source, folder)
