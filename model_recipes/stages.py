"""Training in stages. Each table of a recipe's `settings.toml` is one stage, with the keys of a settings file."""

import sys
from argparse import ArgumentParser
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from SlicerPrepAblation.cli.console import Console
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.datasets.cases import Case
from SlicerPrepAblation.models.folder import open_model
from SlicerPrepAblation.storage.schema import settings_in, validated, write_stored
from SlicerPrepAblation.training.settings import Settings, merged
from SlicerPrepAblation.training.splits import split_cases
from SlicerPrepAblation.workflows.train import add_click_network, train


@dataclass(frozen=True)
class ModelRecipe:
    """The recipe in the folder `model_recipes/<name>`. `steps`, if given, replaces every stage's budget."""

    name: str
    steps: int | None = None
    console: Console = field(default_factory=Console)

    @property
    def stages(self) -> dict[str, dict]:
        """Each stage's settings as they are written, in order."""
        return settings_in(Path(__file__).parent / self.name / "settings.toml")

    def settings(self, stage: str, start: Path | None = None) -> Settings:
        """Return a stage's settings, to fine-tune the model in `start` if that is given."""
        changes: dict[str, dict] = {"optimisation": {"steps": self.steps}} if self.steps else {}
        changes |= {"start": {"model": str(start)}} if start else {}
        return validated(Settings, merged(self.stages[stage], changes), f"The stage '{stage}'")

    def trained(self, stage: str, cases: list[Case], output: Path, start: Path | None = None) -> Path:
        """Train a stage into `output` and return that. A model that is there already is reused, if it is this one."""
        settings = self.settings(stage, start)
        if output.exists():
            _check_finished(output, settings, cases)
        else:
            command, console = f"python -m model_recipes.{self.name}", self.console
            train(
                cases,
                output,
                settings,
                command=command,
                click_steps=0,
                on_notice=console.warn,
                on_progress=console.progress,
            )
        return output

    def add_clicks(self, cases: list[Case], model: Path, output: Path) -> None:
        """Copy a trained model to `output` with a click network, as the recipe's `clicks.toml` sets it."""
        content = settings_in(Path(__file__).parent / self.name / "clicks.toml")
        settings = validated(Settings, content | {"start": {"model": str(model)}}, "clicks.toml")
        add_click_network(
            cases,
            output,
            settings,
            command=f"python -m model_recipes.{self.name}",
            click_steps=self.steps,
            on_notice=self.console.warn,
            on_progress=self.console.progress,
        )


def name_patients(folder: Path, learnt: Iterable[str], scored: Iterable[str]) -> None:
    """Put the patients' public names into a model's card, where training leaves only hashes."""
    model = open_model(folder)
    training, validation = (
        part and part.model_copy(update={"patients": tuple(sorted(set(names)))})
        for part, names in ((model.card.training, learnt), (model.card.validation, scored))
    )
    write_stored(model.card.model_copy(update={"training": training, "validation": validation}), model.files.card)


def _check_finished(folder: Path, settings: Settings, cases: list[Case]) -> None:
    card = open_model(folder).card
    expected = settings.optimisation.completed(card.network, settings.start.layers if settings.start else None)
    if not (
        card.training
        and card.training.optimisation == expected.model_dump(mode="json")
        and all(card.training.knows(case, ()) for case in split_cases(cases)[0])
    ):
        raise InputError(f"{folder} was trained with other settings or patients. Move it away, and run again.")


def run_command(name: str, parser: ArgumentParser, make: Callable[..., None]) -> None:
    """Add the options that all recipes share, and call `make` with the recipe and the other options by name."""
    parser.add_argument("--work", type=Path, required=True, help="keeps the stages; finished ones are reused")
    parser.add_argument("--output", type=Path, required=True, help="the model folder to create")
    parser.add_argument("--steps", type=int, help="train each stage for only so many steps, as a trial")
    options = vars(parser.parse_args())
    recipe = ModelRecipe(name, options.pop("steps"))
    try:
        with closing(recipe.console):
            make(recipe, **options)
    except InputError as error:
        sys.exit(f"Error: {error}")
