import importlib
import json
import os
import subprocess
import sys
import time

import numpy as np
import pytest
from support.dicom_files import save_study
from support.images import voxels_of
from support.real_data import NEMA, REPOSITORY, needs_data
from support.worker_processes import in_group, worker_group_of

SCRIPT = REPOSITORY / "SlicerPrepAblation" / "bridge" / "scripts" / "headless.py"


def run_headless(home, dicom, *arguments):
    home.mkdir()
    command = [sys.executable, "-m", "slicer_host", home, dicom, SCRIPT, *arguments]
    finished = subprocess.run(command, cwd=REPOSITORY / "Testing", capture_output=True, text=True, check=False)
    assert "Traceback" not in finished.stderr, finished.stderr
    (log,) = home.rglob("*.log")
    return finished, log.read_text(encoding="utf-8")


@needs_data
def test_a_study_in_the_database_gets_the_command_lines_voxels(tmp_path, nema_result):
    finished, log = run_headless(tmp_path / "home", NEMA, "segment", "--database", "--output", tmp_path / "out")

    assert finished.returncode == 0
    ours = voxels_of(tmp_path / "out" / nema_result.name / "mask.nii.gz")
    assert np.array_equal(ours, voxels_of(nema_result / "mask.nii.gz"))
    assert "Aligning the sequences" in log
    assert log.endswith("Exit status 0\n")


@pytest.fixture
def run_batch(host, tmp_path):
    """Runs the script's arguments in this process, and returns the exit status and the log."""

    def run(*arguments):
        (log := tmp_path / "run.log").unlink(missing_ok=True)
        status = importlib.import_module("SlicerPrepAblation.bridge.batch").run_batch([*arguments, f"--log={log}"])
        return status, log.read_text(encoding="utf-8")

    return run


def test_patients_are_selected_and_a_refusal_keeps_its_status_and_cause(host, run_batch, tmp_path, capsys):
    save_study(tmp_path / "pacs" / "1")
    save_study(tmp_path / "pacs" / "2", visit="b", PatientID="P-2", StudyDate="20250505")
    host.import_dicom(tmp_path / "pacs")

    _, log = run_batch("scan", "--patient-id", "P-2", "--json")
    assert {row["case"][:8] for row in json.loads(capsys.readouterr().out)} == {"20250505"}
    assert "Quillfeather" not in log

    status, log = run_batch("scan", "--patient-id", "P-3")
    assert (status, "not in the DICOM database" in log) == (2, True)

    finished, log = run_headless(tmp_path / "home", tmp_path / "no DICOM", "segment", "--no-such-option")
    assert (finished.returncode, "required: --output" in log) == (2, True)


def test_what_a_command_needs_is_installed_only_on_request_and_without_a_dialog(host, run_batch):
    host.packaging.absent = {"torch", "monai", "nibabel"}
    status, log = run_batch("--version")
    assert (status, "missing: nibabel. Add --install" in log) == (2, True)
    assert run_batch("--version", "--install")[0] == 0
    assert host.packaging.absent == {"torch", "monai"}
    assert run_batch("audit", "--help", "--install")[0] == 0
    assert [install["dialogs"] for install in host.packaging.installs] == [False] * 3


def test_a_killed_slicer_takes_its_worker_and_the_jobs_files_with_it(tmp_path):
    for name in ("home", "tmp"):
        (tmp_path / name).mkdir()
    command = [sys.executable, "-m", "slicer_host", tmp_path / "home", tmp_path / "no DICOM", SCRIPT]
    command += ["demo", "--output", tmp_path / "out"]
    environment = os.environ | {"TMPDIR": str(tmp_path / "tmp")}
    with subprocess.Popen(command, cwd=REPOSITORY / "Testing", env=environment, stderr=subprocess.DEVNULL) as killed:
        while len(in_group(group := worker_group_of(killed.pid))) < 2:
            assert killed.poll() is None
            time.sleep(0.05)
        killed.kill()
    while in_group(group):
        time.sleep(0.05)
    assert not [*tmp_path.rglob("result.json"), *tmp_path.glob("tmp/*/err")]
