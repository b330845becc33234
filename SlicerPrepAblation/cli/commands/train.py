import shlex
from argparse import Namespace
from pathlib import Path

from SlicerPrepAblation.cli.console import Console
from SlicerPrepAblation.cli.summary import show_summary
from SlicerPrepAblation.data.inputs import find_cases
from SlicerPrepAblation.jobs.train import train
from SlicerPrepAblation.schema import validating
from SlicerPrepAblation.training.settings import Settings, read_settings


def run(options: Namespace, console: Console) -> tuple[int, int]:
    cases = find_cases(options.cohort, options.labels, console.progress)
    command = shlex.join(["prepablation", *map(_without_folders, options.arguments)])
    card = train(
        cases, options.output, _settings(options), device=options.device, command=command, on_progress=console.progress
    )
    if card.validation:
        show_summary(card.validation.scores, console)
    else:
        console.tell("No case was held out for validation, so the model has no scores.")
    folder = shlex.quote(str(options.output.resolve()))
    console.tell(f"Saved {options.output}. Use it with: prepablation segment INPUT --model {folder}")
    return len(cases), 0


def _settings(options: Namespace) -> Settings:
    content = (read_settings(options.settings) if options.settings else Settings()).model_dump()
    content["optimisation"] |= {name: v for name in ("steps", "seed") if (v := getattr(options, name)) is not None}
    if options.network:
        content["network"]["name"] = options.network
    with validating("An option"):
        return Settings.model_validate(content)


def _without_folders(argument: str) -> str:
    """A model is shared with others, so its card keeps no absolute path."""
    option, equals, value = argument.partition("=") if argument.startswith("--") else ("", "", argument)
    return option + equals + (Path(value).name if Path(value).is_absolute() else value)
