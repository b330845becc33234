"""Ratings of masks, from 1 (perfect) through 2 (acceptable) to 3 (unacceptable).

A patient's masks, visits and ratings are not independent, so every interval and test counts patients.
"""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

import numpy as np
from scipy import stats

from SlicerPrepAblation.core.grouping import grouped, means_by_key
from SlicerPrepAblation.evaluation.statistics.comparison import ALPHA, Verdict

PERFECT, ACCEPTABLE, UNACCEPTABLE = LEVELS = (1, 2, 3)
MIN_JACKKNIFE_PATIENTS = 5


@dataclass(frozen=True)
class Rating:
    """One rater's rating of one mask. `dice` is that mask's against the reference, by region."""

    rater: str
    patient: str
    case: str
    source: str
    rating: int
    dice: Mapping[str, float]


class Pair(NamedTuple):
    """Two values that belong to one mask of a patient."""

    patient: str
    first: float
    second: float


def shares(ratings: list[Rating], sources: Iterable[str], raters: Sequence[str]) -> list[dict]:
    """The shares of each source's masks that were rated perfect and acceptable, as means over patients.

    There is a row for all raters together, and one for each if there are several.
    """
    rows = []
    for source, rater in itertools.product(sources, ["", *raters] if len(raters) > 1 else [""]):
        if own := [one for one in ratings if one.source == source and rater in ("", one.rater)]:
            row = {"source": source, "rater": rater, "ratings": len(own), "patients": len({r.patient for r in own})}
            for name, worst in (("perfect", PERFECT), ("acceptable", ACCEPTABLE)):
                means = means_by_key((one.patient, one.rating <= worst) for one in own).values()
                low, high = wilson(fmean(means), len(means))
                row |= {name: fmean(means), f"{name}_low": low, f"{name}_high": high}
            rows.append(row)
    return rows


def wilson(share: float, n: int) -> tuple[float, float]:
    """Wilson's interval of a share. It errs on the wide side for patients whose own shares lie between 0 and 1."""
    z = float(stats.norm.isf(ALPHA / 2))
    middle, reach = share + z**2 / (2 * n), z * (share * (1 - share) / n + (z / (2 * n)) ** 2) ** 0.5
    return max((middle - reach) / (1 + z**2 / n), 0), min((middle + reach) / (1 + z**2 / n), 1)


def comparisons(ratings: list[Rating], sources: Iterable[str]) -> list[dict]:
    """Compare every two sources by the exact sign test, over the cases in which one rater has rated both.

    `better_share` is of the patients with a difference. Its interval and p are Bonferroni-adjusted over the pairs.
    """
    given = {(one.rater, one.case, one.source): one.rating for one in ratings}
    found = {}
    for source, other in itertools.combinations(sources, 2):
        both = (one for one in ratings if one.source == source and (one.rater, one.case, other) in given)
        if changes := means_by_key((one.patient, one.rating - given[one.rater, one.case, other]) for one in both):
            found[source, other] = np.round(list(changes.values()), 9)
    rows = []
    for (source, other), differences in found.items():
        better, worse = int(np.sum(differences < 0)), int(np.sum(differences > 0))
        share, low, high, p = None, None, None, 1.0
        if better + worse:
            test = stats.binomtest(better, better + worse)
            share, p = float(test.statistic), min(float(test.pvalue) * len(found), 1)
            low, high = map(float, test.proportion_ci(1 - ALPHA / len(found)))
        verdict = Verdict.UNDECIDED if p >= ALPHA else Verdict.BETTER if better > worse else Verdict.WORSE
        rows.append(
            {"source": source, "against": other, "patients": len(differences), "difference": float(differences.mean())}
            | {"better": better, "same": len(differences) - better - worse, "worse": worse, "better_share": share}
            | {"ci_low": low, "ci_high": high, "p_adjusted": p, "verdict": verdict}
        )
    return rows


def agreements(ratings: list[Rating], raters: Iterable[str]) -> list[dict]:
    """Measure how well every two raters agree, over the masks that both have rated."""
    given = {(one.rater, one.case, one.source): one.rating for one in ratings}
    rows = []
    for rater, other in itertools.combinations(raters, 2):
        if pairs := [
            Pair(one.patient, one.rating, given[other, one.case, one.source])
            for one in ratings
            if one.rater == rater and (other, one.case, one.source) in given
        ]:
            rows.append(
                {"rater": rater, "other": other, "masks": len(pairs), "same": fmean(a == b for _, a, b in pairs)}
                | _jackknifed("kappa", weighted_kappa, pairs)
                | {"quadratic_kappa": weighted_kappa(pairs, power=2)}
            )
    return rows


def weighted_kappa(pairs: list[Pair], power: int = 1) -> float | None:
    """Cohen's weighted kappa over all three levels. It is `None` if both raters always gave the same one."""
    seen = np.zeros((len(LEVELS), len(LEVELS)))
    for _, first, second in pairs:
        seen[int(first) - 1, int(second) - 1] += 1
    weights = np.abs(np.subtract.outer(LEVELS, LEVELS)) ** power
    by_chance = np.sum(weights * np.outer(seen.sum(axis=1), seen.sum(axis=0))) / len(pairs)
    return float(1 - np.sum(weights * seen) / by_chance) if by_chance else None


def against_dice(ratings: list[Rating]) -> list[dict]:
    """For each region: Spearman's correlation of a mask's Dice and its mean rating, and each rating's median Dice."""
    rows = []
    for region in dict.fromkeys(region for one in ratings for region in one.dice):
        scored = [one for one in ratings if region in one.dice]
        by_mask = grouped(((one.case, one.source), one) for one in scored)
        pairs = [Pair(own[0].patient, own[0].dice[region], fmean(r.rating for r in own)) for own in by_mask.values()]
        row = {"region": region, "masks": len(pairs)} | _jackknifed("rho", _spearman, pairs)
        for level in LEVELS:
            dice = [one.dice[region] for one in scored if one.rating == level]
            row[f"median_dice_{level}"] = float(np.median(dice)) if dice else None
        rows.append(row)
    return rows


def _spearman(pairs: list[Pair]) -> float | None:
    _, first, second = zip(*pairs, strict=True)
    varies = len(pairs) > 2 and len(set(first)) > 1 and len(set(second)) > 1
    return float(stats.spearmanr(first, second).statistic) if varies else None


def _jackknifed(name: str, measure: Callable[[list[Pair]], float | None], pairs: list[Pair]) -> dict:
    """A coefficient, and its interval from leaving each patient out in turn, if that changes it at all."""
    value, patients = measure(pairs), sorted({pair.patient for pair in pairs})
    row = {name: value, "ci_low": None, "ci_high": None}
    if value is None or len(patients) < MIN_JACKKNIFE_PATIENTS:
        return row
    without = np.array([measure([pair for pair in pairs if pair.patient != left]) for left in patients], float)
    error = float(np.sqrt((len(patients) - 1) * without.var()))
    if error > 1e-9:
        reach = error * float(stats.t.isf(ALPHA / 2, len(patients) - 1))
        row |= {"ci_low": max(value - reach, -1), "ci_high": min(value + reach, 1)}
    return row
