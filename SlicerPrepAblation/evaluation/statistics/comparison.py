"""Each arm against the baseline, region by region, with a verdict."""

import warnings
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np
from scipy import stats

from SlicerPrepAblation.core.choices import DEFAULT_MARGIN
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.evaluation.statistics.arms import ArmScores, arms_in, paired
from SlicerPrepAblation.evaluation.statistics.intervals import VarianceEstimate, half_width, p_value
from SlicerPrepAblation.evaluation.statistics.score_table import NOT_TRAINED, ScoreTable

ALPHA = 0.05
LARGE_CHANGE = 0.1
# With fewer patients, equal differences are chance as often as not, and the interval would have no width.
MIN_PATIENTS_WITHOUT_SPREAD = 6
_DECIMALS = 12


class Verdict(StrEnum):
    """What the interval of a difference shows, given a margin of equivalence."""

    BASELINE = "baseline"
    EQUIVALENT = "equivalent"
    BETTER = "better"
    WORSE = "worse"
    UNDECIDED = "undecided"


@dataclass(frozen=True)
class Comparison:
    """An arm's Dice against the baseline's, over the `n` patients that both have. `None` can't be computed.

    Intervals and p-values are Bonferroni-adjusted over the region's arms. `left_out` counts the region's cases that
    lack a score on either side.
    """

    region: str
    arm: str
    n: int
    mean: float | None = None
    sd: float | None = None
    difference: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None
    p_adjusted: float | None = None
    verdict: Verdict = Verdict.UNDECIDED
    left_out: int = 0
    median: float | None = None
    q1: float | None = None
    q3: float | None = None
    volume_error_ml: float | None = None
    improved_share: float | None = None
    large_gains: int | None = None
    large_losses: int | None = None
    p_welch_adjusted: float | None = None
    p_wilcoxon_adjusted: float | None = None
    seeds: int = 0
    seed_sd: float | None = None


def compare(table: ScoreTable, baseline: str, margin: float = DEFAULT_MARGIN) -> list[Comparison]:
    """Compare each arm with the baseline. Returns a row for each region and arm, the baseline first."""
    baseline = table.named(baseline)
    if not 0 < margin < 1:
        raise InputError(f"The margin is {margin:g}. Give it in Dice, between 0 and 1, such as 0.02.")
    if len(table.distinct("arm")) < 2:
        raise InputError("The table has only one arm. Add the scores of another to compare with it.")
    if not any(arms_in(table, region)[baseline].by_case() for region in table.distinct("region")):
        raise InputError(f"The baseline '{baseline}' has no case with a score for each of its seeds. Choose another.")
    rows = []
    for region in table.distinct("region"):
        arms = arms_in(table, region)
        cases = len({score.case for arm in arms.values() for score in arm.scores})
        base = arms.pop(baseline)
        family = max(sum(bool(arm.scores) for arm in arms.values()), 1)
        known = [error for arm in arms.values() if (error := arm.seed_error())]
        default_error = base.seed_error() or max(known, default=None)
        rows.append(replace(_with_descriptives(region, baseline, base, base, cases), verdict=Verdict.BASELINE))
        for name, arm in arms.items():
            row = _with_descriptives(region, name, arm, base, cases)
            rows.append(_with_tests(row, *paired(arm, base), _seed_errors(arm, base, default_error), family, margin))
    return rows


def verdict_of(low: float, high: float, margin: float) -> Verdict:
    """Judge the interval of a difference. One that lies inside the margin is equivalent even if it excludes 0."""
    if -margin < low and high < margin:
        return Verdict.EQUIVALENT
    return Verdict.BETTER if low > 0 else Verdict.WORSE if high < 0 else Verdict.UNDECIDED


def _with_descriptives(region: str, name: str, arm: ArmScores, base: ArmScores, cases: int) -> Comparison:
    shared = arm.by_case().keys() & base.by_case().keys()
    dice, errors = (list(arm.by_patient(metric, shared).values()) for metric in ("dice", "volume_error_ml"))
    own = arm.seed_error()
    row = Comparison(region, name, len(dice), left_out=cases - len(shared), seeds=len(set(arm.seeds) - {NOT_TRAINED}))
    if not dice:
        return row
    q1, median, q3 = np.percentile(dice, (25, 50, 75)).tolist()
    return replace(
        row,
        mean=float(np.mean(dice)),
        sd=float(np.std(dice, ddof=1)) if len(dice) > 1 else None,
        median=median,
        q1=q1,
        q3=q3,
        volume_error_ml=float(np.mean(errors)) if errors else None,
        seed_sd=own.variance**0.5 if own else None,
    )


def _seed_errors(arm: ArmScores, base: ArmScores, default_error: VarianceEstimate | None) -> list[VarianceEstimate]:
    """The variance that training adds to a difference. A side that was trained once gets `default_error`."""
    variances: dict[VarianceEstimate, float] = {}
    for side in (arm, base):
        if side.seeds != [NOT_TRAINED] and (error := side.seed_error() or default_error):
            variances[error] = variances.get(error, 0) + error.variance / max(len(side.seeds), 1)
    return [VarianceEstimate(variance, error.freedom) for error, variance in variances.items()]


def _with_tests(
    row: Comparison,
    ours: np.ndarray,
    theirs: np.ndarray,
    seed_errors: list[VarianceEstimate],
    family: int,
    margin: float,
) -> Comparison:
    if not row.n:
        return row
    changes = (ours - theirs).round(_DECIMALS)
    difference = float(changes.mean())
    row = replace(
        row,
        difference=difference,
        improved_share=float(np.mean(changes > 0)),
        large_gains=int(np.sum(changes >= LARGE_CHANGE)),
        large_losses=int(np.sum(changes <= -LARGE_CHANGE)),
    )
    # Two arms that both miss a region in every patient have shown nothing, least of all that either will do.
    if row.n < 2 or not (ours.any() or theirs.any()) or (np.ptp(changes) == 0 and row.n < MIN_PATIENTS_WITHOUT_SPREAD):
        return row
    errors = [VarianceEstimate(float(changes.var(ddof=1)) / row.n, row.n - 1), *seed_errors]
    reach = half_width(errors, ALPHA / family)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # Of scores that don't vary.
        welch = stats.ttest_ind(ours, theirs, equal_var=False).pvalue
        wilcoxon = stats.wilcoxon(changes[changes != 0]).pvalue if changes.any() else 1.0
    p, p_welch, p_wilcoxon = (float(np.fmin(family * one, 1)) for one in (p_value(difference, errors), welch, wilcoxon))
    return replace(
        row,
        ci_low=difference - reach,
        ci_high=difference + reach,
        p_adjusted=p,
        p_welch_adjusted=p_welch,
        p_wilcoxon_adjusted=p_wilcoxon,
        verdict=verdict_of(difference - reach, difference + reach, margin),
    )
