import json
import subprocess
import sys

import numpy as np
from support.dicom_files import save_study
from support.images import voxels_of
from support.real_data import NEMA, REPOSITORY, needs_data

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


def test_patients_are_selected_and_a_refusal_keeps_its_status_and_cause(tmp_path):
    save_study(tmp_path / "pacs" / "1")
    save_study(tmp_path / "pacs" / "2", visit="b", PatientID="P-2", StudyDate="20250505")

    finished, log = run_headless(tmp_path / "a", tmp_path / "pacs", "scan", "--patient-id", "P-2", "--json")
    assert {row["case"][:8] for row in json.loads(finished.stdout)} == {"20250505"}
    assert "Quillfeather" not in log

    finished, log = run_headless(tmp_path / "b", tmp_path / "pacs", "scan", "--patient-id", "P-3")
    assert (finished.returncode, "not in the DICOM database" in log) == (2, True)

    finished, log = run_headless(tmp_path / "c", tmp_path / "pacs", "segment", "--no-such-option")
    assert (finished.returncode, "required: --output" in log) == (2, True)


def test_missing_packages_are_installed_only_on_request_and_without_a_dialog(host, capsys):
    from SlicerPrepAblation.bridge.batch import run_batch  # noqa: PLC0415 (it needs the host)

    host.packaging.absent = {"torch", "deepbet"}
    assert run_batch(["--version"]) == 2
    assert "Add --install" in capsys.readouterr().err
    assert run_batch(["--version", "--install"]) == 0
    assert [install["dialogs"] for install in host.packaging.installs] == [False, False]
