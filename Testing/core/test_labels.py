"""Label schemes, and a user's own one on its way from a card to masks, reports, a SEG and scores."""

import json
import shutil
from dataclasses import asdict, replace

import highdicom
import numpy as np
import pytest
from hypothesis import given, strategies
from support.dicom_files import PROTOCOLS, make_series, save_series
from support.images import noise, save_nifti
from support.small_model import write_cohort

from SlicerPrepAblation.core.label_conventions import own_convention, parse_convention
from SlicerPrepAblation.core.label_schemes import BUILT_IN, GLIOMA
from SlicerPrepAblation.core.labels import LabelScheme, Region, Segment
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.datasets.inputs import find_cases
from SlicerPrepAblation.datasets.references import read_mask
from SlicerPrepAblation.io.mask_formats.dicom_seg import write_seg

MASS, CYST = Segment("meningioma", 7, "Dural <mass>", (10, 200, 30)), Segment("cyst", 20, "Cyst", (0, 0, 255))
ONE = LabelScheme((MASS,), (Region("M", "The mass", (MASS.key,)),))
TWO = ONE.with_segment(CYST, "C")
SCHEMES = [*BUILT_IN.values(), ONE, TWO]


@given(strategies.sampled_from(SCHEMES), strategies.integers(0, 999))
def test_a_label_map_comes_back_from_its_regions(scheme, seed):
    labels = np.random.default_rng(seed).choice([0, *(one.value for one in scheme.segments)], (4, 5, 6))
    assert np.array_equal(scheme.to_labels(scheme.to_regions(labels).values()), labels)


def test_an_inner_region_needs_the_outer_ones_and_unrelated_ones_compete():
    whole, core, enhancing = [0.9, 0.4, 0.9, 0.99], [0.6, 0.9, 0.2, 0.9], [0.1, 0.9, 0.9, 0.51]
    assert GLIOMA.to_labels(np.array([whole, core, enhancing])).tolist() == [1, 0, 2, 3]
    assert TWO.to_labels(np.array([[0.9, 0.6, 0.4], [0.6, 0.9, 0.4]])).tolist() == [7, 20, 0]


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_scheme_and_its_convention_come_back_from_text(scheme):
    assert LabelScheme.from_json(json.loads(json.dumps(asdict(scheme)))) == scheme
    assert parse_convention(own_convention(scheme).name, scheme) == own_convention(scheme)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"segments": (MASS, replace(CYST, value=7))}, "same key or value"),
        ({"segments": (MASS, replace(CYST, value=0))}, "between 1 and"),
        ({"regions": (Region("all", "All", (MASS.key, CYST.key)),)}, "tell every segment"),
        ({"regions": (Region("M", "M", ("tumour",)),)}, "must list some of"),
        ({"regions": (Region("../M", "M", (MASS.key,)),)}, "letters, digits"),
    ],
)
def test_a_scheme_that_cannot_work_is_refused(changes, cause):
    with pytest.raises(ValueError, match=cause):
        replace(TWO, **changes)


def test_a_model_with_its_own_scheme_is_followed_through_every_file(tmp_path, small_model, prepablation):
    model = shutil.copytree(small_model, tmp_path / "model")
    card = json.loads((model / "card.json").read_text())
    own = {"regions": ["M"], "label_scheme": asdict(ONE), "validation": None}
    (model / "card.json").write_text(json.dumps(card | own))
    cohort = write_cohort(tmp_path, "z", first=50, labels=["1=meningioma"])
    for name, used in (("own", model), ("usual", small_model)):
        assert prepablation("segment", cohort, "--model", used, "--output", tmp_path / name).status == 0
    case, usual = tmp_path / "own" / "z", read_mask(tmp_path / "usual" / "z" / "mask.nii.gz").labels
    assert usual.any()
    for name in ("mask.nii.gz", "mask.seg.nrrd"):
        assert np.array_equal(read_mask(case / name, scheme=ONE).labels, 7 * usual)
    assert "Dural &lt;mass&gt;" in (case / "report.html").read_text(encoding="utf-8")

    (row,) = prepablation("evaluate", tmp_path / "own", "--reference", cohort, "--json").rows
    truth = read_mask(tmp_path / "0" / "seg.nii").labels
    assert (row["region"], row["dice"]) == ("M", pytest.approx(2 * (truth & usual).sum() / (truth + usual).sum()))

    edited = save_nifti(tmp_path / "edited.nii", 7 * truth.T, np.diag([2, 2, 2, 1]))
    assert prepablation("correct", case, edited, "--same-scan").status == 0
    volumes = json.loads((case / "corrections" / "001" / "result.json").read_text())["volumes_ml"]
    assert volumes == {"M": pytest.approx(truth.sum() * 0.008)}


def test_a_seg_numbers_any_label_values_from_one(tmp_path):
    save_series(tmp_path / "dicom", make_series(1, noise(), **PROTOCOLS["flair"]))
    (series,) = find_cases(tmp_path / "dicom")[0].scans.values()
    labels = np.random.default_rng(0).choice(np.uint8([0, 7, 20]), series.grid().shape)
    write_seg(Mask(labels, series.grid(), TWO), series, tmp_path / "seg.dcm")
    seg = highdicom.seg.segread(tmp_path / "seg.dcm")
    assert [(one.SegmentNumber, one.SegmentLabel) for one in seg.SegmentSequence] == [(1, MASS.name), (2, CYST.name)]
    assert np.array_equal(read_mask(tmp_path / "seg.dcm", scheme=TWO).on(series.grid()).labels, labels)
