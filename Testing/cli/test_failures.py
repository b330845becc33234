"""What happens when the machine fails, or we do. Windows' behaviour is imitated."""

import errno
import io
import json
import os
import shutil
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
import torch
from support.small_model import write_cohort

from SlicerPrepAblation.cli import log
from SlicerPrepAblation.cli.commands import compare
from SlicerPrepAblation.cli.main import main
from SlicerPrepAblation.core.errors import InputError, about, cause_of
from SlicerPrepAblation.storage import atomic
from SlicerPrepAblation.storage.output_folder import workspace
from SlicerPrepAblation.workflows.runner import attempt

COMPARE = ["compare", "Quimby^Ramona/scores.csv", "--baseline", "Quimby"]


@pytest.fixture
def logs(tmp_path, monkeypatch):
    monkeypatch.setenv("PREPABLATION_LOGS", str(tmp_path / "logs"))
    return tmp_path / "logs"


@pytest.fixture
def failing(monkeypatch):
    """Makes `compare` do something else."""
    return lambda action: monkeypatch.setattr(compare, "read_scores", lambda _: action())


def a_bug(name="Quimby", first="Ramona", born="19610203"):
    try:
        Path(f"/data/{first} {name} {born}/t1.nii").read_bytes()
    except OSError as error:
        raise ValueError(f"odd value for PN: {name}^{first}") from error


@pytest.mark.parametrize("debug", [[], ["--debug"]])
def test_a_bug_leaves_a_traceback_that_names_no_one(logs, failing, prepablation, debug):
    failing(a_bug)
    run = prepablation(*COMPARE, *debug)

    (path,) = logs.iterdir()
    assert (run.status, str(path) in run.err, "in a_bug" in run.err) == (2, True, bool(debug))
    assert "Error: it met an unexpected ValueError (odd value for PN: ...)" in run.err
    assert all(part in path.read_text() for part in ("in a_bug", "FileNotFoundError ENOENT", "ValueError", "status 2"))
    assert not any(secret in path.read_text() + run.err for secret in ("Quimby", "Ramona", "19610203"))


def test_slicers_worker_gets_tracebacks_as_json_lines(logs, failing, capfd):
    failing(a_bug)
    assert main(["--debug", *COMPARE], json_progress=True) == 2
    assert any("in a_bug" in json.loads(line)["text"] for line in capfd.readouterr().err.splitlines())


def test_old_logs_go_and_a_log_that_cannot_be_kept_stops_nothing(logs, prepablation, monkeypatch):
    monkeypatch.setattr(log, "KEPT_LOGS", 2)
    for _ in range(5):
        prepablation("models", "list")
    assert len(list(logs.iterdir())) <= 3
    monkeypatch.setenv("PREPABLATION_LOGS", str(next(logs.iterdir()) / "below a file"))
    assert prepablation("models", "list").status == 0


def raising(error):
    def action():
        raise error

    return action


def blamed_on_the_file(action):
    def reworded():
        try:
            action()
        except Exception as error:
            raise InputError("it is damaged.") from error

    return reworded


def in_a_case(action):
    def named():
        with about("007"):
            action()

    return named


SHORTAGES = {
    "numpy": (lambda: np.ones(2**55), "not enough memory"),
    "torch": (lambda: torch.ones(2**55), "not enough memory"),
    "ITK": (lambda: sitk.Image([2**18] * 3, sitk.sitkFloat32), "not enough memory"),
    "CUDA": (raising(RuntimeError("CUDA out of memory. Tried to allocate 2.00 GiB")), "memory on the GPU"),
    "Windows": (raising(OSError(errno.EINVAL, "The paging file is too small for this operation")), "not enough memory"),
    "zlib": (raising(zlib.error("Error -4 while decompressing data")), "not enough memory"),
    "numpy's writer": (raising(OSError("5832000 requested and 2749936 written")), "disk has space"),
    "torch's writer": (raising(RuntimeError("[enforce fail] . unexpected pos 704 vs 598")), "disk has space"),
    "a quota": (raising(OSError(errno.EDQUOT, "Disk quota exceeded")), "disk has space"),
}


@pytest.mark.parametrize("library", SHORTAGES)
def test_a_shortage_is_named_and_never_costs_a_study_a_case(library, failing, prepablation):
    met, words = SHORTAGES[library]
    for action in (met, blamed_on_the_file(met), in_a_case(blamed_on_the_file(met))):
        failing(action)
        run = prepablation(*COMPARE)
        assert (run.status, words in run.err, "unexpected" in run.err, "damaged" in run.err) == (2, True, False, False)
        with pytest.raises((MemoryError, OSError)):
            attempt(action, stops_on_shortage=True)


def test_a_writer_that_gives_no_reason_on_a_full_disk_stops_the_run(tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)._replace(free=0)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(OSError, match="disk is full") as met, atomic.replacing(tmp_path / "a"):
        raise RuntimeError("write failed")
    with pytest.raises(OSError, match="disk is full"):
        cause_of(met.value)


@pytest.mark.parametrize("write", [atomic.replacing, atomic.new_folder, atomic.cached_folder])
def test_a_write_waits_for_a_virus_scanner_but_not_for_ever(tmp_path, monkeypatch, write):
    refusals, move = [3], os.replace

    def held(source, target):
        refusals[0] -= 1
        if refusals[0] >= 0:
            raise PermissionError(errno.EACCES, "The file is being used by another process")
        move(source, target)

    def write_to(name):
        with write(tmp_path / name) as draft:
            (draft / "inner" if draft.is_dir() else draft).write_text("whole")

    for name in ("replace", "rename"):
        monkeypatch.setattr(os, name, held)
    monkeypatch.setattr(atomic.time, "sleep", lambda _: None)
    write_to("first")
    refusals[0] = 1000
    with pytest.raises(PermissionError):
        write_to("second")
    assert [path.name for path in tmp_path.iterdir()] == ["first"]


def test_of_two_runs_that_race_for_a_folder_the_first_wins(tmp_path):
    def race(write, target):
        with write(target) as slow:
            (slow / "by").write_text("slow")
            with atomic.cached_folder(target) as quick:
                (quick / "by").write_text("quick")

    race(atomic.cached_folder, tmp_path / "cache" / "a")
    with pytest.raises(InputError, match="already exists"):
        race(atomic.new_folder, tmp_path / "cache" / "b")
    assert [(path / "by").read_text() for path in (tmp_path / "cache").iterdir()] == ["quick", "quick"]


def test_resuming_clears_what_a_kill_left_and_nothing_else(tmp_path):
    with workspace(tmp_path / "work") as work:
        (work / "checkpoints").mkdir()
    killed = [
        atomic.new_folder(tmp_path / "model"),
        atomic.cached_folder(work / "examples" / "a"),
        atomic.replacing(work / "checkpoints" / "last.pt"),
        atomic.new_folder(tmp_path / "another run's"),
    ]
    drafts = [one.__enter__() for one in killed]
    drafts[2].touch()

    with workspace(work), atomic.new_folder(tmp_path / "model"):
        pass

    assert [draft.exists() for draft in drafts] == [False, False, False, True]


@pytest.mark.parametrize(("write", "is_left"), [(atomic.replacing, False), (atomic.cached_file, True)])
def test_writing_a_file_again_clears_its_own_drafts_unless_runs_share_it(tmp_path, write, is_left):
    killed = [write(tmp_path / name) for name in ("scores [1].csv", "other.csv")]
    drafts = [one.__enter__() for one in killed]
    for draft in drafts:
        draft.touch()
    with write(tmp_path / "scores [1].csv") as draft:
        draft.touch()
    assert [draft.exists() for draft in drafts] == [is_left, True]


def test_a_console_in_cp1252_prints_what_it_can(tmp_path, monkeypatch):
    rows = "".join(f"{n},{arm},WT,0.{n + 3}\n" for n in range(5) for arm in ("é", "Пример"))
    (tmp_path / "scores.csv").write_text(f"case,arm,region,dice\n{rows}", encoding="utf-8")
    for name in ("stdout", "stderr"):
        monkeypatch.setattr(sys, name, io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True))

    assert main(["compare", str(tmp_path / "scores.csv"), "--baseline", "é"]) == 0

    assert all(text in sys.stdout.buffer.getvalue() for text in (b"\xe9", rb"\u041f"))


def test_a_mistyped_option_leaves_a_result_standing(small_model, tmp_path, prepablation):
    cohort, out = write_cohort(tmp_path, "x", first=50), tmp_path / "out"
    command = ["segment", cohort, "--model", small_model, "--output", out]
    prepablation(*command)
    run = prepablation(*command, "--t1ce", tmp_path / "typo.nii")
    assert (run.status, "no such file" in run.err, "x,done" in (out / "results.csv").read_text()) == (2, True, True)
