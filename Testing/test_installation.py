import os
import subprocess
import sys
from importlib.util import find_spec

import pytest
from support.real_data import REPOSITORY

from SlicerPrepAblation.bridge.scripts.worker import PRELOADED


def python(*arguments, **options):
    return subprocess.run([sys.executable, *arguments], check=True, capture_output=True, text=True, **options).stdout


def test_help_imports_no_library():
    script = (
        "import sys; from SlicerPrepAblation.cli import main, parser;"
        "print(parser.build_parser().format_help(), {'numpy', 'torch', 'SimpleITK', 'pydantic'} & set(sys.modules))"
    )
    printed = python("-c", script)
    assert "segment" in printed
    assert printed.endswith("set()\n")


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_package_installs_and_runs_the_demo_outside_the_checkout(tmp_path, source):
    alone = ["--no-deps", "--no-build-isolation", "--no-index"]
    if source == "wheel":
        python("-m", "pip", "wheel", *alone, "--wheel-dir", tmp_path, REPOSITORY)
        requirement = next(tmp_path.glob("*.whl"))
    elif (REPOSITORY / ".git").exists():
        requirement = f"git+{REPOSITORY.as_uri()}"
    else:
        pytest.skip("this is not a git checkout")
    python("-m", "pip", "install", *alone, "--target", tmp_path / "site", requirement)
    elsewhere = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path / "site")}}

    python(tmp_path / "site" / "bin" / "prepablation", "demo", **elsewhere)

    assert python("-c", "import SlicerPrepAblation as s; print(s.__file__)", **elsewhere).startswith(str(tmp_path))
    assert (tmp_path / "prepablation-demo" / "synthetic-demo" / "report.html").is_file()


def test_every_module_that_slicers_worker_preloads_exists():
    assert [name for name in PRELOADED if find_spec(f"SlicerPrepAblation.{name}") is None] == []
