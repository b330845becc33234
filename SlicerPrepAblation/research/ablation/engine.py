"""Taking an experiment's runs through fitting, preprocessing, training and scoring."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from SlicerPrepAblation.core.errors import InputError, about
from SlicerPrepAblation.core.labels import RegionKey
from SlicerPrepAblation.datasets.cases import Case
from SlicerPrepAblation.models.folder import Model
from SlicerPrepAblation.research.ablation import tasks
from SlicerPrepAblation.research.ablation.runs import Run
from SlicerPrepAblation.research.ablation.tasks import Description, Scored
from SlicerPrepAblation.storage.file_names import MASK
from SlicerPrepAblation.training.examples import Example
from SlicerPrepAblation.training.labelled_cases import LabelledCase
from SlicerPrepAblation.training.plan import Plan
from SlicerPrepAblation.workflows.runner import Failed, attempt
from SlicerPrepAblation.workflows.training_stages import Stages


@dataclass(frozen=True)
class Outcome:
    """One case's scores and mask in one run, whose recipe is fitted."""

    run: Run
    labelled: LabelledCase
    example: Example
    description: Description
    scored: Scored
    mask: Path

    @property
    def case(self) -> Case:
        return self.labelled.case

    @property
    def not_assessable(self) -> tuple[RegionKey, ...]:
        """The regions that both the model and the reference have, and that lacked a sequence to be scored."""
        shared = (region for region in self.labelled.scheme.region_keys if region in self.run.card.regions)
        return tuple(region for region in shared if region not in self.scored.scores)


@dataclass(frozen=True)
class Failure:
    """A case that has no score in a run, and why."""

    run: Run
    case: Case
    cause: str


@dataclass
class Engine:
    """Completes runs. A case that fails in a run is left out of that run's training, and has no score there."""

    stages: Stages
    device: str

    def complete(self, runs: list[Run]) -> list[Outcome | Failure]:
        """Do whatever of these runs is not yet in the store, and return what became of each case in each."""
        sources = {run.source.key: self._fitted(run.source) for run in runs if run.source}
        fitted = [self._fitted(run, sources[run.source.key] if run.source else None) for run in runs]
        self.stages.prepare(sources.values())
        for run in sources.values():
            for labelled in run.training:
                if failed := self.stages.failure(run, labelled):
                    raise InputError(f"{labelled.name}, in the source: {failed.cause}")
        self.stages.prepare(fitted)
        first = dict(zip(sources, self._train("Pretraining", [(run, None) for run in sources.values()]), strict=True))
        models = self._train("Training", [(run, first[run.source.key] if run.source else run.start) for run in fitted])
        outcomes = self._score(fitted, models)
        for run in (*runs, *(run.source for run in runs if run.source)):
            done_marker(self.stages.root, run).parent.mkdir(exist_ok=True)
            done_marker(self.stages.root, run).touch()
        return outcomes

    def _fitted(self, run: Run, source: Run | None = None) -> Run:
        """Fit a run's recipe. A fine-tuned model keeps what its source has fitted."""
        if source:
            return replace(run, card=run.card.model_copy(update={"recipe": source.card.recipe}))
        with about(f"The arm '{run.arm}'"):
            return self.stages.fitted(run)

    def _train(self, title: str, runs: list[tuple[Run, Model | Failed | None]]) -> list[Model | Failed]:
        """Return each run's model, given its starting one. Runs with the same plan share a training."""
        plans = [start if isinstance(start, Failed) else self._plan(run, start) for run, start in runs]
        root = self.stages.root
        work = {plan.key: partial(tasks.train, root, plan, self.device) for plan in plans if isinstance(plan, Plan)}
        trained = self.stages.do(title, work)
        return [trained[plan.key] if isinstance(plan, Plan) else plan for plan in plans]

    def _plan(self, run: Run, start: Model | None) -> Plan | Model | Failed:
        if start and run.optimisation is None:
            return start
        return attempt(partial(self.stages.plan, run, start, "prepablation study"), stops_on_shortage=True)

    def _describe(self, runs: list[Run]) -> dict[Path, Description | Failed]:
        """Describe each example that is to be scored, by its folder."""
        ready = [
            (one, self.stages.example(run, one))
            for run in runs
            for one in run.scored
            if not self.stages.failure(run, one)
        ]
        work = {example.folder: partial(tasks.describe, self.stages.root, one, example) for one, example in ready}
        return self.stages.do("Measuring contrast", work)

    def _score(self, runs: list[Run], models: list[Model | Failed]) -> list[Outcome | Failure]:
        """Score each run's model on its cases, with one task for each run."""
        root, descriptions = self.stages.root, self._describe(runs)
        outcomes: list[Outcome | Failure] = []
        waiting: list[tuple[Run, LabelledCase, Example, Description, Path]] = []
        scored_by: dict[Path, int] = {}  # Runs with the same model and example share the first one's scores.
        work = {}
        for number, (run, model) in enumerate(zip(runs, models, strict=True)):
            cases: tasks.CasesByFolder = {}
            for labelled in run.scored:
                example = self.stages.example(run, labelled)
                description = self.stages.failure(run, labelled) or descriptions[example.folder]
                if isinstance(description, Failed):
                    outcomes.append(Failure(run, labelled.case, description.cause))
                elif isinstance(model, Failed):
                    outcomes.append(Failure(run, labelled.case, f"its model could not be trained: {model.cause}"))
                else:
                    folder = tasks.score_folder(root, model, run.card, example)
                    waiting.append((run, labelled, example, description, folder))
                    if scored_by.setdefault(folder, number) == number:
                        cases.setdefault(folder, (labelled, example))
            if cases and not isinstance(model, Failed):
                work[number] = partial(tasks.score, root, model, run.card, run.inputs, cases, self.device)

        done = self.stages.do("Scoring", work)
        for run, labelled, example, description, folder in waiting:
            products = done[scored_by[folder]]
            if isinstance(scored := products if isinstance(products, Failed) else products[folder], Failed):
                outcomes.append(Failure(run, labelled.case, scored.cause))
            else:
                outcomes.append(Outcome(run, labelled, example, description, scored, folder / MASK))
        return outcomes


def done_marker(root: Path, run: Run) -> Path:
    """The file that marks a run as done. Only the estimate goes by it; each stage looks for its own products."""
    return root / "done" / run.key
