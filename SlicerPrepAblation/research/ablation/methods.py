"""How an experiment was run, in words: a description of each arm, and the methods paragraph that holds them."""

from collections import Counter

from SlicerPrepAblation.core.grouping import grouped
from SlicerPrepAblation.core.sequences import either
from SlicerPrepAblation.core.text import in_words
from SlicerPrepAblation.research.ablation import words
from SlicerPrepAblation.research.ablation.cohort import Cohort
from SlicerPrepAblation.research.ablation.design import OWN_GROUP, Arm, Design
from SlicerPrepAblation.research.ablation.engine import Failure, Outcome
from SlicerPrepAblation.research.ablation.runs import Run

_ALL_GROUPS, _NO_GRADE = "it learnt from the patients of all groups", "it was not told the grade"
_USUAL_SEEDS = "its seeds were derived from the experiment's alone"
# What goes without saying, unless the baseline does otherwise.
_UNSAID = (_ALL_GROUPS, _NO_GRADE, _USUAL_SEEDS)


def describe_arms(design: Design, runs: dict[str, Run]) -> dict[str, str]:
    """Describe the baseline in full, and each other arm by how it differs. `runs` has a run of each arm."""
    clauses = {arm.name: _clauses(arm, runs[arm.name], design) for arm in design.arms}
    baseline = design.baseline_arm
    usual, described = clauses[baseline.name], {}
    for arm in design.arms:
        own = clauses[arm.name]
        if arm is baseline or bool(arm.model) != bool(baseline.model):
            described[arm.name] = " ".join(
                f"{clause[0].upper()}{clause[1:]}." for clause in own if clause not in _UNSAID
            )
        elif changes := [clause for clause in own if clause not in usual]:
            recipe = runs[arm.name].card.recipe
            briefer = {words.recipe_in_words(recipe): words.recipe_beside(recipe, runs[baseline.name].card.recipe)}
            described[arm.name] = f"As the baseline, except that {'; '.join(briefer.get(c, c) for c in changes)}."
        else:
            described[arm.name] = "As the baseline."
    return described


def _clauses(arm: Arm, run: Run, design: Design) -> list[str]:
    """Say all that makes an arm. Arms that are trained have their clauses on the same topics, as have the others."""
    card = run.card
    blank = [sequence for sequence in card.sequences if sequence not in run.sequences]
    inputs = f"the input was {words.sequences_in_words(run.sequences)}" + (
        f", with {words.sequences_in_words(blank)} left blank" if blank else ""
    )
    if card.needs_one_of:
        inputs += f", of which a case needed only {either(card.needs_one_of)}"
    if card.needs_one_of and run.optimisation and (share := run.optimisation.augmentation.subset_share):
        inputs += f", and {share:.0%} of training patches had a random subset of them"
    network, recipe = words.network_in_words(card.network), words.recipe_in_words(card.recipe)
    if run.optimisation is None:
        is_changed = run.start and arm.settings.recipe not in (None, run.start.card.recipe)
        recipe += ", which is not the model's own recipe" * bool(is_changed)
        model = f"the model “{card.about.name}” ({network}) was run without further training"
        return [inputs, recipe, model, words.prediction_in_words(card)]
    training = words.training_in_words(run.optimisation, card.network)
    if arm.train_on == (OWN_GROUP,):
        patients = f"each {design.group} had a model of its own"
    else:
        patients = f"it learnt only from the {design.group} {in_words(arm.train_on)}" if arm.train_on else _ALL_GROUPS
    grade = "it took the grade as a further input" if card.grading else _NO_GRADE
    origin = _origin(run)
    return [
        inputs,
        recipe,
        f"the network was {network}",
        origin,
        grade,
        patients,
        *training,
        f"its seeds were derived from the number {own}" if (own := arm.settings.optimisation.seed) else _USUAL_SEEDS,
        words.prediction_in_words(card),
    ]


def _origin(run: Run) -> str:
    layers = "all its layers" if run.layers == "all" else "its last layer"
    if run.source and (first := run.source.optimisation):
        budget = words.budget_in_words(first.steps, first.epochs, run.card.network)
        return f"it was pretrained on other patients for {budget}, and then fine-tuned in {layers}"
    if run.start:
        return f"it started from the model “{run.start.card.about.name}”, and was fine-tuned in {layers}"
    return "it started from random weights"


def describe_methods(design: Design, cohort: Cohort, arms: dict[str, str], outcomes: list[Outcome | Failure]) -> str:
    """Write the experiment's part of the methods paragraph. `cohort` has only the cases that the baseline scored."""
    patients, baseline = len({case.patient_key for case in cohort.cases}), design.baseline_arm.name
    groups = Counter(group for _, group in {(c.patient_key, cohort.groups[c.name]) for c in cohort.cases})
    names = {case.name for case in cohort.cases}
    left_out = len({one.case.name for one in outcomes} - names)
    trained = [arm for arm in design.arms if not arm.model]
    repeats = [f"“{arm.name}” {design.seeds_of(arm)} times" for arm in trained if design.seeds_of(arm) > 1]
    sentences = [
        f"We compared {len(arms)} arms on {len(cohort.cases)} cases of {patients} patients"
        + (f" ({', '.join(f'{n} {group}' for group, n in sorted(groups.items()))})." if design.group else "."),
        left_out and f"This leaves out {left_out} more, on which the baseline failed.",
        f"The baseline was “{baseline}”. {arms[baseline]}",
        *(_beside_the_baseline(name, text) for name, text in arms.items() if name != baseline),
        cohort.source and f"Pretraining used {len(cohort.source)} cases of other patients.",
        trained
        and f"{'All arms' if len(trained) == len(arms) else 'The arms that we trained'} shared one {design.folds}-fold "
        f"cross-validation, split by patient{f' and balanced by {design.group}' * bool(design.group)} with the random "
        f"seed {design.seed}. What we fitted or trained saw only its fold's training patients, and was scored on the "
        f"others. In each fold we trained {in_words(repeats)} with different seeds"
        f"{', and the rest once' * (len(repeats) < len(trained))}.",
        *unchecked_models(outcomes),
        *_exceptions([one for one in outcomes if one.case.name in names], list(arms)),
        "Dice was computed on each reference mask's own grid; a missed region scored 0, and a rightly empty one 1.",
    ]
    return " ".join(sentence for sentence in sentences if sentence and isinstance(sentence, str))


def unchecked_models(outcomes: list[Outcome | Failure]) -> list[str]:
    """Give a sentence for each arm whose fixed or starting model lists no training patients."""
    models = {one.run.arm: one.run.start.card for one in outcomes if one.run.start}
    return [
        f"Whom the model of “{arm}” was trained on is not known here; if it saw any of these patients, its scores are "
        "too good."
        for arm, card in models.items()
        if not (card.training and card.training.patients)
    ]


def _exceptions(outcomes: list[Outcome | Failure], arms: list[str]) -> list[str]:
    """Count the cases that did not go as their arm's description says. Arms with equal counts share a sentence."""
    cases = grouped(((one.run.arm, what), one.case.name) for one in outcomes for what in _how_it_differed(one))
    alike = grouped(((len(set(names)), what), arm) for (arm, what), names in cases.items())
    return [
        f"In {'every arm' if len(own) == len(arms) else in_words([f'“{arm}”' for arm in own])}, "
        f"{count} case{'s' * (count > 1)} {what}."
        for (count, what), own in alike.items()
    ]


def _how_it_differed(one: Outcome | Failure) -> list[str]:
    if isinstance(one, Failure):
        return ["failed, and so had no part in training or in the comparison"]
    stripping = next((record.findings for record in one.example.record.steps if record.step == "strip"), {})
    return [
        *(f"lacked the {sequence.name}" for sequence in one.run.sequences if sequence not in one.case.scans),
        *(f"could not be scored in {region}" for region in one.not_assessable),
        *["took the brain mask from the cohort instead of the network"] * bool(stripping.get("given")),
        *["had no skull left to strip"] * bool(stripping.get("already_stripped") and not stripping.get("given")),
    ]


def _beside_the_baseline(name: str, description: str) -> str:
    if description.startswith("As "):
        return f"The arm “{name}” was a{description[1:]}"
    return f"The arm “{name}” was as follows. {description}"
