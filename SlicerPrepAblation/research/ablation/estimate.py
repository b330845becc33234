"""Estimating the time and disk that an experiment needs, by trying each kind of work once."""

import math
import time
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.grouping import grouped
from SlicerPrepAblation.datasets.references import read_reference
from SlicerPrepAblation.evaluation.scores import score_mask
from SlicerPrepAblation.inference.predictor import Predictor
from SlicerPrepAblation.models.building import build_network, choose_device
from SlicerPrepAblation.models.weights import Networks, load_networks
from SlicerPrepAblation.networks.network import count_parameters
from SlicerPrepAblation.preprocessing.fitting import fit_recipe
from SlicerPrepAblation.preprocessing.recipe import Steps, recipe_key
from SlicerPrepAblation.research.ablation import tasks
from SlicerPrepAblation.research.ablation.engine import done_marker
from SlicerPrepAblation.research.ablation.runs import Run
from SlicerPrepAblation.training.examples import Example
from SlicerPrepAblation.training.labelled_cases import Inputs, LabelledCase
from SlicerPrepAblation.training.loop import budget
from SlicerPrepAblation.training.plan import Plan
from SlicerPrepAblation.training.store import CaseStore
from SlicerPrepAblation.workflows.runner import attempt

TRIAL_CASES = 3
TRIAL_STEPS = 5


@dataclass(frozen=True)
class Estimate:
    """The time and disk for the work that is left, if all `workers` are kept busy and no training stops early."""

    runs: int
    pending: int
    workers: int
    seconds: float
    bytes: int

    def __str__(self) -> str:
        if not self.pending:
            return f"All {self.runs} runs are done."
        minutes = math.ceil(self.seconds / 60)
        duration = f"{minutes} min" if minutes < 120 else f"{minutes / 60:.1f} h"
        return (
            f"{self.pending} of {self.runs} runs are to do. Expect about {duration} "
            f"with {self.workers} worker{'s' * (self.workers > 1)}, and {max(self.bytes / 1e9, 0.1):.1f} GB of disk."
        )


def estimate(runs: list[Run], root: Path, device: str, workers: int) -> Estimate:
    """Estimate what is left of these runs, given the store under `root`."""
    distinct = {run.key: run for run in (*runs, *(run.source for run in runs if run.source))}.values()
    pending = [run for run in distinct if not done_marker(root, run).exists()]
    by_input = grouped(((run.inputs, recipe_key(run.card.recipe)), run) for run in pending)
    trials = _Trials(root, device)
    trials.add_audit(list({labelled.case.name: labelled for run in pending for labelled in run.scored}.values()))
    for alike in by_input.values():
        # The run itself will meet any failure again, and record it.
        attempt(partial(trials.add, alike), stops_on_shortage=True)
    return Estimate(len(distinct), len(pending), workers, trials.seconds / workers, trials.bytes)


@dataclass
class _Trials:
    """Adds up what the work will take. It uses the store, so little of its own work is wasted."""

    root: Path
    device: str
    seconds: float = 0
    bytes: int = 0
    _paces: dict[str, tuple[float, int]] = field(default_factory=dict)
    _counted_states: set[str] = field(default_factory=set)

    def add_audit(self, cases: list[LabelledCase]) -> None:
        """Add the audit, as timed on the second case; the first also loads the network that finds the brain."""
        seconds = 0.0
        for labelled in cases[:2]:
            started = time.perf_counter()
            attempt(partial(tasks.audit, self.root, labelled), stops_on_shortage=True)
            seconds = time.perf_counter() - started
        self.seconds += seconds * len(cases)

    def add(self, alike: list[Run]) -> None:
        """Add all the work of runs with the same input, unless the first few of their cases all fail."""
        sequences, unfitted = alike[0].sequences, alike[0].card.recipe
        cases = {one.name: one for run in alike for one in (*run.scored, *run.cases)}
        for labelled in list(cases.values())[:TRIAL_CASES]:
            with suppress(InputError):
                recipe, example = _prepared_alone(CaseStore(self.root, labelled), alike[0].inputs, unfitted)
                break
        else:
            return
        missing = [one for one in cases.values() if not one.example(self.root, sequences, recipe).is_written]
        examples = len(missing) * (len({run.fold for run in alike}) if recipe != unfitted else 1)
        self.bytes += examples * _size(example.folder)
        for count, (step, record) in enumerate(zip(recipe, example.record.steps, strict=True), 1):
            if not step.is_costly:
                self.seconds += examples * record.seconds
            elif (key := labelled.key(sequences, recipe[:count])) not in self._counted_states:
                self._counted_states.add(key)
                new = sum(not (self.root / "states" / one.key(sequences, recipe[:count])).is_dir() for one in missing)
                self.seconds += new * record.seconds
                self.bytes += new * _size(self.root / "states" / key)
        self._add_training_and_scoring(alike, example)

    def _add_training_and_scoring(self, alike: list[Run], example: Example) -> None:
        scoring: dict[str, float] = {}
        for run in alike:
            kind = run.card.model_dump_json(include={"network", "prediction", "grading"})
            if run.scored:
                scoring[kind] = scoring.get(kind) or _try_scoring(run, example, self.device)
                self.seconds += len(run.scored) * scoring[kind]
            if run.optimisation:
                plan = Plan(run.card, run.optimisation, [example] * len(run.training), [])
                kind += run.optimisation.model_dump_json(include={"batch", "precision", "augmentation"})
                pace, weights = self._paces[kind] = self._paces.get(kind) or _try_training(plan, self.device)
                self.seconds += budget(plan.batches(choose_device(self.device)))[0] * pace
                self.bytes += weights


def _prepared_alone(store: CaseStore, inputs: Inputs, unfitted: Steps) -> tuple[Steps, Example]:
    """Preprocess one case with a recipe that is fitted on that case alone."""
    recipe = fit_recipe(unfitted, lambda steps, step: [store.observe(inputs, steps, step)] * 2)
    return recipe, store.example(inputs, recipe)


def _size(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.iterdir())


def _try_training(plan: Plan, device: str) -> tuple[float, int]:
    """The seconds for a step, and the bytes of the weights."""
    trainer = plan.trainer(choose_device(device))
    trainer.step(0, TRIAL_STEPS + 1)
    started = time.perf_counter()
    for number in range(TRIAL_STEPS):
        trainer.step(number + 1, TRIAL_STEPS + 1)
    return (time.perf_counter() - started) / TRIAL_STEPS, 4 * count_parameters(trainer.network)


def _try_scoring(run: Run, example: Example, device: str) -> float:
    chosen = choose_device(device)
    networks: Networks = load_networks(run.start, chosen) if run.start else {None: build_network(run.card, chosen)}
    started = time.perf_counter()
    prepared = example.prepared().with_blanks([sequence not in run.sequences for sequence in run.card.sequences])
    Predictor.of_networks(run.card, networks, chosen).probabilities_of(prepared)
    reference = read_reference(run.scored[0].case)
    score_mask(reference, reference)
    return time.perf_counter() - started
