"""The notices, methods and pictures of an experiment's report: all that it says beyond the scores."""

from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np

from SlicerPrepAblation.core.grouping import grouped
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.core.sequences import Sequence, listed
from SlicerPrepAblation.datasets.cases import Case
from SlicerPrepAblation.datasets.references import read_reference
from SlicerPrepAblation.evaluation.statistics.comparison import LARGE_CHANGE
from SlicerPrepAblation.evaluation.statistics.divergence import RULES
from SlicerPrepAblation.preprocessing.case_state import CaseState
from SlicerPrepAblation.preprocessing.mask_space import drawn_on
from SlicerPrepAblation.reports.comparison_report import Background
from SlicerPrepAblation.reports.pictures import Picture, SliceRenderer
from SlicerPrepAblation.research.ablation.cohort import Cohort, confounding
from SlicerPrepAblation.research.ablation.design import OWN_GROUP, Arm, Design
from SlicerPrepAblation.research.ablation.engine import Failure, Outcome
from SlicerPrepAblation.research.ablation.idle_steps import idle_steps
from SlicerPrepAblation.research.ablation.runs import Run
from SlicerPrepAblation.research.ablation.tabulation import first_seeds, mask_of
from SlicerPrepAblation.research.audit.cohort import Audited, duplicates
from SlicerPrepAblation.research.audit.meanings import summary

WORST_CASES = 3
MAX_DOUBTS = 3


def describe_experiment(
    design: Design, cohort: Cohort, outcomes: list[Outcome | Failure], audited: list[Audited], doubts: list[str]
) -> Background:
    """Gather what the report says beyond the scores. `doubts` are warnings about reference masks."""
    by_case, baseline = first_seeds(outcomes), design.baseline_arm.name
    by_arm = {arm.name: [own[arm.name] for own in by_case.values() if arm.name in own] for arm in design.arms}
    runs = {one.run.arm: one.run for one in outcomes}
    failures = _failures(outcomes, len(design.arms))
    scored = {one.case.name for one in outcomes if isinstance(one, Outcome) and one.run.arm == baseline}
    everyone, cohort = cohort, replace(cohort, cases=[case for case in cohort.cases if case.name in scored])
    notices = [
        design.notice,
        confounding(cohort, design.group),
        cohort.ungrouped and f"Patients left out for having no {design.group}: {cohort.ungrouped}.",
        failures
        and f"Cases that failed in one arm or more: {len({case for case, *_ in failures})}. The report says why.",
        *doubts[:MAX_DOUBTS],
        len(doubts) > MAX_DOUBTS and f"Further warnings about reference masks: {len(doubts) - MAX_DOUBTS}.",
        *_copies_of_baseline(outcomes, baseline),
        *_lacking_sequences(by_arm),
        *idle_steps(by_arm, baseline),
        *_warnings(by_arm),
        *(str(one) for one in duplicates(_by_fold(audited, cohort)) if one.across_splits),
        *(f"Audit: {sentence}" for sentence in summary(one.findings for one in audited if one.findings)),
    ]
    return Background(
        title=design.title,
        notices=[notice for notice in notices if isinstance(notice, str) and notice],
        group=design.group,
        arms={arm.name: _described(arm, runs[arm.name], design) for arm in design.arms},
        divergences={arm: kl for arm, own in by_arm.items() if (kl := _divergences(own))},
        worst_cases=_worst_cases(by_case, baseline),
        failures=failures,
        methods=_methods(design, cohort, outcomes, len(everyone.cases) - len(scored)),
    )


def _by_fold(audited: list[Audited], cohort: Cohort) -> list[Audited]:
    """Give each audited scan its case's fold as its split; the source counts as one more."""

    def with_fold(case: Case) -> Case:
        return replace(case, columns={**case.columns, "split": str(cohort.folds.get(case.name, "source"))})

    return [replace(one, case=with_fold(one.case)) for one in audited]


def _copies_of_baseline(outcomes: list[Outcome | Failure], baseline: str) -> list[str]:
    runs = {id(one.run): one.run for one in outcomes if isinstance(one, Outcome)}.values()
    keys = grouped((run.arm, run.key) for run in runs)
    copies = [arm for arm, own in keys.items() if arm != baseline and set(own) <= set(keys.get(baseline, ()))]
    return [f"“{arm}” has the baseline's settings in effect, so it tests nothing." for arm in copies]


def _lacking_sequences(by_arm: dict[str, list[Outcome]]) -> list[str]:
    counts = {
        arm: sum(not one.case.scans.keys() >= set(one.run.sequences) for one in own) for arm, own in by_arm.items()
    }
    return [f"Cases that “{arm}” scored without all of its sequences: {n}." for arm, n in counts.items() if n]


def _failures(outcomes: list[Outcome | Failure], arms: int) -> list[tuple[str, str, str]]:
    """List each failed case with its arms and the cause, once however many seeds it failed in."""
    failed = dict.fromkeys(((one.case.name, one.cause), one.run.arm) for one in outcomes if isinstance(one, Failure))
    found = grouped(failed.keys())
    return [
        (case, "all" if len(own) == arms else ", ".join(own), cause) for (case, cause), own in sorted(found.items())
    ]


def _warnings(by_arm: dict[str, list[Outcome]]) -> list[str]:
    """Preprocessing's warnings, by the number of cases, with one case's words for each kind."""
    kinds: dict[str, dict[str, str]] = defaultdict(dict)
    for own in by_arm.values():
        for one in own:
            for warning in one.example.record.warnings:
                kinds["".join(filter(str.islower, warning))].setdefault(one.case.name, warning)
    return [
        f"{case}{f', and likewise {len(cases) - 1} more' * (len(cases) > 1)}: {warning.replace(' in the pictures', '')}"
        for cases in kinds.values()
        for case, warning in [min(cases.items())]
    ]


def _divergences(outcomes: list[Outcome]) -> dict[str, float]:
    """Average the divergences by each rule over each patient's visits, and then over the patients."""
    known = ((one.case.patient_key, one.description.divergences) for one in outcomes if one.description.divergences)
    by_patient = grouped((patient, [own[rule] for rule in RULES]) for patient, own in known)
    means = [np.mean(visits, axis=0) for visits in by_patient.values()]
    return dict(zip(RULES, np.mean(means, axis=0).tolist(), strict=True)) if means else {}


def _described(arm: Arm, run: Run, design: Design) -> str:
    steps = ", ".join(
        _with_changes(step.step, step.model_dump(mode="json", exclude_defaults=True)) for step in run.card.recipe
    )
    words = [f"{listed(run.sequences)}; {steps}."]
    if run.optimisation is None:
        blank = [sequence for sequence in run.card.sequences if sequence not in run.sequences]
        changes = [f", with {listed(blank)} blank"] * bool(blank)
        if run.start and arm.settings.recipe not in (None, run.start.card.recipe):
            changes.append(", with another recipe than its own")
        return " ".join([*words, f"The model “{run.card.about.name}”, not trained again{''.join(changes)}."])
    settings = run.optimisation
    budget = f"{settings.steps} steps" if settings.steps else f"{settings.epochs} epochs"
    others = arm.settings.optimisation.model_dump(
        exclude_unset=True, exclude={"steps", "epochs", "seed", "augmentation"}
    )
    network = _with_changes(run.card.network.name, run.card.network.model_dump(mode="json", exclude_defaults=True))
    is_plain = not settings.augmentation.model_dump(exclude_defaults=True)
    words.append(f"{network}, {_with_changes(budget, others)}, {'without' if is_plain else 'with'} augmentation.")
    if arm.train_on:
        words.append(
            f"A model per {design.group}." if arm.train_on == (OWN_GROUP,) else f"Trained on {', '.join(arm.train_on)}."
        )
    if run.source or run.start:
        origin = f"“{run.start.card.about.name}”" if run.start else "a model trained on the source"
        words.append(f"Fine-tuned from {origin}, in {'all layers' if run.layers == 'all' else 'the last layer'}.")
    return " ".join(words)


def _with_changes(name: str, parameters: dict) -> str:
    told = [f"{key} {value}" for key, value in parameters.items() if key not in ("landmarks", "weights", "arguments")]
    return f"{name} ({', '.join(told)})" if told else name


def _methods(design: Design, cohort: Cohort, outcomes: list[Outcome | Failure], left_out: int) -> str:
    """Write the methods paragraph. `cohort` has only the cases that the baseline scored."""
    patients = len({case.patient_key for case in cohort.cases})
    groups = Counter(group for _, group in {(c.patient_key, cohort.groups[c.name]) for c in cohort.cases})
    seeds = {arm.name: design.seeds_of(arm) for arm in design.arms if not arm.model and design.seeds_of(arm) > 1}
    devices = sorted({one.scored.device.upper() for one in outcomes if isinstance(one, Outcome)})
    sentences = [
        f"The experiment has {len(cohort.cases)} cases of {patients} patients"
        + (f" ({', '.join(f'{n} {group}' for group, n in sorted(groups.items()))})." if design.group else "."),
        left_out and f"Cases that failed in the baseline, and are in no comparison: {left_out} more.",
        f"All arms share {design.folds} folds, split by patient with the seed {design.seed}.",
        "Whatever was fitted or trained, early stopping included, saw only its fold's training patients.",
        seeds
        and "Trainings were repeated with seeds derived from that one: "
        + ", ".join(f"{count} times for “{arm}”" for arm, count in seeds.items())
        + ".",
        cohort.source and f"Pretraining used {len(cohort.source)} cases of other patients.",
        "Scores are out of fold, on each reference mask's own grid.",
        "A missed region has Dice 0, and one that is rightly empty 1.",
        f"Seconds are medians of preprocessing and prediction, with one thread, on the {' and '.join(devices)}.",
    ]
    return " ".join(sentence for sentence in sentences if isinstance(sentence, str))


def _worst_cases(by_case: dict[str, dict[str, Outcome]], baseline: str) -> dict[str, list[Picture]]:
    """The baseline's lowest scores in the first region, and any large drops from it in any arm."""

    def dice(outcome: Outcome) -> float:
        return next(iter(outcome.scored.scores.values())).dice

    pairs = [
        (own[baseline], min((one for arm, one in own.items() if arm != baseline), key=dice))
        for own in by_case.values()
        if baseline in own and len(own) > 1
    ]
    lowest = sorted(pairs, key=lambda pair: dice(pair[0]))[:WORST_CASES]
    drops = sorted((p for p in pairs if not any(p is q for q in lowest)), key=lambda p: dice(p[1]) - dice(p[0]))
    drops = [(base, other) for base, other in drops if dice(base) - dice(other) >= LARGE_CHANGE]
    found = {}
    for why, chosen in (("among the baseline's lowest scores", lowest), ("a large drop", drops[:WORST_CASES])):
        for base, other in chosen:
            reference = read_reference(base.case)
            sequence = _scan_to_show(base, reference)
            renderer = SliceRenderer(CaseState(base.case.read([sequence])))
            region, through = next(iter(base.scored.scores)), renderer.focus_mm(reference)
            masks = {f"Reference, on {sequence.name}": reference}
            masks |= {f"{one.run.arm}: {region} {dice(one):.2f}": mask_of(one) for one in (base, other)}
            found[f"{base.case.name}: {why}"] = [
                renderer.overlay(m, sequence, "axial", through, t) for t, m in masks.items()
            ]
    return found


def _scan_to_show(outcome: Outcome, reference: Mask) -> Sequence:
    """Choose the scan that the reference was drawn on, or the FLAIR, which shows more, if the head had not moved."""
    findings = next((record.findings for record in outcome.example.record.steps if record.step == "align"), {})
    is_still = all(isinstance(one, dict) and one["already_aligned"] for one in findings.values())
    present = outcome.case.inputs(*outcome.run.inputs)
    own = drawn_on(outcome.case, reference) or present[0]
    return Sequence.FLAIR if is_still and {own, Sequence.FLAIR} <= set(present) else own
