"""A study as a list of runs: one for each arm, seed and fold, and for each group where an arm has a model per group."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from SlicerPrepAblation.core.errors import InputError, about
from SlicerPrepAblation.core.labels import RegionKey
from SlicerPrepAblation.core.sequences import Sequence, listed
from SlicerPrepAblation.models.card import Card
from SlicerPrepAblation.models.folder import Model, open_model
from SlicerPrepAblation.preprocessing.recipe import has_step, recipe_key, with_step
from SlicerPrepAblation.preprocessing.steps.fusion import Fuse
from SlicerPrepAblation.research.ablation.cohort import Cohort
from SlicerPrepAblation.research.ablation.design import OWN_GROUP, Arm, Design
from SlicerPrepAblation.storage.files import digest
from SlicerPrepAblation.training import new_card as drafting
from SlicerPrepAblation.training.leaks import twins
from SlicerPrepAblation.training.settings import Optimisation
from SlicerPrepAblation.training.splits import hold_out
from SlicerPrepAblation.training.store import KnownCase, Sequences


@dataclass(frozen=True)
class Run:
    """Whatever is fitted or trained sees only `training`. Without an `optimisation`, `start` runs as it is.

    `sequences` are those that are read; any other of the card's is left blank. `source` makes the starting model.
    """

    arm: str
    seed: int | None
    fold: int | None
    card: Card
    sequences: Sequences
    training: tuple[KnownCase, ...]
    scored: tuple[KnownCase, ...]
    optimisation: Optimisation | None = None
    start: Model | None = None
    source: "Run | None" = None
    layers: Literal["all", "last"] = "all"

    @property
    def key(self) -> str:
        """Names the run before anything has been fitted."""
        cases = [[[k.key(self.sequences, ()), k.mask] for k in group] for group in (self.training, self.scored)]
        card = self.card.model_dump(mode="json", include={"network", "grading", "prediction", "needs_one_of"})
        origin = [self.start and self.start.fingerprint, self.source and self.source.key, self.layers]
        settings = self.optimisation and self.optimisation.model_dump(mode="json")
        return digest([cases, card, recipe_key(self.card.recipe), origin, settings])[:32]


def sequences_needed(design: Design, cohort: Cohort) -> set[Sequence]:
    present = {sequence for case in cohort.cases for sequence in case.scans}
    return {sequence for arm in design.arms for sequence in read_by(arm, model_of(arm), present)}


def list_runs(design: Design, cohort: Cohort, known: list[KnownCase], source: list[KnownCase]) -> list[Run]:
    _check_patients(known, source)
    present = {sequence for case in cohort.cases for sequence in case.scans}
    runs = []
    for arm in design.arms:
        with about(f"The arm '{arm.name}'"):
            model = model_of(arm)
            if seen := model and next((k for k in known if k.marks.are_known_to(model.card, k.case)), None):
                raise InputError(
                    f"its model was trained on {seen.case.name}, whom the study would score. "
                    "Leave that model's patients out with 'where', or use another model."
                )
            sequences = read_by(arm, model, present)
            card = (
                _fixed_card(arm, model) if arm.model and model else _new_card(arm, model, sequences, known[0].regions)
            )
            if arm.settings.grade == "input" and not arm.model:
                drafting.check_grades(known)
            pattern = Run(arm.name, None, None, card, sequences, (), (), start=model)
            runs += _runs_of(arm, pattern, design, cohort, known, source)
    return runs


def model_of(arm: Arm) -> Model | None:
    return open_model(arm.model) if arm.model else drafting.starting_model(arm.settings)


def read_by(arm: Arm, model: Model | None, present: set[Sequence]) -> Sequences:
    if not (arm.model and model):
        return drafting.sequences_of(arm.settings, model, present)
    if not set(arm.settings.sequences) <= set(model.card.sequences):
        raise InputError(
            f"The model of the arm '{arm.name}' takes only {listed(model.card.sequences)}. Name no others."
        )
    return tuple(s for s in model.card.sequences if s in (arm.settings.sequences or model.card.sequences))


def _fixed_card(arm: Arm, model: Model) -> Card:
    recipe = arm.settings.recipe or model.card.recipe
    for step in model.card.recipe:
        if isinstance(step, Fuse) and not has_step(recipe, Fuse):
            recipe = with_step(recipe, step)
    changes = arm.settings.prediction.model_dump(exclude_unset=True)
    return model.card.model_copy(
        update={"recipe": recipe, "prediction": model.card.prediction.model_copy(update=changes)}
    )


def _new_card(arm: Arm, start: Model | None, sequences: Sequences, regions: tuple[RegionKey, ...]) -> Card:
    if arm.settings.grade == "separate":
        raise InputError(f"in a study, a model per grade is group = 'grade' with train_on = '{OWN_GROUP}'. Write that.")
    return drafting.draft_card(arm.settings, start, sequences, regions)


def _runs_of(
    arm: Arm, pattern: Run, design: Design, cohort: Cohort, known: list[KnownCase], source: list[KnownCase]
) -> list[Run]:
    def members(groups: tuple[str, ...], fold: int, *, inside: bool) -> tuple[KnownCase, ...]:
        wanted = {group.casefold() for group in groups or cohort.groups.values()}
        return tuple(
            k
            for k in known
            if cohort.groups[k.case.name].casefold() in wanted and (cohort.folds[k.case.name] == fold) == inside
        )

    per_group = arm.train_on == (OWN_GROUP,)
    divisions = [((g,), (g,)) for g in sorted(set(cohort.groups.values()))] if per_group else [(arm.train_on, ())]
    runs = []
    for seed in [None] if arm.model else range(1, design.seeds_of(arm) + 1):
        for fold in range(1, design.folds + 1):
            for trained, scored in divisions:
                training, tested = members(trained, fold, inside=False), members(scored, fold, inside=True)
                if not training:
                    raise InputError(f"fold {fold} leaves it no patient to train on. Use larger groups.")
                run = replace(pattern, seed=seed, fold=fold, training=training, scored=tested)
                runs += [run if seed is None else _trained(run, arm, design, source)] * bool(tested)
    return runs


def _trained(run: Run, arm: Arm, design: Design, source: list[KnownCase]) -> Run:
    """Each seed and fold draws its own numbers, so that their trainings are independent. Arms share them."""

    def seeded(*purpose: int) -> Optimisation:
        entropy = [design.seed, arm.settings.optimisation.seed, run.seed or 0, run.fold or 0, *purpose]
        return arm.settings.optimisation.model_copy(
            update={"seed": int(np.random.default_rng(entropy).integers(2**31))}
        )

    if arm.settings.optimisation.patience:
        hold_out(list(run.training), 0)  # It refuses too few patients.
    start = arm.settings.start
    layers = arm.pretrained or (start.layers if start else None)
    run = replace(run, optimisation=seeded().completed(run.card.network, layers), layers=layers or "all")
    if not (arm.pretrained and design.source):
        return run
    budget = design.source.model_dump(include={"steps", "epochs"})
    # Each fold has its own source model too: the luck of a shared one would not average out.
    first = seeded(1).model_copy(update=budget if any(budget.values()) else {}).completed(run.card.network, None)
    return replace(
        run, source=replace(run, fold=None, training=tuple(source), scored=(), optimisation=first, layers="all")
    )


def _check_patients(known: list[KnownCase], source: list[KnownCase]) -> None:
    """No patient may be on both sides of a split, under whatever name."""
    if odd := next((one for one in known if one.regions != known[0].regions), None):
        raise InputError(f"{odd.case.name}: the cohort mixes glioma masks with binary ones. Study one kind.")
    shared = {one.case.patient_key for one in known}
    for pair in twins([(one.case, one.marks) for one in (*known, *source)]):
        if pair.later < len(known):
            earlier, later = known[pair.earlier].case, known[pair.later].case
            raise InputError(
                f"{later.name}: it has {pair.shared} {earlier.name}. Remove one, or give both one 'patient'."
            )
        if pair.earlier < len(known):
            shared.add(source[pair.later - len(known)].case.patient_key)
    for one in source:
        with about(one.case.name):
            if one.case.patient_key in shared:
                raise InputError("this patient is both in the source and among those scored. Narrow one with 'where'.")
            if one.regions != known[0].regions:
                raise InputError(
                    "the source has another kind of mask than the cohort. Use 'start' with a trained model."
                )
