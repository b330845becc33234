import csv
import re
from dataclasses import replace

import numpy as np
import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.weightstats import DescrStatsW
from support.real_data import DATA, needs_data
from support.simulated_scores import scores_of, share_of_false_findings

from SlicerPrepAblation.evaluation.statistics.analysis import analyse
from SlicerPrepAblation.evaluation.statistics.comparison import compare
from SlicerPrepAblation.evaluation.statistics.divergence import RULES, kl_divergence
from SlicerPrepAblation.evaluation.statistics.intervals import VarianceEstimate, half_width, p_value
from SlicerPrepAblation.evaluation.statistics.recommendation import recommend
from SlicerPrepAblation.evaluation.statistics.score_table import ScoreTable, deduplicated

GBM, LGG = (DATA / "published" / f"{name}_scores.csv" for name in ("gbm", "lgg"))


def whole_tumour(run):
    return {row["arm"]: row for row in run.rows if row["region"] == "WT"}


@needs_data
def test_the_published_glioblastoma_scores_give_table_4_and_its_verdicts(prepablation):
    rows = whole_tumour(prepablation("compare", GBM, "--baseline", "resampled", "--json"))
    assert {
        arm: (round(100 * row["mean"]), round(row["volume_error_ml"]), row["verdict"]) for arm, row in rows.items()
    } == {
        "aligned": (44, 63, "worse"),
        "resized": (85, 15, "equivalent"),
        "atlas": (85, 13, "equivalent"),
        "resampled": (85, 14, "baseline"),
        "n4": (82, 15, "worse"),
        "susan": (84, 13, "equivalent"),
        "histogram": (83, 14, "undecided"),
        "stripped": (87, 10, "undecided"),
    }
    wide = pandas.read_csv(GBM).query("region == 'WT'").pivot(index="case", columns="arm", values="dice")
    changes, row = wide.n4 - wide.resampled, rows["n4"]
    assert (row["ci_low"], row["ci_high"]) == pytest.approx(DescrStatsW(changes).tconfint_mean(0.05 / 7))
    assert row["p_adjusted"] == pytest.approx(7 * DescrStatsW(changes).ttest_mean()[1])
    assert (row["improved_share"], row["large_losses"]) == (np.mean(changes > 0), np.sum(changes < -0.0999))


@needs_data
def test_the_published_low_grade_scores_count_each_patient_once_and_count_their_blanks(prepablation):
    run = prepablation("compare", LGG, "--baseline", "resampled", "--json")
    assert {row["n"] for row in whole_tumour(run).values()} == {38}
    assert whole_tumour(run)["stripped"]["verdict"] == "better"
    cores = [row for row in run.rows if row["region"] == "TC"]
    assert {row["n"] + row["left_out"] for row in cores} == {38}
    assert min(row["left_out"] for row in cores) > 0


@pytest.mark.parametrize(("seed_sd", "studies"), [(0, 400), (0.02, 200)])
def test_without_a_true_effect_at_most_one_study_in_twenty_finds_one(seed_sd, studies):
    assert share_of_false_findings(studies, seed_sd) <= 0.05


@pytest.mark.parametrize(("shift", "naive"), [(0.03, "better"), (-0.03, "worse"), (0, "equivalent")])
def test_a_difference_within_the_spread_of_seeds_is_undecided(shift, naive):
    rng = np.random.default_rng(0)
    patients = rng.uniform(0.6, 0.9, 200)
    scores = [
        s for seed, luck in zip("123", (-0.03, 0, 0.03), strict=True) for s in scores_of("base", patients + luck, seed)
    ]
    arm = scores_of("arm", patients + shift + rng.normal(0, 0.01, 200))
    assert compare(ScoreTable(scores + arm), "base")[1].verdict == "undecided"
    assert compare(ScoreTable(scores_of("base", patients) + arm), "base")[1].verdict == naive


@given(st.floats(0.001, 0.3), st.floats(1e-6, 1e-3), st.floats(1e-6, 1e-3), st.integers(2, 9))
def test_the_p_value_is_the_level_at_which_the_interval_reaches_zero(difference, paired, seeds, freedom):
    errors = [VarianceEstimate(paired, 40), VarianceEstimate(seeds, freedom)]
    assert half_width(errors, p_value(difference, errors)) == pytest.approx(difference, rel=1e-4)


@given(st.integers(0, 99), st.integers(1, 4))
def test_repeated_rows_and_visits_and_their_order_change_nothing(seed, copies):
    rng = np.random.default_rng(seed)
    scores = scores_of("base", rng.random(12)) + scores_of("arm", rng.random(12))
    visits = [replace(score, case=f"{score.case} again") for score in scores if score.case < "c3"]
    noisy = [*scores, *rng.permutation(np.array(scores * copies + visits, object))]
    assert vars(compare(deduplicated(noisy), "base")[1]) == pytest.approx(
        vars(compare(deduplicated(scores), "base")[1])
    )


def test_a_miss_counts_and_a_blank_is_left_out_and_bars_the_recommendation():
    base = np.linspace(0.7, 0.9, 20)
    scores = scores_of("base", base) + scores_of("missed", [0, *base[1:]]) + scores_of("failed", base)[1:]
    scores += scores_of("cheap", base + np.resize([0.004, -0.004], 20)) + scores_of(
        "dear", base + np.resize([0.05, 0.06], 20)
    )
    rows = compare(ScoreTable(scores), "base")
    assert [(row.n, row.left_out, round(row.difference, 3)) for row in rows[1:3]] == [(20, 0, -0.035), (19, 1, 0)]
    advice = recommend(rows, {}, {"base": 10, "missed": 1, "failed": 2, "cheap": 6, "dear": 20}, 0.02)
    assert (advice.arm, "saves 4.0 of 10.0 seconds" in advice.headline) == ("cheap", True)
    assert "“dear” is better in WT" in advice.details[0]


def test_too_few_patients_decide_nothing():
    for count in (1, 2, 3):
        rows = compare(ScoreTable(scores_of("base", [0.5] * count) + scores_of("arm", [0.75] * count)), "base")
        assert (rows[1].verdict, rows[1].ci_low, rows[1].difference) == ("undecided", None, 0.25)


@pytest.mark.parametrize("rule", RULES.values())
def test_the_divergence_of_two_normal_tissues_is_near_its_formula(rule):
    healthy, lesion = (stats.norm(mean, sd).ppf((np.arange(50_000) + 0.5) / 50_000) for mean, sd in ((0, 1), (1, 1.5)))
    exact = (np.log(1.5) + 2 / (2 * 1.5**2) - 0.5) / np.log(2)
    assert kl_divergence(healthy, lesion, rule) == pytest.approx(exact, rel=0.06)


def write_scores(path, change=lambda row: row, header="case,arm,region,dice", separator=","):
    rows = [
        [f"p{n}", arm, "WT", f"{0.7 + 0.01 * n + shift * (n % 3):.3f}"]
        for n in range(9)
        for arm, shift in (("a", 0), ("b", 0.02))
    ]
    with path.open("w", newline="") as file:
        csv.writer(file, delimiter=separator).writerows([header.split(","), *map(change, rows)])
    return path


def test_a_table_as_people_type_it_gives_the_same_result(tmp_path, prepablation):
    clean = prepablation("compare", write_scores(tmp_path / "clean.csv"), "--baseline", "a", "--json").rows
    for change, separator in (
        (lambda row: [*row[:3], row[3].replace(".", ",")], ";"),
        (lambda row: [row[0].upper() if row[1] == "b" else row[0], *row[1:3], f"{float(row[3]):.1%}"], "\t"),
    ):
        typed = write_scores(tmp_path / "typed.csv", change, "Case,ARM, Region ,Dice", separator)
        rows = prepablation("compare", typed, "--baseline", "A", "--json").rows
        assert rows == [pytest.approx(row) for row in clean]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda row: [*row[:3], "85"], "row 2: its dice is 85"),
        (lambda row: [*row[:3], "good"], "row 2: its dice is 'good'"),
        (lambda row: [row[0], "", *row[2:]], "row 2: it has no arm"),
        (lambda row: [row[0], "a", *row[2:]], "only one arm"),
        (lambda row: [row[0], row[1] + "2", *row[2:]], "no arm 'a'. Use one of a2, b2"),
    ],
)
def test_a_doubtful_table_is_refused(tmp_path, prepablation, change, cause):
    run = prepablation(
        "compare", write_scores(tmp_path / "s.csv", change), "--baseline", "a", "--output", tmp_path / "o"
    )
    assert (run.status, cause in run.err, (tmp_path / "o").exists()) == (2, True, False)


def test_the_report_is_offline_keeps_text_as_text_and_never_loses_a_file(tmp_path, prepablation):
    name = '=<script>$\\frac$ "x"'
    table = write_scores(tmp_path / "s.csv", lambda row: [row[0], name if row[1] == "b" else "a", "../WT", row[3]])
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "report.html").write_text("mine")

    assert prepablation("compare", table, "--baseline", "a", "--output", tmp_path / "out").status == 0

    page = (tmp_path / "out" / "report.html").read_text()
    assert "<script>" not in page + (tmp_path / "out" / "figures" / "forest.svg").read_text()
    assert {source[:5] for source in re.findall(r'(?:src|href)="([^"]*)', page)} == {"data:"}
    assert pandas.read_csv(tmp_path / "out" / "tables" / "comparison.csv").arm[1] == f"'{name}"
    assert [path.read_text() for path in (tmp_path / "out").glob("report.kept-*.html")] == ["mine"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "s.csv"]


@pytest.mark.parametrize(
    ("header", "cells", "n", "note"),
    [
        ("Patient ID", lambda row: [f"q{int(row[0][1]) // 3}"], 3, ""),
        ("patient", lambda row: ["NA"], 9, ""),
        ("date", lambda row: ["03.02.2021"], 9, "not used: date"),
    ],
)
def test_further_columns_are_understood_or_named(tmp_path, prepablation, header, cells, n, note):
    table = write_scores(tmp_path / "s.csv", lambda row: row + cells(row), f"case,arm,region,dice,{header}")
    table.write_text(table.read_text() + "Mean,a,WT,0.8\nMean,b,WT,0.9\n")
    run = prepablation("compare", table, "--baseline", "a", "--json")
    assert ({row["n"] for row in run.rows}, note in run.err) == ({n}, True)


@pytest.mark.parametrize(
    ("name", "heading", "summaries"),
    [
        ("c{p}x{v}", "Patient No.", ["Overall", "Std. Dev.", "All patients (n=12)"]),
        ("c{p}x{v}", "participant_id", ["Mean ± SD", "95% CI", "Mean HGG", "Fold 2 average"]),
        ("c{p}x{v}_mean", "subject", ["max"]),
        ("sub-{p:02}_ses-{v}", "site", ["Ensemble"]),
        ("P{p} visit {v}", "site", []),
    ],
)
def test_visits_and_summary_rows_are_not_patients(tmp_path, prepablation, name, heading, summaries):
    dice = np.random.default_rng(0).uniform(0.5, 0.9, (2, 12, 3)).round(3)
    rows = [[name.format(p=p, v=v), "ab"[a], "WT", dice[a, p, v], p, False] for a, p, v in np.ndindex(dice.shape)]
    rows += [[one, "ab"[a], "WT", dice[a].mean().round(2), "", ""] for one in summaries for a in (0, 1)]
    rows += [["c99", arm, "WT", 0.99, 99, arm == "b"] for arm in "ab"]
    columns = ["case", "arm", "region", "dice", heading, "trained_on"]
    pandas.DataFrame(rows, columns=columns).to_csv(tmp_path / "s.csv", index=False)

    run = prepablation("compare", tmp_path / "s.csv", "--baseline", "a", "--json")

    expected = stats.ttest_rel(*dice.mean(axis=2)[::-1])
    low, high = expected.confidence_interval()
    assert (run.rows[1]["n"], run.rows[1]["p_adjusted"]) == (12, pytest.approx(expected.pvalue))
    assert f"(95% interval {low:+.3f} to {high:+.3f}, 12 patients)" in run.err.splitlines()[-1]


def test_a_failed_seed_and_folds_on_one_test_set_never_narrow_an_interval():
    base = np.linspace(0.6, 0.8, 30)
    seeds = [
        s for seed, luck in zip("123", (-0.06, 0, 0.06), strict=True) for s in scores_of("base", base + luck, seed, 3)
    ]
    arm = scores_of("arm", base + np.resize([0.04, 0.05], 30), "1", 3)
    with_gap = [replace(s, metrics={}) if s.seed == s.fold else s for s in seeds]
    row = compare(ScoreTable(with_gap + arm), "base")[1]
    assert (row.n, row.left_out, row.verdict) == (10, 20, "undecided")
    assert (
        compare(deduplicated(replace(s, seed="", fold=s.seed) for s in seeds + arm), "base")[1].verdict == "undecided"
    )


def test_a_better_arm_heads_the_advice_unless_it_harms_a_group():
    base, gains = np.linspace(0.6, 0.8, 40), np.resize([0.09, 0.1], 40)

    def advice(changes):
        scores = scores_of("base", base) + scores_of("arm", base + changes)
        grouped = [replace(s, group="xy"[int(s.case[1:]) < 6], metrics=s.metrics | {"seconds": 5}) for s in scores]
        return analyse(ScoreTable(grouped), "base", 0.02).advice

    assert advice(gains).headline.startswith("Use “arm”. It is better than “base” in WT (+0.095)")
    harmful = advice(np.where(np.arange(40) < 6, -gains, gains))
    assert (harmful.arm, "worse in WT (-0.095), among the patients with y" in " ".join(harmful.details)) == (
        "base",
        True,
    )
