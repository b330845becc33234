import importlib.util
import json
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
import SimpleITK as sitk
from hypothesis import settings
from support.real_data import NEMA, SMALL_CASE
from support.small_model import SETTINGS, write_cohort

from SlicerPrepAblation.cli.main import main
from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.io.volumes import fingerprint
from SlicerPrepAblation.preprocessing import scan

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _logs_kept_apart(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PREPABLATION_LOGS", str(tmp_path_factory.mktemp("logs")))
        yield


@pytest.fixture(scope="session", autouse=True)
def _brains_found_once():
    """Many tests read the same scans, and the network that finds the brain always gives the same answer."""
    found, find = {}, scan.brain_probability

    def remembered(image):
        if (key := (fingerprint(image), Grid.of(image))) not in found:
            found[key] = find(image)
        return sitk.Image(found[key])

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scan, "brain_probability", remembered)
        yield


class Run(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def rows(self):
        return json.loads(self.out)


@pytest.fixture
def prepablation(capfd):
    """Runs the command in this process."""

    def run(*arguments):
        capfd.readouterr()
        status = main([str(argument) for argument in arguments])
        return Run(status, *capfd.readouterr())

    return run


@pytest.fixture
def as_slicer_reads():
    if importlib.util.find_spec("slicer") is None:
        pytest.skip("slicer-core has no build for this platform")

    def read(*paths):
        probe = Path(__file__).parent / "support" / "slicer_probe.py"
        finished = subprocess.run([sys.executable, probe, *paths], capture_output=True, text=True, check=True)
        return json.loads(finished.stdout.splitlines()[-1])

    return read


@pytest.fixture(scope="session")
def small_model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small_model")
    (folder / "settings.toml").write_text(SETTINGS)
    cohort = write_cohort(folder, "abcde")
    arguments = ["train", cohort, "--settings", folder / "settings.toml", "--output", folder / "model"]
    assert main(list(map(str, arguments))) == 0
    return folder / "model"


def _segmented(folder, tmp_path_factory):
    output = tmp_path_factory.mktemp("segmented")
    assert main(["segment", str(folder), "--output", str(output)]) == 0
    return next(output.glob("*/result.json")).parent


@pytest.fixture(scope="session")
def nema_result(tmp_path_factory):
    """The command line's result for the real DICOM study."""
    return _segmented(NEMA, tmp_path_factory)


@pytest.fixture(scope="session")
def small_result(tmp_path_factory):
    return _segmented(SMALL_CASE, tmp_path_factory)
