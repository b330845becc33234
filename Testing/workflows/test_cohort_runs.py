"""What happens to a cohort's results when cases fail, inputs change and runs are cut short."""

import csv
import json
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from support.images import noise, save_nifti, voxels_of
from support.small_model import SHAPE, write_cohort

from SlicerPrepAblation.inference.predictor import Predictor
from SlicerPrepAblation.storage.digests import file_digest

FILES = [
    "lesions.csv",
    "mask.nii.gz",
    "mask.seg.nrrd",
    "preview_flair.nii.gz",
    "preview_t1ce.nii.gz",
    "report.html",
    "result.json",
]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "results" / "out"


@pytest.fixture
def command(tmp_path, out, small_model):
    return ["segment", tmp_path / "cohort.csv", "--model", small_model, "--output", out, "--json"]


def statuses(run):
    return [row["status"] for row in run.rows]


def table(out):
    with (out / "results.csv").open(encoding="utf-8-sig", newline="") as file:
        return {row["case"]: row for row in csv.DictReader(file)}


def whole_results(out):
    """The case folders, each checked to be complete and intact."""
    folders = sorted(path for path in out.glob("[!.]*") if path.is_dir())
    for folder in folders:
        assert sorted(path.name for path in folder.iterdir()) == FILES
        digests = json.loads((folder / "result.json").read_text(encoding="utf-8"))["files"]
        assert digests == {name: file_digest(folder / name) for name in FILES[:-1]}
    return [folder.name for folder in folders]


def start(command, **options):
    return subprocess.Popen([sys.executable, "-m", "SlicerPrepAblation", *command], stdout=subprocess.PIPE, **options)


def test_failing_cases_are_listed_with_their_causes_and_the_rest_go_on(tmp_path, out, command, prepablation):
    write_cohort(tmp_path, "abc")
    (tmp_path / "0/flair.nii").write_bytes((tmp_path / "0/flair.nii").read_bytes()[:999])
    (tmp_path / "2/t1ce.nii").unlink()

    run = prepablation(*command)

    assert (run.status, statuses(run)) == (1, ["failed", "done", "failed"])
    assert run.err.index("c: T1CE") < run.err.index("a: FLAIR"), "headers are checked before any work"
    assert whole_results(out) == ["b"]
    assert "truncated" in table(out)["a"]["message"]
    assert "no such file" in table(out)["c"]["message"]

    write_cohort(tmp_path, "abc")
    assert statuses(prepablation(*command)) == ["done", "kept", "done"]
    assert {row["status"] for row in table(out).values()} == {"done"}


def test_a_changed_input_or_model_or_a_lost_file_is_recomputed(tmp_path, out, command, prepablation, small_model):
    write_cohort(tmp_path, "abc")
    prepablation(*command)
    before = voxels_of(out / "a" / "mask.nii.gz")
    shutil.copytree(tmp_path / "2", tmp_path / "0", dirs_exist_ok=True)
    (out / "b" / "report.html").unlink()

    assert statuses(prepablation(*command)) == ["done", "done", "kept"]
    assert not np.array_equal(voxels_of(out / "a" / "mask.nii.gz"), before)
    (perhaps_another_patients,) = out.glob(".prepablation/replaced/a-*/mask.nii.gz")
    assert np.array_equal(voxels_of(perhaps_another_patients), before)
    (out / "c" / "mask.nii.gz").write_bytes((out / "c" / "mask.nii.gz").read_bytes()[:150])
    assert statuses(prepablation(*command)) == ["kept", "kept", "done"]

    card = shutil.copytree(small_model, tmp_path / "model") / "card.json"
    card.write_text(card.read_text().replace('"mirror": false', '"mirror": true'))
    assert statuses(prepablation(*command, "--model", card.parent)) == ["done"] * 3
    assert whole_results(out) == ["a", "b", "c"]
    assert len(list(out.glob(".prepablation/replaced/*"))) == 1 + 3, "another model's results are kept too"


def test_scans_that_change_places_are_segmented_again(tmp_path, out, command, prepablation, small_model):
    card = shutil.copytree(small_model, tmp_path / "model") / "card.json"
    card.write_text(json.dumps(json.loads(card.read_text()) | {"needs_one_of": ["t1ce", "flair"]}))
    write_cohort(tmp_path, "a")
    for sequence in ("t1ce", "flair"):
        (tmp_path / "cohort.csv").write_text(f"case,{sequence}\na,0/flair.nii\n")
        run = prepablation(*command, "--model", card.parent)
        assert (statuses(run), table(out)["a"]["sequences"]) == (["done"], sequence)
    assert "was moved to" in run.err


def test_only_a_fault_in_its_scans_outdates_a_result(tmp_path, out, command, prepablation):
    write_cohort(tmp_path, "a")
    prepablation(*command)
    (out / "a" / "notes.txt").write_text("mine")
    for options in (["--sequences", "t2"], ["--save-aligned"], ["--brain-mask", tmp_path / "0/seg.nii"]):
        assert statuses(prepablation(*command, *options)) == ["failed"]
        assert table(out)["a"]["status"] == "done"

    (tmp_path / "0/flair.nii").unlink()
    assert prepablation(*command).status == 2
    assert (table(out)["a"]["status"], table(out)["a"].get("lesion_ml")) == ("failed", None)


def test_a_table_that_excel_holds_open_ends_no_batch(tmp_path, out, command, prepablation, monkeypatch):
    write_cohort(tmp_path, "a")
    prepablation(*command)
    write_cohort(tmp_path, "ab", first=5)

    def held(action):
        def refuse(*paths, **options):  # Windows' answer to deleting or renaming a file that is open elsewhere.
            if out / "results.csv" in paths:
                raise PermissionError(13, "The process cannot access the file")
            return action(*paths, **options)

        return refuse

    with monkeypatch.context() as patch:
        patch.setattr("SlicerPrepAblation.storage.atomic._PAUSES_SECONDS", ())
        for name in ("unlink", "replace"):
            patch.setattr(Path, name, held(getattr(Path, name)))
        run = prepablation(*command)

    (spare,) = out.glob("results.newer-*.csv")
    assert (run.status, spare.name in run.err, len(spare.read_text().splitlines())) == (0, True, 3)
    (out / ".prepablation/drafts/of-a-killed-run").mkdir()
    prepablation(*command)
    assert (list(table(out)), spare.exists(), list(out.glob(".*/drafts/*"))) == (["a", "b"], False, [])


def test_a_result_whose_input_went_bad_is_kept_but_neither_listed_nor_scored(tmp_path, out, command, prepablation):
    cohort = write_cohort(tmp_path, "ab")
    prepablation(*command)
    (tmp_path / "0/flair.nii").write_text("spoilt")
    prepablation(*command)

    assert whole_results(out) == ["a", "b"]
    assert (table(out)["a"]["status"], table(out)["a"]["lesion_ml"]) == ("failed", "")
    assert [row["case"] for row in prepablation("evaluate", out, "--reference", cohort, "--json").rows] == ["b"]


@pytest.mark.parametrize("name", ["mask.nii.gz", "my correction.nii", ".hidden.nii"])
def test_a_correction_is_never_overwritten(tmp_path, out, command, prepablation, name):
    write_cohort(tmp_path, "ab")
    prepablation(*command)
    correction = save_nifti(out / "a" / name, noise(shape=SHAPE) % 2, np.diag([2, 2, 2, 1])).read_bytes()
    run = prepablation(*command)
    assert statuses(run) == ["kept", "kept"]
    for told in (run.err, prepablation("evaluate", out, "--reference", tmp_path / "cohort.csv").err):
        assert ("has been edited" in told) == (name == "mask.nii.gz")

    shutil.copytree(tmp_path / "1", tmp_path / "0", dirs_exist_ok=True)
    run = prepablation(*command)

    assert statuses(run) == ["failed", "kept"]
    assert f"holds {name}" in run.err
    assert (out / "a" / name).read_bytes() == correction


def test_inputs_and_an_annotated_table_in_the_output_folder_survive(tmp_path, command, prepablation):
    write_cohort(tmp_path, ["0", "b"])
    (tmp_path / "results.csv").write_text("my notes")

    assert statuses(prepablation(*command, "--output", tmp_path)) == ["failed", "done"]

    assert sorted(path.name for path in (tmp_path / "0").iterdir()) == ["flair.nii", "seg.nii", "t1ce.nii"]
    assert [path.read_text() for path in tmp_path.glob("results.kept-*.csv")] == ["my notes"]


def test_names_stay_names(tmp_path, out, command, prepablation):
    names = ["../x", "=1+1", "<b>", "007", "results.csv", "Müller 患者 v1.2"]
    cohort = write_cohort(tmp_path, names)

    assert prepablation(*command).status == 0

    assert list(out.parent.iterdir()) == [out]
    assert len(whole_results(out)) == len(names)
    assert set(table(out)) == {*names, "'=1+1"} - {"=1+1"}
    assert "<h1>&lt;b&gt;</h1>" in (out / "%3Cb%3E" / "report.html").read_text(encoding="utf-8")
    assert [row["case"] for row in prepablation("evaluate", out, "--reference", cohort, "--json").rows] == names


def test_a_killed_run_leaves_only_whole_results_and_resumes(tmp_path, out, command, prepablation):
    names = [f"case{n:02}" for n in range(12)]
    write_cohort(tmp_path, names)
    with start(command) as process:
        while process.poll() is None and not (len([*out.glob("case*")]) > 1 and any(out.glob(".*/drafts/*/new/mask*"))):
            time.sleep(0.002)
        process.kill()

    finished = whole_results(out)
    assert 2 <= len(finished) < len(names)
    assert statuses(prepablation(*command)) == ["kept" if name in finished else "done" for name in names]
    assert whole_results(out) == list(table(out)) == names
    assert not any(out.glob(".*/drafts/*"))


@pytest.mark.parametrize("room_bytes", [300, 50_000])
def test_a_full_disk_leaves_no_half_written_result(tmp_path, out, command, prepablation, room_bytes):
    resource = pytest.importorskip("resource")
    write_cohort(tmp_path, "ab")

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room_bytes, room_bytes))

    with start(command, stderr=subprocess.PIPE, text=True, preexec_fn=limit_file_size) as process:
        error = process.communicate()[1]

    assert (process.returncode, "disk has space" in error, "Traceback" in error) == (2, True, False)
    assert whole_results(out) == []
    assert statuses(prepablation(*command)) == ["done", "done"]


def test_a_larger_machine_computes_several_cases_at_once_with_the_same_results(
    tmp_path, out, command, prepablation, monkeypatch
):
    write_cohort(tmp_path, "abc")
    prepablation(*command)
    together, predict = threading.Barrier(3, timeout=60), Predictor.predict

    def when_all_three_have_come(*arguments):
        together.wait()
        return predict(*arguments)

    monkeypatch.setattr(Predictor, "predict", when_all_three_have_come)
    monkeypatch.setattr("SlicerPrepAblation.workflows.segment.cohort.COMPUTING_AT_ONCE", 3)
    monkeypatch.setattr("SlicerPrepAblation.workflows.segment.case._COMPUTING", threading.Semaphore(3))

    assert statuses(prepablation(*command, "--output", tmp_path / "at once")) == ["done"] * 3
    assert table(tmp_path / "at once") == table(out)
    for case in "abc":
        assert (tmp_path / "at once" / case / "mask.nii.gz").read_bytes() == (out / case / "mask.nii.gz").read_bytes()


def test_two_runs_on_one_folder_do_each_case_once(tmp_path, out, command):
    names = [f"case{n}" for n in range(8)]
    write_cohort(tmp_path, names)

    processes = [start(command), start(command)]
    rows = [row for process in processes for row in json.loads(process.communicate()[0])]

    assert [process.returncode for process in processes] == [0, 0]
    assert sorted(row["case"] for row in rows if row["status"] == "done") == names
    assert whole_results(out) == list(table(out)) == names
