import json
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
import time

import distributed
import numpy as np
import pandas
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from support.images import dice, noise, save_nifti, voxels_of
from support.real_data import DATA, REPOSITORY, needs_data
from support.small_model import SHAPE, patients_in, write_cohort
from support.small_study import MATCHED, write_study

from SlicerPrepAblation.core.label_schemes import GLIOMA
from SlicerPrepAblation.core.progress import ignore
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.datasets.cases import Case
from SlicerPrepAblation.datasets.inputs import find_cases
from SlicerPrepAblation.datasets.phantom import draw_phantom
from SlicerPrepAblation.preprocessing.steps.crop import Crop
from SlicerPrepAblation.preprocessing.steps.resample import Resample
from SlicerPrepAblation.preprocessing.steps.susan import Susan
from SlicerPrepAblation.research.ablation import tasks
from SlicerPrepAblation.research.ablation.cohort import assign_folds, read_cohort
from SlicerPrepAblation.research.ablation.design import read_design
from SlicerPrepAblation.research.ablation.job import run_experiment
from SlicerPrepAblation.research.ablation.runs import list_runs
from SlicerPrepAblation.training.labelled_cases import Inputs, LabelledCase
from SlicerPrepAblation.training.leaks import Identifiers
from SlicerPrepAblation.training.plan import Plan
from SlicerPrepAblation.training.store import CaseStore

ARMS = {"plain": "", "matched": f"{MATCHED}\noptimisation = {{patience = 3}}"}


def scores_in(folder):
    return pandas.read_csv(folder / "scores.csv").drop(columns="seconds")


def models_in(folder):
    """The weights and recipe of each model, by its training patients and seed."""
    cards = {path.parent: json.loads(path.read_text()) for path in folder.glob("work/models/*/card.json")}
    return {
        (*patients_in(card["training"]["patients"]), card["training"]["optimisation"]["seed"], len(card["recipe"])): (
            (model / "weights.safetensors").read_bytes(),
            card["recipe"],
        )
        for model, card in cards.items()
    }


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    write_cohort(folder, "abcdef", patient="ppqrst")
    run_experiment(read_design(write_study(folder, ARMS)), folder / "out", workers=1)
    return folder


@pytest.fixture
def study(tmp_path, prepablation):
    return lambda *options: prepablation(
        "study", tmp_path / "study.toml", "--output", tmp_path / "out", "--workers", 1, *options
    )


def test_scores_are_out_of_fold_on_shared_folds_and_are_those_of_the_saved_masks(finished, prepablation):
    scores = scores_in(finished / "out")
    assert scores.groupby("arm").seed.nunique().to_dict() == {"plain": 3, "matched": 1}
    assert (scores.groupby("patient").fold.nunique() == 1).all()
    assert scores.dice.median() > 0.7
    folds = [set(scores[scores.fold == fold].patient) for fold in (1, 2)]
    assert all(set(key[:-2]) in folds for key in models_in(finished / "out"))
    assert len({weights for weights, _ in models_in(finished / "out").values()}) == 8

    row = scores.query("case == 'c' and arm == 'matched'").iloc[0]
    plain, matched = (voxels_of(finished / "out" / "masks" / "c" / f"arm-{arm}.nii.gz") > 0 for arm in ARMS)
    assert row.dice == pytest.approx(dice(matched, voxels_of(finished / "2" / "seg.nii") > 0), abs=1e-6)
    assert row.dice_with_baseline == pytest.approx(dice(matched, plain), abs=1e-6)
    again = prepablation("compare", finished / "out" / "scores.csv", "--baseline", "plain", "--json").rows
    own = pandas.read_csv(finished / "out" / "tables" / "comparison.csv")
    assert (own.n.tolist(), own.ci_low[1]) == ([5, 5], pytest.approx(again[1]["ci_low"]))
    page = (finished / "out" / "report.html").read_text()
    whole = scores.query("seed == 1").pivot_table("dice", "case", "arm")
    assert (whole.plain - whole.matched)[re.findall(r"<h3>(\w): a large drop", page)].ge(0.1).all()
    assert all(
        part in page for part in ("The noise of training", "The worst cases", "Freedman-Diaconis", "Bland-Altman")
    )


def test_the_files_for_a_paper_are_made_again_from_the_record_alone(finished, tmp_path, prepablation):
    for name in ("study.json", "scores.csv"):
        shutil.copy(finished / "out" / name, tmp_path)

    assert prepablation("compare", tmp_path, "--output", tmp_path / "paper").status == 0

    for name in ("methods.txt", "methods.tex", "references.bib", "tables/comparison.tex", "figures/forest.pdf"):
        assert (tmp_path / "paper" / name).read_bytes() == (finished / "out" / name).read_bytes()
    methods = (tmp_path / "paper" / "methods.txt").read_text(encoding="utf-8")
    for words in (
        "We compared 2 arms on 6 cases of 5 patients.",
        "a 2D U-Net (Li et al., 2018) on axial slices with levels of 4 and 4 channels",
        "The arm “matched” was as the baseline, except that the scans were denoised with SUSAN",
        "until 3 checks brought no lower loss",
        f"NumPy {np.__version__}",
        "On standardizing the MR image intensity scale",
    ):
        assert words in methods
    assert "N4ITK" not in methods
    prepablation("compare", tmp_path, "--output", tmp_path / "paper", "--baseline", "matched")
    methods = (tmp_path / "paper" / "methods.txt").read_text(encoding="utf-8")
    assert "After the experiment, we changed the arm to compare with from “plain” to “matched”." in methods
    assert "the experiment's own" in prepablation("compare", tmp_path, "--output", tmp_path).err


def test_a_study_inside_its_cohorts_folder_adds_no_cases(finished):
    assert [case.name for case in find_cases(finished)] == list("012345")


def test_nothing_that_is_fitted_or_trained_depends_on_a_patient_it_is_scored_on(finished, tmp_path, study):
    shutil.copytree(finished, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("out"))
    for name, voxels in (("flair", noise(shape=SHAPE)), ("seg", (noise(1, SHAPE) > 900).astype(np.uint8))):
        save_nifti(tmp_path / "2" / f"{name}.nii", voxels, np.diag([2, 2, 2, 1]))
    assert study().status == 0

    before, after = models_in(finished / "out"), models_in(tmp_path / "out")
    assert before.keys() == after.keys()
    assert {key: before[key] == after[key] for key in before} == {key: "q" not in key for key in before}


def test_an_added_arm_computes_only_what_is_new_and_the_estimate_comes_first(finished, tmp_path, study, monkeypatch):
    shutil.copytree(finished, tmp_path, dirs_exist_ok=True)
    write_study(tmp_path, ARMS | {"same": "", "smooth": 'recipe = [{step = "susan"}, {step = "zscore"}]'})
    (tmp_path / "out" / "masks" / "a" / "arm-plain.nii.gz").write_text("corrected")
    trained, train = [], Plan.train
    monkeypatch.setattr(Plan, "train", lambda plan, *rest: trained.append(plan) or train(plan, *rest))
    monkeypatch.setattr(Susan, "apply", lambda *_: pytest.fail("a shared step ran again"))

    (expected,) = study("--estimate", "--json").rows
    assert (expected["pending"], expected["runs"], trained) == (2, 10, [])
    assert expected["bytes"] > 5 * 3 * 2 * np.prod(SHAPE)
    run = study()

    assert run.err.startswith("2 of 10 runs are to do")
    assert "“same” has the baseline's settings in effect" in run.err
    assert [[step.step for step in plan.card.recipe] for plan in trained] == [["susan", "zscore"]] * 2
    pandas.testing.assert_frame_equal(scores_in(tmp_path / "out").query("arm in @ARMS"), scores_in(finished / "out"))
    assert [path.read_text() for path in (tmp_path / "out" / "masks" / "a").glob("*.kept-*")] == ["corrected"]


def test_another_study_in_the_same_folder_reuses_nothing_wrongly_and_keeps_the_old_results(finished, tmp_path, study):
    shutil.copytree(finished, tmp_path, dirs_exist_ok=True)
    write_study(
        tmp_path,
        {"plain": "", "flair": 'sequences = ["flair"]', "t1ce": 'sequences = ["t1ce"]\nagainst = "flair"'},
        'labels = "1=oedema"',
        steps=2,
    )
    assert study().status == 0
    assert set(scores_in(tmp_path / "out").region) == {"WT", "TC", "ET"}
    assert [path.read_bytes() for path in (tmp_path / "out").glob("scores.kept-*")] == [
        (finished / "out" / "scores.csv").read_bytes()
    ]
    assert set(pandas.read_csv(tmp_path / "out" / "tables" / "controls.csv").arm) == {"flair", "t1ce"}


def wait_for(condition):
    deadline = time.monotonic() + 150
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.skipif(os.name != "posix", reason="it kills a process group")
def test_a_killed_study_with_several_workers_resumes_to_the_same_scores(finished, tmp_path, prepablation):
    command = ["study", str(finished / "study.toml"), "--output", str(tmp_path)]
    with subprocess.Popen(
        [sys.executable, "-m", "SlicerPrepAblation", *command, "--workers=2"], start_new_session=True
    ) as process:
        wait_for(lambda: any(tmp_path.glob("work/models/[!.]*")))
        assert "Another run is working" in prepablation(*command).err
        os.killpg(process.pid, signal.SIGKILL)
    assert not (tmp_path / "scores.csv").exists()
    assert prepablation(*command, "--workers=1").status == 0
    pandas.testing.assert_frame_equal(scores_in(tmp_path), scores_in(finished / "out"))


@pytest.mark.skipif(os.name != "posix", reason="it kills a process")
def test_a_dask_cluster_gives_the_same_scores_though_a_worker_is_killed(finished, tmp_path, prepablation):
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        pids = client.run(os.getpid)

        def kill_one_in_training():
            wait_for(lambda: any(tmp_path.glob("work/models/[!.]*")))
            os.kill(pids[next(worker for worker, tasks in client.processing().items() if tasks)], signal.SIGKILL)

        (killer := threading.Thread(target=kill_one_in_training)).start()
        run = prepablation(
            "study", finished / "study.toml", "--output", tmp_path, "--scheduler", cluster.scheduler_address
        )
        killer.join()
        assert not set(pids.values()) <= set(client.run(os.getpid).values())
    assert run.status == 0
    pandas.testing.assert_frame_equal(scores_in(tmp_path), scores_in(finished / "out"))


def test_a_cluster_without_workers_is_not_waited_for(finished, tmp_path, prepablation):
    with distributed.LocalCluster(
        n_workers=0, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        options = ["--output", tmp_path, "--scheduler", cluster.scheduler_address, "--wait=0"]
        run = prepablation("study", finished / "study.toml", *options)
    assert (run.status, "has had no workers" in run.err) == (2, True)


def test_headers_show_before_any_work_whom_an_arm_would_lose(tmp_path, study):
    cohort = write_cohort(tmp_path, "abcd")
    cohort.write_text(cohort.read_text().replace("3/t1ce.nii", ""))
    write_study(tmp_path, {"flair": 'sequences = ["flair"]', "t2": 'sequences = ["flair", "t2"]'})
    for options in ([], ["--estimate"]):
        run = study(*options)
        assert (run.status, "The arm 't2': 4 of 4 cases can't be used. a: there is no T2" in run.err) == (2, True)
    assert not (tmp_path / "out").exists()
    write_study(tmp_path, {"flair": 'sequences = ["flair"]', "both": ""})
    assert study("--estimate").err.startswith("Warning: d will be left out of both: there is no T1CE")
    cohort = write_cohort(tmp_path, "abcde", kind="xxxyy")
    cohort.write_text(re.sub("[34]/t1ce.nii", "", cohort.read_text()))
    write_study(tmp_path, {"flair": 'sequences = ["flair"]', "y": 'train_on = "y"'}, 'group = "kind"')
    assert "Error: The arm 'y' has no case to train on" in study("--estimate").err


def test_a_case_without_a_sequence_is_scored_only_by_the_arms_whose_model_can_do_without(tmp_path, study):
    cohort = write_cohort(tmp_path, "abcd", grade=["HGG"] * 4)
    cohort.write_text(cohort.read_text().replace("3/t1ce.nii", ""))
    write_study(tmp_path, {"tolerant": 'needs_one_of = ["flair"]', "strict": ""}, steps=2)

    run = study()

    assert "d will be left out of strict: there is no T1CE" in run.err
    assert "Cases that “tolerant” scored without all of its sequences: 1." in run.err
    scores = scores_in(tmp_path / "out").query("case == 'd' and seed == 1").set_index(["arm", "region"])
    assert scores.dice.dropna().index.tolist() == [("tolerant", "WT"), ("tolerant", "TC")]
    assert scores.failure["tolerant", "ET"] == "not assessable without a T1CE"


def test_groups_transfer_and_failures(tmp_path, study):
    write_cohort(tmp_path, "abcdefghi", kind=["x", "X", "x", "y", "y", "y", "", "x", "y"], site="111222299")
    (tmp_path / "4" / "flair.nii").write_bytes(b"broken")
    arms = {"all": "", "x only": 'train_on = "x"', "own": 'train_on = "own"', "tuned": 'pretrained = "last"'}
    write_study(tmp_path, arms, 'group = "Kind"\nwhere = {site = [1, 2]}\nsource = {where = {site = 9}}', steps=4)

    run = study("--json")

    assert (run.status, {(row["n"], row["left_out"]) for row in run.rows}) == (1, {(5, 1)})
    for words in ("e (all): FLAIR", "having no Kind: 1.", "The Kind is confounded with the site: 5 of 5"):
        assert words in run.err
    assert "We compared 4 arms on 5 cases of 5 patients (3 x, 2 y)" in (tmp_path / "out" / "report.html").read_text()
    scores = scores_in(tmp_path / "out").set_index(["arm", "group"]).sort_index()
    assert scores.loc["own", "x"].dice.tolist() == scores.loc["x only", "x"].dice.tolist()
    assert set(pandas.read_csv(tmp_path / "out" / "tables" / "groups.csv").group) == {"x", "y"}
    patients = {"".join(key[:-2]) for key in models_in(tmp_path / "out")}
    assert {"d", "f", "hi"} <= patients
    assert not any("e" in names or "g" in names for names in patients)


def test_a_fixed_model_is_scored_as_segment_and_evaluate_score_it(tmp_path, small_model, study, prepablation):
    cohort, model = write_cohort(tmp_path, "xyz", first=10), f"model = {json.dumps(str(small_model))}"
    for path in (*tmp_path.glob("*/flair.nii"), *tmp_path.glob("*/t1ce.nii")):
        save_nifti(path, (voxels_of(path) / voxels_of(path).max()).T, np.diag([2, 2, 2, 1]))
    resampled = 'recipe = [{step = "resample", spacing_mm = 2}, {step = "zscore"}]'
    write_study(tmp_path, {"whole": f"{model}\n{resampled}", "blind": f'{model}\nsequences = ["flair"]'})

    run = study()

    prepablation("segment", cohort, "--model", small_model, "--output", tmp_path / "direct")
    direct = prepablation("evaluate", tmp_path / "direct", "--reference", cohort, "--json").rows
    whole, blind = scores_in(tmp_path / "out").groupby("arm", sort=False).dice.apply(list)
    assert whole == pytest.approx([row["dice"] for row in direct], abs=2e-3)
    assert blind != pytest.approx(whole, abs=2e-3)
    assert "already had that voxel size" in run.err
    assert "Audit: 6 of 6 volumes had been normalised" in (tmp_path / "out" / "report.html").read_text()
    assert not (tmp_path / "out" / "work" / "models").exists()


def test_the_methods_say_that_a_model_without_a_list_of_patients_was_not_checked(tmp_path, small_model, study):
    card = shutil.copytree(small_model, tmp_path / "theirs") / "card.json"
    card.write_text(json.dumps(json.loads(card.read_text()) | {"training": None}))
    write_cohort(tmp_path, "xyz", first=10)
    (tmp_path / "cohort.csv").write_text((tmp_path / "cohort.csv").read_text().replace("2/t1ce.nii", ""))
    write_study(tmp_path, {"ours": 'sequences = ["flair"]', "theirs": 'model = "theirs"'}, steps=1)

    run, unknown = study(), "Whom the model of “theirs” was trained on is not known here"

    methods = (tmp_path / "out" / "methods.txt").read_text(encoding="utf-8")
    assert unknown in run.err
    assert all(words in methods for words in (unknown, "The arms that we trained shared", "In “theirs”, 1 case failed"))


@pytest.mark.parametrize(
    ("arm", "top", "cause"),
    [
        ("model = MODEL", "", "its model was trained on"),
        ("start = {model = MODEL}\nnetwork = {name = 'zoomnet', widths = [8, 8]}", "", "its model was trained on"),
        ("pretrained = 'all'", "source = {}", "both in the source and among those scored"),
        ("spacing_mm = 4", "", "A voxel size goes with a recipe's name"),
        ("recipie = 'n4'", "", "recipie: Extra inputs"),
        ("train_on = 'HGG'", "", "train_on needs the study file's 'group'"),
        ("", "where = {site = 'x'}", "no values in a column 'site'"),
        ("", "seeds = 1", "seeds: Input should be greater than or equal to 3"),
        ("", "baseline = 'none'", "'none' is not the name of an arm"),
    ],
)
def test_a_study_that_would_mislead_is_refused(tmp_path, small_model, study, arm, top, cause):
    write_cohort(tmp_path, "wxyz")  # The model's own scans, under other names.
    write_study(tmp_path, {"plain": "", "other": arm.replace("MODEL", json.dumps(str(small_model)))}, top)
    run = study()
    assert (run.status, cause in run.err) == (2, True), run.err


def test_healthy_brain_has_no_air_in_it_though_no_step_looked_for_the_brain(tmp_path):
    phantom = draw_phantom()
    for name, image in (("t1ce", phantom.scans[Sequence.T1CE]), ("seg", phantom.truth.image())):
        sitk.WriteImage(image, tmp_path / f"{name}.nii")
    (tmp_path / "cohort.csv").write_text("case,t1ce,seg,labels\na,t1ce.nii,seg.nii,brats2023")
    labelled, found = tasks.read({Sequence.T1CE}, *find_cases(tmp_path / "cohort.csv")), []
    for steps in ((Resample(spacing_mm=4),), (Resample(spacing_mm=4), Crop())):
        example = CaseStore(tmp_path, labelled).example(Inputs((Sequence.T1CE,)), steps)
        found.append(tasks.describe(tmp_path, labelled, example).divergences)
    assert found[0] == pytest.approx(found[1], rel=0.02)


def test_one_patient_under_two_names_is_refused(tmp_path, study):
    write_cohort(tmp_path, "abcd")
    shutil.copytree(tmp_path / "0", tmp_path / "3", dirs_exist_ok=True)
    write_study(tmp_path, ARMS)
    assert "d: it has the same scans as a" in study().err


@given(st.lists(st.integers(0, 30), min_size=12, unique=True), st.integers(2, 5), st.integers(0, 99))
def test_folds_keep_a_patient_together_share_out_each_group_and_ignore_the_tables_order(patients, count, seed):
    cases = [Case(f"{p}-{visit}", {}, columns={"patient": str(p)}) for p in patients for visit in range(1 + p % 2)]
    groups = {case.name: str(int(case.patient) % 3) for case in cases}
    folds = assign_folds(cases, groups, count, seed)
    assert folds == assign_folds(cases[::-1], groups, count, seed)
    assert all(folds[case.name] == folds[f"{case.patient}-0"] for case in cases)
    for group in range(3):
        sizes = np.bincount([folds[f"{p}-0"] for p in patients if p % 3 == group], minlength=count + 1)[1:]
        assert np.ptp(sizes) <= 1


@needs_data
@pytest.mark.parametrize(
    ("template", "runs"),
    [
        ("heads-nnunet", 30),
        ("heads-unetr", 15),
        ("preprocessing", 30),
        ("sequences", 33),
        ("groups", 39),
        ("transfer", 30),
        ("fixed-model", 24),
    ],
)
def test_each_template_lays_out_its_runs_on_the_real_cohort(template, runs):
    design = read_design(REPOSITORY / "Resources" / "Studies" / f"{template}.toml", DATA / "glioma_2mm" / "cohort.csv")
    cohort = read_cohort(design, ignore)
    known = (
        [LabelledCase(c, {}, Identifiers((c.name,)), "", "", GLIOMA, None) for c in side]
        for side in (cohort.cases, cohort.source)
    )
    listed = list_runs(design, cohort, *known)
    assert len(listed) == runs
    assert not any({k.case.name for k in run.training} & {k.case.name for k in run.scored} for run in listed)
