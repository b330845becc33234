"""The path from labelled cases to a training plan, which `train` and experiments share.

Each stage hands tasks to a runner. A task leaves its product in the store and does nothing if it is there, so any task
may be lost, killed or repeated.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

import SimpleITK as sitk
import torch

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.models.folder import Model
from SlicerPrepAblation.preprocessing.fitting import FITTING, fit_recipe
from SlicerPrepAblation.preprocessing.recipe import Steps, recipe_key
from SlicerPrepAblation.preprocessing.step import LearningStep, Observation
from SlicerPrepAblation.training.examples import Example
from SlicerPrepAblation.training.labelled_cases import Inputs, LabelledCase
from SlicerPrepAblation.training.new_card import training_record
from SlicerPrepAblation.training.plan import Plan
from SlicerPrepAblation.training.runs import TrainingRun
from SlicerPrepAblation.training.splits import hold_out
from SlicerPrepAblation.training.store import CaseStore
from SlicerPrepAblation.workflows.pools import Key, Product
from SlicerPrepAblation.workflows.runner import Failed, Item, Runner, attempt

Run = TypeVar("Run", bound=TrainingRun)


def single_threaded(task: Callable[..., Product], *arguments: object) -> Product:
    """Call `task` with one thread, so that sums have one order and scores don't depend on where it ran."""
    before = torch.get_num_threads(), sitk.ProcessObject.GetGlobalDefaultNumberOfThreads()
    torch.set_num_threads(1)
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    try:
        return task(*arguments)
    finally:
        torch.set_num_threads(before[0])
        sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(before[1])


@dataclass
class Stages:
    """Reads cases, fits recipes, preprocesses and plans trainings, with the store in the folder `root`.

    In an experiment, each task computes with one thread, and a case that fails is left out of fitting and training.
    Otherwise the first case that fails is an error.
    """

    root: Path
    runner: Runner
    is_experiment: bool = False
    _observations: dict[tuple, Observation | Failed] = field(default_factory=dict)
    _failures: dict[tuple[Path, Inputs], Failed | None] = field(default_factory=dict)

    def each(self, title: str, work: Callable[[Item], Product], cases: Iterable[Item]) -> list[Product | Failed]:
        """Do `work` for each case, and return the products in that order."""
        if self.is_experiment:
            return list(self.runner.each(title, partial(single_threaded, work), cases).values())
        return list(self.runner.all(title, work, cases).values())

    def do(self, title: str, tasks: Mapping[Key, Callable[[], Product]]) -> dict[Key, Product | Failed]:
        """Run an experiment's tasks that are not one for each case, such as its trainings."""
        return self.runner.do(title, {key: partial(single_threaded, task) for key, task in tasks.items()})

    def fitted(self, run: Run) -> Run:
        """Return the run with its recipe fitted on its training cases."""

        def observe(steps: Steps, step: LearningStep) -> list[Observation]:
            cases = {(one.key(run.sequences, steps), run.inputs, step.model_dump_json()): one for one in run.training}
            new = {key: one for key, one in cases.items() if key not in self._observations}
            seen = self.each(FITTING, partial(_observe, self.root, run.inputs, steps, step), new.values())
            self._observations.update(zip(new, seen, strict=True))
            return [one for key in cases if not isinstance(one := self._observations[key], Failed)]

        return replace(run, card=run.card.model_copy(update={"recipe": fit_recipe(run.card.recipe, observe)}))

    def prepare(self, runs: Iterable[TrainingRun]) -> None:
        """Preprocess the cases of runs on one cohort, whose recipes are fitted. A case is read once for all of them."""
        requests: dict[str, _Request] = {}
        for run in runs:
            key = (run.inputs, recipe_key(run.card.recipe))
            for one in run.cases:
                content = one.key(tuple(one.scans), ()) + one.mask  # Equal cases would write the same files.
                requests.setdefault(content, _Request(one, {})).recipes[key] = run.card.recipe
        done = self.each("Preprocessing", partial(_prepare, self.root, self.is_experiment), requests.values())
        for (labelled, recipes), products in zip(requests.values(), done, strict=True):
            for number, ((inputs, _), recipe) in enumerate(recipes.items()):
                product = products if isinstance(products, Failed) else products[number]
                folder = labelled.example(self.root, inputs.sequences, recipe).folder
                self._failures[folder, inputs] = product if isinstance(product, Failed) else None

    def example(self, run: TrainingRun, labelled: LabelledCase) -> Example:
        """Return a case of a run as `prepare` stores it."""
        example = labelled.example(self.root, run.sequences, run.card.recipe)
        return replace(example, grade=labelled.grade) if run.card.grading else example

    def failure(self, run: TrainingRun, labelled: LabelledCase) -> Failed | None:
        """Return why `prepare` failed on a case of a run, if it did."""
        return self._failures[self.example(run, labelled).folder, run.inputs]

    def plan(self, run: TrainingRun, start: Model | None, command: str, watched: Iterable[LabelledCase] = ()) -> Plan:
        """Plan a prepared run's training, with `command` recorded in its card.

        The `watched` cases give the second learning curve, unless early stopping takes training cases for that.
        """
        assert run.optimisation
        usable = [one for one in run.training if not self.failure(run, one)]
        if not usable and (first := self.failure(run, run.training[0])):
            raise InputError(f"no case could be trained on. {run.training[0].name}: {first.cause}")
        sides = hold_out(usable, run.optimisation.seed) if run.optimisation.patience else (usable, watched)
        learning, held_out = ([self.example(run, one) for one in side] for side in sides)
        card = run.card.model_copy(update={"training": training_record(usable, run.optimisation, start, command)})
        return Plan(card, run.optimisation, learning, held_out, start, run.layers)


class _Request(NamedTuple):
    """A case, and the recipes to take it through, by their inputs and keys."""

    labelled: LabelledCase
    recipes: dict[tuple[Inputs, str], Steps]

    @property
    def name(self) -> str:
        return self.labelled.name


def _observe(root: Path, inputs: Inputs, steps: Steps, step: LearningStep, labelled: LabelledCase) -> Observation:
    return CaseStore(root, labelled).observe(inputs, steps, step)


def _prepare(root: Path, may_fail: bool, request: _Request) -> list[Example | Failed]:
    store = CaseStore(root, request.labelled)
    tasks = (partial(store.example, inputs, recipe) for (inputs, _), recipe in request.recipes.items())
    return [attempt(task, stops_on_shortage=True) if may_fail else task() for task in tasks]
