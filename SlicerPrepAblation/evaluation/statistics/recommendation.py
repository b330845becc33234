"""What to do, in plain words: the cheapest arm that is shown to be no worse than the baseline."""

from dataclasses import dataclass

import numpy as np

from SlicerPrepAblation.core.grouping import grouped
from SlicerPrepAblation.core.text import in_words
from SlicerPrepAblation.evaluation.statistics.comparison import ALPHA, Comparison, Verdict
from SlicerPrepAblation.evaluation.statistics.score_table import ScoreTable

# A smaller saving is within the noise of timing.
NOTABLE_SHARE, NOTABLE_SECONDS = 0.1, 0.1


@dataclass(frozen=True)
class Recommendation:
    """The advice of an analysis. `arm` is `None` if the table has no times to choose by."""

    arm: str | None
    headline: str
    details: list[str]


def seconds_per_case(table: ScoreTable) -> dict[str, float]:
    """The median of each arm's `seconds`, where it has them."""
    times = grouped((score.arm, score.metrics["seconds"]) for score in table.scores if "seconds" in score.metrics)
    return {arm: float(np.median(times[arm])) for arm in table.distinct("arm") if arm in times}


def recommend(
    rows: list[Comparison], groups: dict[str, list[Comparison]], seconds: dict[str, float], margin: float
) -> Recommendation:
    """Recommend the cheapest arm that is no worse than the baseline, or one that is better.

    An arm is no worse if its interval stays above minus the margin in every region, it lacks no score that the baseline
    has, and it is worse in no group.
    """
    baseline = rows[0].arm
    usual = {row.region: row.left_out for row in rows if row.arm == baseline}
    arms = grouped((row.arm, row) for row in rows if row.arm != baseline)
    above = [a for a, own in arms.items() if all(r.ci_low is not None and r.ci_low > -margin for r in own)]
    incomplete = [arm for arm in above if any(row.left_out > usual[row.region] for row in arms[arm])]
    harmed = {row.arm for own in groups.values() for row in own if row.verdict == Verdict.WORSE}
    non_inferior = [arm for arm in above if arm not in incomplete and arm not in harmed]

    populations = {"": rows} | {f", among the patients with {group}": own for group, own in groups.items()}
    details = [
        f"“{arm}” is {verdict} in {regions}{among}."
        for among, own_rows in populations.items()
        for verdict in (Verdict.BETTER, Verdict.WORSE)
        for arm in arms
        if (regions := _regions(own_rows, arm, verdict))
    ]
    if incomplete:
        details.append(f"Not recommended, because scores are missing that the baseline has: {_quoted(incomplete)}.")
    if still_open := [arm for arm in arms if arm not in above and not _regions(rows, arm, Verdict.WORSE)]:
        details.append(
            f"For {_quoted(still_open)}, a loss of {margin:g} Dice can't be ruled out. That is no proof of harm, "
            "and none of safety: it takes more patients or more seeds to tell."
        )
    choice, headline = _cheapest(baseline, non_inferior, seconds, margin)
    # Where the baseline is kept, the evidence is that on the arm that came closest to it.
    closest = max(
        non_inferior or arms, key=lambda arm: min(-1 if row.ci_low is None else row.ci_low for row in arms[arm])
    )
    shown = [choice if choice and choice in arms else closest]
    if better := [arm for arm in non_inferior if _regions(rows, arm, Verdict.BETTER)]:
        best = max(better, key=lambda arm: sum(row.difference or 0 for row in arms[arm]))
        gain = f"better than “{baseline}” in {_regions(rows, best, Verdict.BETTER)}"
        if choice == baseline:
            times = f"It takes {seconds[best]:.1f} seconds per case, against {seconds[baseline]:.1f}."
            choice, headline = best, f"Use “{best}”. It is {gain}, and no worse in any region. {times}"
        else:
            headline += f" “{best}” is {gain}."
        shown = [choice if choice and choice in arms else closest, best]
    elif partly := [arm for arm in arms if _regions(rows, arm, Verdict.BETTER)]:
        headline += f" Better in some region, and so worth a closer look: {_quoted(partly)}."
        shown = [*shown * (choice in arms), partly[0]]
    for arm in dict.fromkeys(shown):
        if differences := [f"{row.region} {with_interval(row)}" for row in arms[arm] if row.difference is not None]:
            headline += f" Dice of “{arm}” less the baseline's: {'; '.join(differences)}."
    return Recommendation(choice, headline, details)


def with_interval(row: Comparison) -> str:
    """Write a difference with its interval and number of patients."""
    interval = (
        "no interval" if row.ci_low is None else f"{1 - ALPHA:.0%} interval {row.ci_low:+.3f} to {row.ci_high:+.3f}"
    )
    return f"{row.difference:+.3f} ({interval}, {row.n} patient{'s' * (row.n != 1)})"


def _regions(rows: list[Comparison], arm: str, verdict: Verdict) -> str:
    found = [f"{row.region} ({row.difference:+.3f})" for row in rows if row.arm == arm and row.verdict == verdict]
    return in_words(found)


def _cheapest(
    baseline: str, non_inferior: list[str], seconds: dict[str, float], margin: float
) -> tuple[str | None, str]:
    no_worse = f"no worse than “{baseline}” (by {margin:g} Dice, in every region)"
    if not non_inferior:
        return baseline, f"Keep “{baseline}”. No other arm is shown to be {no_worse}."
    if not {baseline, *non_inferior} <= set(seconds):
        shown = f"Shown to be {no_worse}: {_quoted(non_inferior)}."
        return None, f"{shown} Use the cheapest; the table has no seconds to choose by."
    cheapest = min(non_inferior, key=seconds.__getitem__)
    saving = seconds[baseline] - seconds[cheapest]
    if saving < max(NOTABLE_SHARE * seconds[baseline], NOTABLE_SECONDS):
        return baseline, f"Keep “{baseline}”. What is shown to be {no_worse} saves no time: {_quoted(non_inferior)}."
    return cheapest, (
        f"Use “{cheapest}”. It is the cheapest arm that is {no_worse}, "
        f"and saves {saving:.1f} of {seconds[baseline]:.1f} seconds per case."
    )


def _quoted(arms: list[str]) -> str:
    return in_words([f"“{arm}”" for arm in arms])
