"""The worker that stays warm between jobs."""

import importlib
import os
import shutil
import signal
import tempfile
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from PySide6 import QtTest
from support.quick_glioma import save_quick_model
from support.small_model import write_cohort
from support.worker_processes import in_group


@pytest.fixture
def run(host):
    tasks = importlib.import_module("SlicerPrepAblation.bridge.tasks")
    return lambda *arguments: tasks.wait_for(tasks.command([*map(str, arguments), "--json"]))


def groups(workers):
    return [worker.process.pid for worker in workers.running]


def save_case(folder, size):
    folder.mkdir(parents=True)
    voxels = np.random.default_rng(0).integers(1, 900, (size,) * 3, np.int16)
    sitk.WriteImage(sitk.GetImageFromArray(voxels), folder / "flair.nii")


def test_entering_a_panel_starts_a_worker(workers, open_panel):
    workers.end_idle()
    open_panel("Segment")
    assert [worker.is_busy for worker in workers.running] == [False]


def test_one_worker_segments_twice_gives_memory_back_and_ends_when_idle(workers, panel, add_model, tumour, tmp_path):
    (group,) = groups(workers)
    add_model(save_quick_model(tmp_path / "quick"))
    panel.click("segment")
    first = panel.text("volume_WT")
    panel.click("back")
    panel.click("segment", wait=False)
    peak_mb = 0
    while not panel.usable("back"):
        peak_mb = max(peak_mb, sum(in_group(group).values()))
        QtTest.QTest.qWait(50)
    panel.wait()

    assert (groups(workers), panel.text("volume_WT")) == ([group], first)
    panel.wait(until=lambda: sum(in_group(group).values()) < 0.75 * peak_mb)
    assert workers._idle_timer().isActive()
    workers._idle_timer()._real.timeout.emit()
    panel.wait(until=lambda: not in_group(group))


def test_nothing_of_one_job_reaches_the_next(run, workers, tmp_path, monkeypatch):
    for folder, size, encoding in (("first", 40, "cp1252"), ("second", 44, "utf-8")):
        save_case(tmp_path / folder / "a", size)
        (tmp_path / folder / "Zoë.csv").write_text("case,flair\nZoë,a/flair.nii", encoding=encoding)
    jobs, used = [], set()
    for folder in ("first", "second", "first", "second"):
        monkeypatch.chdir(tmp_path / folder)
        jobs.append(run("scan", "Zoë.csv"))
        used.update(groups(workers))

    assert len(used) == 1
    assert [job.rows()[0]["shape"][0] for job in jobs] == [40, 44, 40, 44]
    assert [sum("not in UTF-8" in text for text in job.texts("warning")) for job in jobs] == [1, 0, 1, 0]
    logs = sorted(Path(os.environ["PREPABLATION_LOGS"]).iterdir(), key=os.path.getmtime)[-4:]
    assert [log.read_text().count("Exit status") for log in logs] == [1] * 4


def test_a_job_can_start_processes_of_its_own(run, tmp_path):
    cohort = write_cohort(tmp_path, "ab")
    (tmp_path / "steps.json").write_text('{"recipe": [{"step": "zscore"}]}')
    job = run(
        "preprocess", cohort, f"--recipe={tmp_path / 'steps.json'}", "--workers=2", f"--output={tmp_path / 'out'}"
    )
    assert (job.status, [row["case"] for row in job.rows()]) == (0, ["a", "b"])


def test_a_worker_is_not_reused_once_it_has_unpacked_files_or_died(run, workers, tmp_path, monkeypatch):
    save_case(tmp_path / "case", 40)
    archive = shutil.make_archive(tmp_path / "export", "zip", tmp_path, "case")
    (tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))

    assert run("scan", archive).rows()[0]["shape"] == [40] * 3
    assert (groups(workers), list((tmp_path / "tmp").iterdir())) == ([], [])

    workers.start_ahead()
    os.killpg(*groups(workers), signal.SIGKILL)
    workers.running[0].process.wait()
    assert run("scan", tmp_path / "case").status == 0
