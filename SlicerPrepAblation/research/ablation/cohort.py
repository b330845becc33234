"""Which cases take part in an experiment, and in which group and fold."""

import random
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.progress import OnProgress
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.datasets.cases import Case
from SlicerPrepAblation.datasets.inputs import find_cases
from SlicerPrepAblation.models.folder import open_model
from SlicerPrepAblation.research.ablation.design import OWN_GROUP, Design, Filter
from SlicerPrepAblation.training.labelled_cases import in_scheme

# The share of patients at sites with only one group, from which the group counts as confounded with the site.
CONFOUNDED_SHARE = 0.5


@dataclass(frozen=True)
class Cohort:
    """The cases to score, and the `source` cases to pretrain on.

    `groups` and `folds` are by case name. `ungrouped` counts the patients who have no value in the group's column.
    """

    cases: list[Case]
    source: list[Case]
    groups: dict[str, str]
    folds: dict[str, int]
    ungrouped: int

    @property
    def sequences(self) -> set[Sequence]:
        """The sequences that any of the cases to score has."""
        return {sequence for case in self.cases for sequence in case.scans}


def read_cohort(design: Design, on_progress: OnProgress) -> Cohort:
    """Find, filter and divide an experiment's cases. Masks are read with `[segments]`, or else with a model's."""
    schemes = (open_model(arm.existing_model).card.label_scheme for arm in design.arms if arm.existing_model)
    scheme = design.scheme or next(filter(None, schemes), None)

    def cases_in(path: Path) -> list[Case]:
        return in_scheme(find_cases(path, design.labels, on_progress, scheme), scheme)

    everyone = cases_in(design.cohort)
    chosen, source = _filtered(everyone, design.where), []
    if design.source:
        source = _filtered(cases_in(design.source.cohort) if design.source.cohort else everyone, design.source.where)
    groups = _groups(chosen, design)
    cases = [case for case in chosen if case.name in groups]
    ungrouped = len({case.patient_key for case in chosen} - {case.patient_key for case in cases})
    return Cohort(cases, source, groups, assign_folds(cases, groups, design.folds, design.seed), ungrouped)


def assign_folds(cases: list[Case], groups: dict[str, str], folds: int, seed: int) -> dict[str, int]:
    """Return each case's fold. Patients are dealt out by group, so that each fold has its share of every group."""
    group_of = {case.patient_key: groups[case.name] for case in cases}
    if len(group_of) < (least := max(folds, 3)):
        raise InputError(
            f"The experiment has {len(group_of)} patients, too few for {folds} folds. Give it at least {least}."
        )
    patients = sorted(group_of)
    random.Random(seed).shuffle(patients)
    fold_of = {patient: 1 + turn % folds for turn, patient in enumerate(sorted(patients, key=group_of.__getitem__))}
    return {case.name: fold_of[case.patient_key] for case in cases}


def confounding(cohort: Cohort, column: str) -> str:
    """Return a sentence for the report if the groups can hardly be told from the sites; else nothing."""
    sites = {
        c.patient_key: (_value(c, "site").casefold(), cohort.groups[c.name]) for c in cohort.cases if _value(c, "site")
    }
    groups_at = Counter(site for site, _ in set(sites.values()))
    alone = sum(groups_at[site] == 1 for site, _ in sites.values())
    has_groups = column.casefold() not in ("", "site") and len(set(cohort.groups.values())) > 1
    if not has_groups or alone <= CONFOUNDED_SHARE * len(sites):
        return ""
    return (
        f"The {column} is confounded with the site: {alone} of {len(sites)} patients come from sites with only one "
        f"{column}. What looks like an effect of the {column} may be one of the scanner or of the labelling."
    )


def _value(case: Case, column: str) -> str:
    columns = {"case": case.name} | {name.casefold(): value for name, value in case.columns.items()}
    return columns.get(column.casefold(), "")


def _check_values(cases: list[Case], column: str, wanted: tuple[str, ...]) -> None:
    present = sorted({_value(case, column) for case in cases} - {""})
    if not present:
        raise InputError(f"The cohort has no values in a column '{column}'. Add it to the table, or name another.")
    if absent := [value for value in wanted if value.casefold() not in map(str.casefold, present)]:
        raise InputError(f"No case has the {column} '{absent[0]}'. Use one of {', '.join(present[:12])}.")


def _filtered(cases: list[Case], where: Filter) -> list[Case]:
    for column, values in where.items():
        _check_values(cases, column, values)
    return [c for c in cases if all(_value(c, col).casefold() in map(str.casefold, v) for col, v in where.items())]


def _groups(cases: list[Case], design: Design) -> dict[str, str]:
    """Each case's group, in the spelling that comes first. A case without one is left out."""
    if not design.group:
        return {case.name: "" for case in cases}
    _check_values(cases, design.group, tuple(g for arm in design.arms for g in arm.train_on if g != OWN_GROUP))
    spellings: dict[str, str] = {}
    groups = {
        case.name: spellings.setdefault(value.casefold(), value)
        for case in cases
        if (value := _value(case, design.group)).casefold() not in ("", "na", "n/a", "nan", "unknown", "-", "?")
    }
    of_patient: dict[str, str] = {}
    for case in cases:
        if case.name in groups and of_patient.setdefault(case.patient_key, groups[case.name]) != groups[case.name]:
            raise InputError(f"{case.name}: another case of this patient has another {design.group}. Keep one of them.")
    return groups
