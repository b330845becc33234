"""Taking runs through their stages: fitting, preprocessing, training and scoring."""

from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from SlicerPrepAblation.core.errors import InputError, about
from SlicerPrepAblation.core.labels import RegionKey
from SlicerPrepAblation.datasets.cases import Case
from SlicerPrepAblation.models.folder import Model
from SlicerPrepAblation.preprocessing.recipe import Steps, fit_recipe, recipe_key
from SlicerPrepAblation.preprocessing.step import LearningStep, Observation
from SlicerPrepAblation.research.ablation import tasks
from SlicerPrepAblation.research.ablation.runs import Run
from SlicerPrepAblation.research.ablation.tasks import Description, Failed, Scored
from SlicerPrepAblation.research.ablation.workers import Workers
from SlicerPrepAblation.storage.file_names import MASK
from SlicerPrepAblation.training import new_card as drafting
from SlicerPrepAblation.training.examples import Example
from SlicerPrepAblation.training.plan import Plan
from SlicerPrepAblation.training.splits import hold_out
from SlicerPrepAblation.training.store import KnownCase, Sequences


@dataclass(frozen=True)
class Outcome:
    """One case in one run, whose recipe is fitted."""

    run: Run
    known: KnownCase
    example: Example
    description: Description
    scored: Scored
    mask: Path

    @property
    def case(self) -> Case:
        return self.known.case

    @property
    def not_assessable(self) -> tuple[RegionKey, ...]:
        return tuple(
            region
            for region in self.known.regions
            if region not in self.scored.scores and region in self.run.card.regions
        )


@dataclass(frozen=True)
class Failure:
    run: Run
    case: Case
    cause: str


@dataclass
class Engine:
    """A case that fails in a run is left out of that run's training, and has no score there."""

    workers: Workers
    device: str
    _observations: dict[tuple[str, str], Observation | Failed] = field(default_factory=dict)
    _descriptions: dict[Path, Description | Failed] = field(default_factory=dict)

    def complete(self, runs: list[Run]) -> list[Outcome | Failure]:
        sources = {run.source.key: self._fitted(run.source) for run in runs if run.source}
        fitted = [self._fitted(run, sources[run.source.key] if run.source else None) for run in runs]
        self._prepare([*sources.values(), *fitted])
        for run in sources.values():
            for known in run.training:
                if isinstance(failed := self._descriptions[self._example(run, known).folder], Failed):
                    raise InputError(f"{known.case.name}, in the source: {failed.cause}")
        first = dict(zip(sources, self._train("Pretraining", [(run, None) for run in sources.values()]), strict=True))
        models = self._train("Training", [(run, first[run.source.key] if run.source else run.start) for run in fitted])
        outcomes = self._score(fitted, models)
        for run in (*runs, *(run.source for run in runs if run.source)):
            done_marker(self.workers.root, run).parent.mkdir(exist_ok=True)
            done_marker(self.workers.root, run).touch()
        return outcomes

    def _fitted(self, run: Run, source: Run | None = None) -> Run:
        """A fine-tuned model keeps what its source has fitted."""

        def observe(steps: Steps, step: LearningStep) -> list[Observation]:
            keys = {(k.key(run.sequences, steps), step.model_dump_json()): k for k in run.training}
            self._observations |= self.workers.do(
                "Fitting",
                {
                    key: partial(tasks.observe, self.workers.root, known, run.sequences, steps, step)
                    for key, known in keys.items()
                    if key not in self._observations
                },
            )
            return [seen for key in keys if not isinstance(seen := self._observations[key], Failed)]

        with about(f"The arm '{run.arm}'"):
            recipe = source.card.recipe if source else fit_recipe(run.card.recipe, observe)
        return replace(run, card=run.card.model_copy(update={"recipe": recipe}))

    def _prepare(self, runs: list[Run]) -> None:
        cases: dict[str, KnownCase] = {}
        inputs: dict[str, dict[tuple[Sequences, str], tuple[Sequences, Steps]]] = {}
        for run in runs:
            key = (run.sequences, recipe_key(run.card.recipe))
            for known in (*(run.training if run.optimisation else ()), *run.scored):
                name = known.key(tuple(known.scans), ())  # Cases with the same scans would write the same files.
                cases[name + known.mask] = known
                inputs.setdefault(name + known.mask, {})[key] = (run.sequences, run.card.recipe)
        root = self.workers.root
        work = {name: partial(tasks.prepare, root, cases[name], list(inputs[name].values())) for name in cases}
        for name, products in self.workers.do("Preprocessing", work).items():
            for number, one in enumerate(inputs[name].values()):
                product = products if isinstance(products, Failed) else products[number]
                self._descriptions[cases[name].example(root, *one).folder] = product

    def _example(self, run: Run, known: KnownCase) -> Example:
        example = known.example(self.workers.root, run.sequences, run.card.recipe)
        return replace(example, grade=drafting.grade_of(known)) if run.card.grading else example

    def _train(self, title: str, runs: list[tuple[Run, Model | Failed | None]]) -> list[Model | Failed]:
        """Each run's model, from its starting one. Runs with the same plan share a training."""
        plans = [start if isinstance(start, Failed) else self._plan(run, start) for run, start in runs]
        root = self.workers.root
        work = {plan.key: partial(tasks.train, root, plan, self.device) for plan in plans if isinstance(plan, Plan)}
        trained = self.workers.do(title, work)
        return [trained[plan.key] if isinstance(plan, Plan) else plan for plan in plans]

    def _plan(self, run: Run, start: Model | None) -> Plan | Model | Failed:
        if run.optimisation is None:
            assert start
            return start
        products = [self._descriptions[self._example(run, known).folder] for known in run.training]
        usable = [known for known, one in zip(run.training, products, strict=True) if not isinstance(one, Failed)]
        try:
            if isinstance(first := products[0], Failed) and not usable:
                raise InputError(f"no case could be trained on. {run.training[0].case.name}: {first.cause}")
            sides = hold_out(usable, run.optimisation.seed) if run.optimisation.patience else (usable, [])
        except InputError as error:
            return Failed(str(error))
        learning, stopping = ([self._example(run, known) for known in side] for side in sides)
        record = drafting.training_record(usable, run.optimisation, start, "prepablation study")
        card = run.card.model_copy(update={"training": record})
        return Plan(card, run.optimisation, learning, stopping, start, run.layers)

    def _score(self, runs: list[Run], models: list[Model | Failed]) -> list[Outcome | Failure]:
        root = self.workers.root
        outcomes: list[Outcome | Failure] = []
        waiting: list[tuple[Run, KnownCase, Example, Description, Path]] = []
        work, members = {}, {}
        claimed: set[Path] = set()
        for number, (run, model) in enumerate(zip(runs, models, strict=True)):
            cases = {}
            for known in run.scored:
                example = self._example(run, known)
                if isinstance(description := self._descriptions[example.folder], Failed):
                    outcomes.append(Failure(run, known.case, description.cause))
                elif isinstance(model, Failed):
                    outcomes.append(Failure(run, known.case, f"its model could not be trained: {model.cause}"))
                else:
                    folder = tasks.score_folder(root, model, run.card, example)
                    waiting.append((run, known, example, description, folder))
                    if folder not in claimed:
                        claimed.add(folder)
                        cases[folder] = (known, example)
            if cases and not isinstance(model, Failed):
                members[number] = list(cases)
                work[number] = partial(
                    tasks.score, root, model, run.card, run.sequences, list(cases.values()), self.device
                )

        scores = {
            folder: products if isinstance(products, Failed) else products[position]
            for number, products in self.workers.do("Scoring", work).items()
            for position, folder in enumerate(members[number])
        }
        for run, known, example, description, folder in waiting:
            if isinstance(scored := scores[folder], Failed):
                outcomes.append(Failure(run, known.case, scored.cause))
            else:
                outcomes.append(Outcome(run, known, example, description, scored, folder / MASK))
        return outcomes


def done_marker(root: Path, run: Run) -> Path:
    """Only the estimate goes by these; the stages look for their own products."""
    return root / "done" / run.key
