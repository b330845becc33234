"""Scores with a known truth."""

import numpy as np

from SlicerPrepAblation.evaluation.statistics.comparison import compare
from SlicerPrepAblation.evaluation.statistics.score_table import Score, ScoreTable


def scores_of(arm, dice, seed="", folds=1, region="WT"):
    return [Score(f"c{n}", f"c{n}", arm, region, {"dice": d}, seed, str(n % folds)) for n, d in enumerate(dice)]


def share_of_false_findings(studies, seed_sd, *, tell_seeds=True, arms=3, patients=30, folds=3):
    """Of studies whose arms don't differ, those with a `better` or `worse`. `seed_sd` is each training's luck."""
    rng, false = np.random.default_rng(0), 0

    def trained(ease):
        luck = rng.normal(0, seed_sd, folds)[np.arange(patients) % folds]
        return (ease + rng.normal(0, 0.04, patients) + luck).clip(0, 1)

    for _ in range(studies):
        ease, seeds = rng.beta(8, 2, patients), "123" if seed_sd and tell_seeds else [""]
        scores = [score for seed in seeds for score in scores_of("base", trained(ease), seed, folds)]
        scores += [score for arm in range(arms) for score in scores_of(str(arm), trained(ease), seeds[0], folds)]
        false += any(row.verdict in ("better", "worse") for row in compare(ScoreTable(scores), "base"))
    return false / studies
