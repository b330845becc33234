"""The everyday commands work without the extra `research`, and the others say how to get it."""

import json
import subprocess
import sys

import numpy as np
import pytest
import SimpleITK as sitk
from support.dicom_files import PROTOCOLS, make_series, save_series

from SlicerPrepAblation import api
from SlicerPrepAblation.core import errors
from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.datasets.phantom import draw_phantom

RESEARCH = {"torch", "monai", "matplotlib", "nilearn", "deepbet", "pandas", "sklearn", "distributed"}
SCRIPT = """
import json, sys
import SlicerPrepAblation.api
from SlicerPrepAblation.cli.main import main

statuses = [main(command.split()) for command in sys.argv[1:]]
print(json.dumps([statuses, list(sys.modules)]))
"""
COMMANDS = [
    "scan dicom",
    "segment dicom --case a --output out --device cpu --mask-only",
    "report out/a --series dicom",
    "correct out/a out/a/mask.seg.nrrd --series dicom",
    "export out/a/mask.seg.nrrd --series dicom --output exported.dcm",
    "export out/a --series dicom --output exported",
    "evaluate out --reference reference.csv",
]


def test_the_everyday_commands_and_the_api_import_nothing_of_the_extra(tmp_path):
    for number, (sequence, image) in enumerate(draw_phantom().scans.items(), 1):
        voxels = sitk.GetArrayFromImage(image).T.clip(0).astype(np.int16)
        series = make_series(number, voxels, Grid.of(image).ijk_to_ras, **PROTOCOLS[sequence])
        save_series(tmp_path / "dicom", series)
    (tmp_path / "reference.csv").write_text("case,seg,labels\na,out/a/mask.nii.gz,brats2023\n")

    run = subprocess.run([sys.executable, "-c", SCRIPT, *COMMANDS], cwd=tmp_path, capture_output=True, check=True)

    statuses, modules = json.loads(run.stdout.splitlines()[-1])
    assert statuses == [0] * len(COMMANDS), run.stderr
    assert RESEARCH & set(modules) == set()


@pytest.mark.parametrize("function", [api.train, api.study])
def test_research_functions_say_what_to_install_before_any_work(tmp_path, monkeypatch, function):
    monkeypatch.setattr(errors, "find_spec", lambda _: None)
    with pytest.raises(api.InputError, match=r'pip install "\.\[research\]"'):
        function(tmp_path / "absent", tmp_path / "out")
