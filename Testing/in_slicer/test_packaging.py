import json
import re
import subprocess
import sys

import pytest
from PIL import Image
from support.real_data import REPOSITORY

# The worker's sitecustomize.py. It finds no torch, as in a new profile.
HIDE_TORCH = """
from importlib.machinery import PathFinder

find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *rest: None if name in ("torch", "monai") else find(name, *rest)
"""
OPEN_AS_ON_FIRST_USE = """
import os
import sys
from pathlib import Path

from slicer_host import strict
from slicer_host.application import Host
from slicer_host.driver import Driver

sys.path[:] = [path for path in sys.path if not Path(path, "SlicerPrepAblation").is_dir()]
os.environ["PYTHONPATH"] = sys.argv[1]
sys.modules.update(dict.fromkeys("torch nibabel pydantic jinja2 filelock tqdm tabulate safetensors matplotlib".split()))
host = Host(Path(sys.argv[1]))
panel = Driver(Path(sys.argv[2]), "PrepAblationSegment")
assert "T1CE" in panel.text("model_details") and not strict.violations
print(">", sys.modules["SlicerPrepAblation"].__file__)
if len(sys.argv) > 3:
    panel.pick("source", "Demo")
    panel.click("segment")
    assert not panel.text("status"), panel.text("status")
    print(">", panel.text("volume_WT"), panel.text("status"))
    for name in ("Follow", "Preprocess", "Fusion", "Study", "Review", "Audit"):
        Driver(Path(sys.argv[2]), f"PrepAblation{name}").close()
panel.close()
"""


def open_module(home, folder, *also):
    (home / "sitecustomize.py").write_text(HIDE_TORCH)
    command = [sys.executable, "-c", OPEN_AS_ON_FIRST_USE, home, folder, *also]
    finished = subprocess.run(command, cwd=REPOSITORY / "Testing", capture_output=True, text=True, check=False)
    assert finished.returncode == 0, finished.stderr
    return [line[2:] for line in finished.stdout.splitlines() if line.startswith("> ")]


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cmake")
    cmake, stand_in = [sys.executable, "-m", "cmake"], REPOSITORY / "Testing" / "slicer_host" / "cmake"
    subprocess.run([*cmake, "-S", REPOSITORY, "-B", folder / "build", f"-DSlicer_DIR={stand_in}"], check=True)
    subprocess.run([*cmake, "--install", folder / "build", "--prefix", folder], check=True)
    return folder / "qt-scripted-modules"


def files_in(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(folder).as_posix() for path in files if path.name != "CMakeLists.txt"}


def test_cmake_installs_every_file_once(installed):
    expected = [f"SlicerPrepAblation/{name}" for name in files_in(REPOSITORY / "SlicerPrepAblation")]
    expected += [name for module in (REPOSITORY / "Modules").iterdir() for name in files_in(module)]
    expected += [f"Resources/Studies/{name}" for name in files_in(REPOSITORY / "Resources" / "Studies")]
    assert sorted(files_in(installed)) == sorted(expected)
    tests = "".join(path.read_text() for path in installed.parent.rglob("CTestTestfile.cmake"))
    assert all(f"py_{module.name}" in tests for module in (REPOSITORY / "Modules").iterdir())
    assert {path.stem for path in installed.glob("*.py")} == {path.name for path in (REPOSITORY / "Modules").iterdir()}


def test_the_installed_module_opens_without_torch_and_segments(tmp_path, installed):
    package, result = open_module(tmp_path, installed, "and segment")
    assert package.startswith(str(installed))
    assert re.fullmatch(r"[1-9][\d.]+ mL ", result)


def test_the_module_finds_its_package_in_a_checkout(tmp_path):
    (package,) = open_module(tmp_path, REPOSITORY / "Modules" / "PrepAblationSegment")
    assert package.startswith(str(REPOSITORY))


def test_the_catalogue_entry_and_cmake_agree_with_the_extensions_index():
    text = (REPOSITORY / "CMakeLists.txt").read_text()
    cmake = dict(re.findall(r'set\(EXTENSION_(\w+) "(.+)"\)', text))
    entry = json.loads((REPOSITORY / "PrepAblation.json").read_text())

    assert "project(PrepAblation)" in text
    assert set(cmake) == {"HOMEPAGE", "CONTRIBUTORS", "DESCRIPTION", "ICONURL", "SCREENSHOTURLS", "DEPENDS"}
    assert (entry["build_dependencies"], cmake["DEPENDS"], entry["scm_url"]) == ([], "NA", cmake["HOMEPAGE"])
    icon, screenshot = (REPOSITORY / cmake[key].partition("/main/")[2] for key in ("ICONURL", "SCREENSHOTURLS"))
    assert (Image.open(icon).size, Image.open(screenshot).format) == ((128, 128), "PNG")
