"""An experiment as a list of runs: one for each arm, seed and fold, and for each group if each has its own model."""

from dataclasses import dataclass, replace

import numpy as np

from SlicerPrepAblation.core.errors import InputError, about
from SlicerPrepAblation.core.labels import LabelScheme
from SlicerPrepAblation.core.sequences import Sequence, listed
from SlicerPrepAblation.models.card import Card
from SlicerPrepAblation.models.folder import Model, open_model
from SlicerPrepAblation.preprocessing.recipe import has_step, recipe_key, with_step
from SlicerPrepAblation.preprocessing.steps.fusion import Fuse
from SlicerPrepAblation.research.ablation.cohort import Cohort
from SlicerPrepAblation.research.ablation.design import OWN_GROUP, Arm, Design
from SlicerPrepAblation.storage.digests import digest
from SlicerPrepAblation.training import new_card
from SlicerPrepAblation.training.labelled_cases import Inputs, LabelledCase, Sequences, scheme_to_learn
from SlicerPrepAblation.training.leaks import duplicates_among
from SlicerPrepAblation.training.runs import TrainingRun
from SlicerPrepAblation.training.settings import Optimisation


@dataclass(frozen=True, kw_only=True)
class Run(TrainingRun):
    """One arm's run for a seed and a fold. `source` is the run that makes its starting model, if it is pretrained."""

    arm: str
    seed: int | None = None
    fold: int | None = None
    source: "Run | None" = None

    @property
    def key(self) -> str:
        """A digest that names the run before anything has been fitted."""
        cases = [[[one.key(self.sequences, ()), one.mask] for one in group] for group in (self.training, self.scored)]
        card = self.card.model_dump(mode="json", include={"network", "grading", "prediction", "needs_one_of"})
        origin = [self.start and self.start.fingerprint, self.source and self.source.key, self.layers]
        settings = self.optimisation and self.optimisation.model_dump(mode="json")
        return digest([cases, card, recipe_key(self.card.recipe), origin, settings])[:32]


def sequences_needed(design: Design, cohort: Cohort) -> set[Sequence]:
    """Return the sequences that any arm reads."""
    return {sequence for arm in design.arms for sequence in inputs_of(arm, model_of(arm), cohort.sequences).sequences}


def list_runs(design: Design, cohort: Cohort, cases: list[LabelledCase], source: list[LabelledCase]) -> list[Run]:
    """Lay out the runs of every arm on the cohort's readable `cases`, and refuse any leak between patients."""
    _check_patients(cases, source)
    runs = []
    for arm in design.arms:
        with about(f"The arm '{arm.name}'"):
            model = model_of(arm)
            if seen := model and next(
                (one for one in cases if one.identifiers.are_known_to(model.card, one.case)), None
            ):
                raise InputError(
                    f"its model was trained on {seen.name}, whom the experiment would score. "
                    "Leave that model's patients out with 'where', or use another model."
                )
            sequences = inputs_of(arm, model, cohort.sequences).sequences
            scheme = scheme_to_learn(cases, source, design.scheme, arm.settings.binary_masks)
            card = _fixed_card(arm, model) if arm.model and model else _new_card(arm, model, sequences, scheme)
            if arm.settings.grade == "input" and not arm.model:
                new_card.check_grades(cases)
            pattern = Run(arm=arm.name, card=card, sequences=sequences, start=model)
            runs += _runs_of(arm, pattern, design, cohort, cases, source)
    return runs


def model_of(arm: Arm) -> Model | None:
    """Open the arm's fixed or starting model, if it has one."""
    return open_model(arm.model) if arm.model else new_card.starting_model(arm.settings)


def inputs_of(arm: Arm, model: Model | None, present: set[Sequence]) -> Inputs:
    """Return what an arm reads, in a cohort where the sequences `present` occur."""
    if not (arm.model and model):
        sequences = new_card.sequences_of(arm.settings, model, present)
        return Inputs.among(sequences, new_card.needs_of(arm.settings, model, sequences))
    if not set(arm.settings.sequences) <= set(model.card.sequences):
        raise InputError(
            f"The model of the arm '{arm.name}' takes only {listed(model.card.sequences)}. Name no others."
        )
    sequences = tuple(s for s in model.card.sequences if s in (arm.settings.sequences or model.card.sequences))
    return Inputs.among(sequences, model.card.needs_one_of)


def _fixed_card(arm: Arm, model: Model) -> Card:
    recipe = arm.settings.recipe or model.card.recipe
    for step in model.card.recipe:
        if isinstance(step, Fuse) and not has_step(recipe, Fuse):
            recipe = with_step(recipe, step)
    changes = arm.settings.prediction.model_dump(exclude_unset=True)
    return model.card.model_copy(
        update={"recipe": recipe, "prediction": model.card.prediction.model_copy(update=changes)}
    )


def _new_card(arm: Arm, start: Model | None, sequences: Sequences, scheme: LabelScheme) -> Card:
    if arm.settings.grade == "separate":
        raise InputError(f"here, a model per grade is group = 'grade' with train_on = '{OWN_GROUP}'. Write that.")
    return new_card.card_for(arm.settings, start, sequences, scheme)


def _runs_of(
    arm: Arm, pattern: Run, design: Design, cohort: Cohort, cases: list[LabelledCase], source: list[LabelledCase]
) -> list[Run]:
    def members(groups: tuple[str, ...], fold: int, *, inside: bool) -> tuple[LabelledCase, ...]:
        wanted = {group.casefold() for group in groups or cohort.groups.values()}
        of_groups = (one for one in cases if cohort.groups[one.name].casefold() in wanted)
        return tuple(one for one in of_groups if (cohort.folds[one.name] == fold) == inside)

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


def _trained(run: Run, arm: Arm, design: Design, source: list[LabelledCase]) -> Run:
    """Give a run its optimisation and any source run.

    Each seed and fold draws its own numbers, so that their trainings are independent. Arms share them.
    """

    def seeded(*purpose: int) -> Optimisation:
        entropy = [design.seed, arm.settings.optimisation.seed, run.seed or 0, run.fold or 0, *purpose]
        return arm.settings.optimisation.model_copy(
            update={"seed": int(np.random.default_rng(entropy).integers(2**31))}
        )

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


def _check_patients(cases: list[LabelledCase], source: list[LabelledCase]) -> None:
    """Refuse a patient who could be on both sides of a split, under whatever name."""
    shared = {one.case.patient_key for one in cases}
    for pair in duplicates_among([(one.case, one.identifiers) for one in (*cases, *source)]):
        if pair.later < len(cases):
            earlier, later = cases[pair.earlier].case, cases[pair.later].case
            raise InputError(
                f"{later.name}: it has {pair.shared} {earlier.name}. Remove one, or give both one 'patient'."
            )
        if pair.earlier < len(cases):
            shared.add(source[pair.later - len(cases)].case.patient_key)
    if both := next((one for one in source if one.case.patient_key in shared), None):
        raise InputError(
            f"{both.name}: this patient is both in the source and among those scored. Narrow one with 'where'."
        )
