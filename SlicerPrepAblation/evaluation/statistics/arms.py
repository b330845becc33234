"""One arm's scores in one region, by patient and by seed."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from SlicerPrepAblation.core.grouping import grouped, means_by_key
from SlicerPrepAblation.evaluation.statistics.intervals import VarianceEstimate
from SlicerPrepAblation.evaluation.statistics.score_table import Score, ScoreTable


@dataclass(frozen=True)
class ArmScores:
    """The rows of a score table that belong to one arm and one region."""

    scores: list[Score]

    def by_case(self, metric: str = "dice") -> dict[str, float]:
        """Each case's mean over the seeds. A case that any seed failed on is left out, as it would bias the mean."""
        scored = Counter(score.case for score in self.scores if "dice" in score.metrics)
        seeds = len({score.seed for score in self.scores})
        complete = (score for score in self.scores if scored[score.case] == seeds)
        return means_by_key((score.case, score.metrics[metric]) for score in complete if metric in score.metrics)

    def by_patient(self, metric: str = "dice", cases: Collection[str] | None = None) -> dict[str, float]:
        """The mean over each patient's visits, or over those of them that are among `cases`."""
        patient_of = {score.case: score.patient for score in self.scores}
        visits = (
            (patient_of[case], value) for case, value in self.by_case(metric).items() if cases is None or case in cases
        )
        return dict(sorted(means_by_key(visits).items()))

    @property
    def seeds(self) -> list[str]:
        """The arm's seeds. There are none if the table has no such column."""
        return sorted({score.seed for score in self.scores if score.seed})

    def seed_means(self) -> list[float]:
        """Each seed's mean Dice, over the patients that all seeds have."""
        return table.mean(axis=1).tolist() if (table := self._seed_table(self.scores)).size else []

    def seed_error(self) -> VarianceEstimate | None:
        """Estimate the variance of a seed's mean Dice. Each fold is a training, so adds degrees of freedom."""
        whole = self._seed_table(self.scores)
        if len(whole) < 2 or not whole.size:
            return None
        direct = VarianceEstimate(float(whole.mean(axis=1).var(ddof=1)), len(whole) - 1)
        folds = [self._seed_table([s for s in self.scores if s.fold == fold]) for fold in {s.fold for s in self.scores}]
        folds = [table for table in folds if table.size]
        if sum(table.shape[1] for table in folds) != whole.shape[1]:  # The seeds don't share their folds.
            return direct
        squares = np.array([table.shape[1] / whole.shape[1] for table in folds]) ** 2
        pooled = float(squares @ [table.mean(axis=1).var(ddof=1) for table in folds])
        # A seed that is lucky in every fold shows only in the direct estimate.
        return VarianceEstimate(
            max(pooled, direct.variance), direct.freedom * float(squares.sum() ** 2 / (squares @ squares))
        )

    def _seed_table(self, scores: list[Score]) -> np.ndarray:
        """Dice as [seed, patient], from the cases that all seeds have scored."""
        seeds = [ArmScores([s for s in scores if s.seed == seed]) for seed in self.seeds]
        cases = set.intersection(*(set(seed.by_case()) for seed in seeds)) if seeds else set()
        return np.array([list(seed.by_patient(cases=cases).values()) for seed in seeds])


def arms_in(table: ScoreTable, region: str) -> dict[str, ArmScores]:
    """Collect each arm's scores in a region. An arm without a row in it has none."""
    found = grouped((score.arm, score) for score in table.scores if score.region == region)
    return {arm: ArmScores(found.get(arm, [])) for arm in table.distinct("arm")}


def paired(arm: ArmScores, baseline: ArmScores, metric: str = "dice") -> tuple[np.ndarray, np.ndarray]:
    """Both arms' values for every patient, from the visits that both have scored."""
    cases = arm.by_case(metric).keys() & baseline.by_case(metric).keys()
    ours, theirs = (np.array(list(one.by_patient(metric, cases).values())) for one in (arm, baseline))
    return ours, theirs
