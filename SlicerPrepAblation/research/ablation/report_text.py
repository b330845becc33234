"""The notices, methods and pictures of an experiment's report: all that it says beyond the scores."""

from collections import defaultdict
from dataclasses import replace
from importlib import metadata

import numpy as np

from SlicerPrepAblation.core.grouping import grouped
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.datasets.cases import Case
from SlicerPrepAblation.datasets.references import read_reference
from SlicerPrepAblation.evaluation.statistics.comparison import LARGE_CHANGE
from SlicerPrepAblation.evaluation.statistics.divergence import RULES
from SlicerPrepAblation.preprocessing.case_state import CaseState
from SlicerPrepAblation.preprocessing.mask_space import drawn_on
from SlicerPrepAblation.reports.comparison_report import Background
from SlicerPrepAblation.reports.pictures import Picture, SliceRenderer
from SlicerPrepAblation.research.ablation.cohort import Cohort, confounding
from SlicerPrepAblation.research.ablation.design import Design
from SlicerPrepAblation.research.ablation.engine import Failure, Outcome
from SlicerPrepAblation.research.ablation.idle_steps import idle_steps
from SlicerPrepAblation.research.ablation.methods import describe_arms, describe_methods, unchecked_models
from SlicerPrepAblation.research.ablation.tabulation import first_seeds, mask_of
from SlicerPrepAblation.research.audit.cohort import Audited, duplicates
from SlicerPrepAblation.research.audit.meanings import summary
from SlicerPrepAblation.storage.versions import versions

WORST_CASES = 3
MAX_DOUBTS = 3


def describe_experiment(
    design: Design, cohort: Cohort, outcomes: list[Outcome | Failure], audited: list[Audited], doubts: list[str]
) -> Background:
    """Gather what the report says beyond the scores. `doubts` are warnings about reference masks."""
    by_case, baseline = first_seeds(outcomes), design.baseline_arm.name
    by_arm = {arm.name: [own[arm.name] for own in by_case.values() if arm.name in own] for arm in design.arms}
    arms = describe_arms(design, {one.run.arm: one.run for one in outcomes})
    failures = _failures(outcomes, len(design.arms))
    scored = {one.case.name for one in outcomes if isinstance(one, Outcome) and one.run.arm == baseline}
    cohort = replace(cohort, cases=[case for case in cohort.cases if case.name in scored])
    uses_monai = any(one.run.card.network.name in ("nnunet", "unetr", "monai") for one in outcomes)
    notices = [
        design.notice,
        *unchecked_models(outcomes),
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
        arms=arms,
        divergences={arm: kl for arm, own in by_arm.items() if (kl := _divergences(own))},
        worst_cases=_worst_cases(by_case, baseline),
        failures=failures,
        methods=describe_methods(design, cohort, arms, outcomes),
        versions=versions() | ({"monai": metadata.version("monai")} if uses_monai else {}),
        devices=sorted({one.scored.device.upper() for one in outcomes if isinstance(one, Outcome)}),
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
    is_aligned = any(record.step == "align" for record in outcome.example.record.steps)
    return Sequence.FLAIR if is_still and Sequence.FLAIR in present and (own in present or not is_aligned) else own
