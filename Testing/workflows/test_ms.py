"""The bundled MS model, and its table of lesions."""

import csv
import json
import re

import numpy as np
import pytest
import SimpleITK as sitk
from support.real_data import DATA, needs_data

from SlicerPrepAblation import api
from SlicerPrepAblation.core.grid import Grid

pytestmark = needs_data
RAW = DATA / "heads" / "ms_ljubljana_12"


@pytest.fixture(scope="module")
def raw_result(tmp_path_factory):
    (outcome,) = api.segment(RAW, tmp_path_factory.mktemp("ms"), model="ms")
    return outcome.folder


def rows_of(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))


def test_a_raw_head_gets_bright_lesions_on_its_flair(raw_result):
    mask, flair = sitk.ReadImage(raw_result / "mask.nii.gz"), sitk.ReadImage(RAW / "flair.nii.gz")
    assert Grid.of(mask).matches(Grid.of(flair))
    lesions, voxels = sitk.GetArrayFromImage(mask) > 0, sitk.GetArrayFromImage(flair)
    brain = sitk.GetArrayFromImage(sitk.ReadImage(DATA / "heads" / "reference" / f"{RAW.name}_brain.nii.gz")) > 0
    assert brain[lesions].mean() > 0.99
    assert np.median(voxels[lesions]) > np.percentile(voxels[brain], 90)


def test_the_table_of_lesions_equals_itks(raw_result):
    shapes = sitk.LabelShapeStatisticsImageFilter()
    shapes.Execute(sitk.ConnectedComponent(sitk.ReadImage(raw_result / "mask.nii.gz"), True))
    theirs = sorted(shapes.GetLabels(), key=shapes.GetPhysicalSize, reverse=True)
    ours = rows_of(raw_result / "lesions.csv")

    assert len(ours) == len(theirs) == int(rows_of(raw_result.parent / "results.csv")[0]["lesion_count"]) > 5
    volumes = [shapes.GetPhysicalSize(label) / 1000 for label in theirs]
    assert [float(row["volume_ml"]) for row in ours] == pytest.approx(volumes, abs=1e-4)
    centre = [-float(ours[0]["right_mm"]), -float(ours[0]["anterior_mm"]), float(ours[0]["superior_mm"])]
    assert centre == pytest.approx(shapes.GetCentroid(theirs[0]), abs=0.06)
    total = json.loads((raw_result / "result.json").read_text())["volumes_ml"]["lesion"]
    assert total == pytest.approx(sum(volumes), abs=1e-3)


def test_a_thick_slice_flair_with_its_skull_is_enough(tmp_path):
    """The bundled weights have seen this patient, so this shows that the path works and not how well."""
    folder = DATA / "ms" / "clinical2d_3"
    (outcome,) = api.segment(folder, tmp_path, model="ms")
    assert api.evaluate(tmp_path, folder).scores[outcome.case]["lesion"].dice > 0.6


def test_the_report_cites_only_the_patients_behind_its_figures(raw_result):
    """Eight of the fourteen have a T1."""
    report = (raw_result / "report.html").read_text(encoding="utf-8")
    assert re.findall(r"On (\d+) validation patients", report) in ([], ["8"])
