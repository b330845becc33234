import shlex
from argparse import Namespace
from pathlib import Path

from SlicerPrepAblation.cli.console import Console
from SlicerPrepAblation.cli.options import model_named
from SlicerPrepAblation.cli.summary import show_summary
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.schema import settings_in, validated
from SlicerPrepAblation.datasets.inputs import find_cases
from SlicerPrepAblation.models.locations import bundled_models
from SlicerPrepAblation.training.settings import Settings, check_spacing, merged
from SlicerPrepAblation.workflows.train import train


def run(options: Namespace, console: Console) -> tuple[int, int]:
    settings = _settings(options)
    cases = find_cases(options.cohort, options.labels, console.progress)
    command = shlex.join(["prepablation", *options.arguments])
    card = train(
        cases,
        options.output,
        settings,
        device=options.device,
        command=command,
        on_notice=console.warn,
        on_progress=console.progress,
    )
    if card.validation:
        show_summary(card.validation.scores, console)
    else:
        console.tell("No case was held out for validation, so the model has no scores.")
    folder = shlex.quote(str(options.output.resolve()))
    console.tell(f"Saved {options.output}. Use it with: prepablation segment INPUT --model {folder}")
    return len(cases), 0


def _settings(options: Namespace) -> Settings:
    """The file's settings, with the options laid over them. Paths in the file are relative to it."""

    def given(*names: str) -> dict[str, object]:
        return {name: value for name in names if (value := getattr(options, name)) is not None}

    content = settings_in(options.settings) if options.settings else {}
    changes = given("sequences", "spacing_mm", "recipe", "fusion", "grade")
    changes["optimisation"] = given("preset", "steps", "epochs", "patience", "seed")
    if options.recipe and Path(options.recipe).is_file():
        changes["recipe"] = str(Path(options.recipe).absolute())
    if options.network or options.size:
        changes["network"] = given("size") | ({"name": options.network} if options.network else {})
    if options.start:
        model = model_named(options.start)
        changes["start"] = given("layers") | {
            "model": model if model in bundled_models() else str(Path(model).absolute())
        }
    elif options.layers:
        if "start" not in content:
            raise InputError("--layers is for fine-tuning. Name the starting model with --from.")
        changes["start"] = given("layers")
    check_spacing(content := merged(content, changes))
    source, folder = (options.settings.name, options.settings.parent) if options.settings else ("An option", Path())
    return validated(Settings, content, source, folder)
