"""How long a study will take and how much disk it needs, from trying each kind of work once."""

import math
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from SlicerPrepAblation.data.references import read_reference
from SlicerPrepAblation.errors import InputError
from SlicerPrepAblation.metrics.scores import score_mask
from SlicerPrepAblation.models.building import build_network, choose_device
from SlicerPrepAblation.models.predictor import Predictor
from SlicerPrepAblation.models.weights import load_networks
from SlicerPrepAblation.networks.network import count_parameters
from SlicerPrepAblation.preprocessing.recipe import fit_recipe, recipe_key
from SlicerPrepAblation.studies.engine import done_marker
from SlicerPrepAblation.studies.runs import Run
from SlicerPrepAblation.training.examples import Example
from SlicerPrepAblation.training.loop import budget
from SlicerPrepAblation.training.plan import Plan
from SlicerPrepAblation.training.store import CaseStore

TRIAL_CASES = 3
TRIAL_STEPS = 3


@dataclass(frozen=True)
class Estimate:
    """Of the work that is left, if all `workers` are kept busy. Early stopping can only shorten it."""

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
    """The trials use the store, so little of their work is wasted."""
    distinct = {run.key: run for run in (*runs, *(run.source for run in runs if run.source))}.values()
    pending = [run for run in distinct if not done_marker(root, run).exists()]
    by_input: dict[tuple, list[Run]] = {}
    for run in pending:
        by_input.setdefault((run.sequences, recipe_key(run.card.recipe)), []).append(run)

    totals: Counter = Counter()
    paces: dict[str, tuple[float, int]] = {}
    paid_for: set[str] = set()
    for alike in by_input.values():
        if (example := _try_preparing(alike, root, paid_for, totals)) is None:
            continue
        scoring_seconds: dict[str, float] = {}
        for run in alike:
            kind = run.card.model_dump_json(include={"network", "prediction", "grading"})
            if run.scored and kind not in scoring_seconds:
                scoring_seconds[kind] = _try_scoring(run, example, device)
            totals["seconds"] += len(run.scored) * scoring_seconds.get(kind, 0)
            if run.optimisation:
                plan = Plan(run.card, run.optimisation, [example] * len(run.training), [])
                kind += run.optimisation.model_dump_json(include={"batch", "precision", "augmentation"})
                paces[kind] = paces.get(kind) or _try_training(plan, device)
                totals.update(
                    seconds=budget(plan.batches(choose_device(device)))[0] * paces[kind][0], bytes=paces[kind][1]
                )
    return Estimate(len(distinct), len(pending), workers, totals["seconds"] / workers, math.ceil(totals["bytes"]))


def _try_preparing(alike: list[Run], root: Path, paid_for: set[str], totals: Counter) -> Example | None:
    """Prepare one case for runs with the same input, and add what all their cases will need to `totals`."""
    run = alike[0]
    cases = {k.case.name: k for one in alike for k in (*one.scored, *(one.training if one.optimisation else ()))}
    for known in list(cases.values())[:TRIAL_CASES]:
        store = CaseStore(root, known)
        try:
            recipe = fit_recipe(run.card.recipe, lambda steps, step, s=store: [s.observe(run.sequences, steps, step)])  # type: ignore[misc]
            example = store.example(run.sequences, recipe)
        except InputError:
            continue
        copies = len({one.fold for one in alike}) if recipe != run.card.recipe else 1
        missing = [k for k in cases.values() if not k.example(root, run.sequences, recipe).is_written]
        totals["bytes"] += copies * len(missing) * _size(example.folder)
        for count, (step, record) in enumerate(zip(recipe, example.record.steps, strict=True), 1):
            if not step.is_costly:
                totals["seconds"] += copies * len(missing) * record.seconds
            elif (key := known.key(run.sequences, recipe[:count])) not in paid_for:
                paid_for.add(key)
                new = sum(not (root / "states" / k.key(run.sequences, recipe[:count])).is_dir() for k in missing)
                totals.update(seconds=new * record.seconds, bytes=new * _size(root / "states" / key))
        return example
    return None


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
    networks = load_networks(run.start, chosen) if run.start else {None: build_network(run.card, chosen)}
    started = time.perf_counter()
    prepared = example.prepared().with_blanks([sequence not in run.sequences for sequence in run.card.sequences])
    Predictor(run.card, networks, chosen).probabilities(prepared.channels)
    reference = read_reference(run.scored[0].case)
    score_mask(reference, reference)
    return time.perf_counter() - started
