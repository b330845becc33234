"""The whole analysis of a table of scores: comparisons, times and a recommendation."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.evaluation.statistics.comparison import Comparison, compare
from SlicerPrepAblation.evaluation.statistics.recommendation import Recommendation, recommend, seconds_per_case
from SlicerPrepAblation.evaluation.statistics.score_table import ScoreTable


@dataclass(frozen=True)
class Analysis:
    """An analysed table. `rows` compare each arm with the baseline.

    `groups` has the same comparisons within each group, and `controls` those with other arms than the baseline.
    """

    table: ScoreTable
    margin: float
    rows: list[Comparison]
    groups: dict[str, list[Comparison]]
    controls: dict[str, list[Comparison]]
    seconds: dict[str, float]
    advice: Recommendation

    @property
    def baseline(self) -> str:
        return self.rows[0].arm


def analyse(table: ScoreTable, baseline: str, margin: float, against: Mapping[str, str] | None = None) -> Analysis:
    """Compare every arm with the baseline and recommend one. `against` names a further control for some arms."""
    rows, groups, controls = compare(table, baseline, margin), {}, {}
    for name in table.distinct("group") if len(table.distinct("group")) > 1 else ():
        with suppress(InputError):  # A group in which the baseline has no scores.
            groups[name] = compare(table.of_group(name), baseline, margin)
    for control in dict.fromkeys((against or {}).values()):
        with suppress(InputError):
            arms = {control, *(arm for arm, its in (against or {}).items() if its == control)}
            controls[control] = [row for row in compare(table, control, margin) if row.arm in arms]
    seconds = seconds_per_case(table)
    return Analysis(table, margin, rows, groups, controls, seconds, recommend(rows, groups, seconds, margin))
