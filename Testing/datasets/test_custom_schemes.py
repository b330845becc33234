"""Reference masks in a user's own label scheme, and with a resection cavity."""

import json
from dataclasses import replace

import numpy as np
import pytest
from support.images import SHAPE, save_nifti

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.label_schemes import CAVITY, GLIOMA, WITH_CAVITY
from SlicerPrepAblation.core.labels import LabelScheme, Region, Segment
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.datasets.inputs import find_cases
from SlicerPrepAblation.datasets.nesting import nesting_of
from SlicerPrepAblation.datasets.references import read_mask, read_reference
from SlicerPrepAblation.io.mask_formats.seg_nrrd import write_seg_nrrd
from SlicerPrepAblation.io.volumes import ImageFile

CYST, MASS = Segment("cyst", 1, "Cyst", (0, 0, 255)), Segment("mass", 2, "Mass", (0, 255, 0))
NESTED = LabelScheme((CYST, MASS), (Region("all", "All", ("cyst", "mass")), Region("cyst", "Cyst", ("cyst",))))
LABELS = np.random.default_rng(0).integers(0, 3, SHAPE).astype(np.uint8)


def decathlon(folder, names):
    save_nifti(folder / "imagesTr" / "a_0000.nii")
    save_nifti(folder / "labelsTr" / "a.nii", LABELS)
    (folder / "dataset.json").write_text(json.dumps({"channel_names": {"0": "FLAIR"}, "labels": names}))
    return find_cases(folder, scheme=NESTED)[0]


def test_a_decathlon_data_set_is_read_by_its_names_and_not_its_numbers(tmp_path):
    mask = read_reference(decathlon(tmp_path, {"background": 0, "Mass": 1, "cyst": 2}))
    assert mask.scheme == NESTED
    assert np.array_equal(mask.labels.T, np.choose(LABELS, [0, 2, 1]))
    with pytest.raises(InputError, match="'polyp' is none of cyst, mass"):
        read_reference(decathlon(tmp_path, {"background": 0, "polyp": 1, "cyst": 2}))


@pytest.mark.parametrize(("labels", "values"), [("", [0, 1, 2]), ("1=mass 2=ignore", [0, 2, 0])])
def test_a_cohort_table_takes_a_map_in_the_schemes_words(tmp_path, labels, values):
    save_nifti(tmp_path / "seg.nii", LABELS)
    (tmp_path / "cohort.csv").write_text("case,seg\na,seg.nii\n")
    (case,) = find_cases(tmp_path / "cohort.csv", labels, scheme=NESTED)
    assert np.array_equal(read_reference(case).labels.T, np.choose(LABELS, values))


def test_a_binary_mask_is_the_only_segment_of_a_scheme(tmp_path):
    one = LabelScheme((MASS,), (Region("M", "Mass", ("mass",)),))
    plain = save_nifti(tmp_path / "seg.nii", np.uint8(LABELS > 0))
    one_hot = save_nifti(tmp_path / "hot.nii", np.stack([LABELS == 0, LABELS > 0], -1).astype(np.uint8))
    for mask in (read_mask(plain, "binary", scheme=one), read_mask(one_hot, scheme=one)):
        assert mask.scheme == one
        assert np.array_equal(mask.labels.T, 2 * (LABELS > 0))


def test_overlapping_volumes_and_unknown_names_are_not_taken_for_the_schemes_values(tmp_path):
    regions = save_nifti(tmp_path / "regions.nii", np.stack([LABELS > 0, LABELS == 1], -1).astype(np.uint8))
    with pytest.raises(InputError, match="regions or labels"):
        read_mask(regions, scheme=NESTED)
    assert np.array_equal(read_mask(regions, "1=mass 2=cyst", scheme=NESTED).labels.T, LABELS)

    unnamed = replace(NESTED, segments=(replace(CYST, name="Segment_1"), replace(MASS, name="Segment_2")))
    write_seg_nrrd(Mask(LABELS.T, ImageFile(regions, 0).grid(), unnamed), tmp_path / "a.seg.nrrd")
    with pytest.raises(InputError, match="not clear what its segment"):
        read_mask(tmp_path / "a.seg.nrrd", scheme=NESTED)


def test_a_glioma_with_a_further_segment_is_read_and_checked_as_a_glioma(tmp_path):
    scheme = GLIOMA.with_segment(replace(CYST, value=9), "C")
    mask = Mask(np.choose(LABELS.T, np.uint8([0, 1, 9])), ImageFile(save_nifti(tmp_path / "a.nii")).grid(), scheme)
    write_seg_nrrd(mask, tmp_path / "a.seg.nrrd", [Sequence.FLAIR])
    assert np.array_equal(read_mask(tmp_path / "a.seg.nrrd", scheme=scheme).labels, mask.labels)
    assert "is necrosis" in nesting_of(mask).fault


def test_a_cavity_that_is_drawn_over_the_core_wins(tmp_path):
    assert WITH_CAVITY[GLIOMA].outermost_first[-1] == CAVITY
    stack = save_nifti(tmp_path / "a.nii", np.stack([LABELS > 0, LABELS == 2], -1).astype(np.uint8))
    assert np.array_equal(read_mask(stack, "1=necrosis 2=cavity").labels.T, np.choose(LABELS, [0, 1, 4]))


@pytest.mark.parametrize("name", ["Mass", "background", "...", "a\nb", "x" * 65])
def test_a_segments_name_must_tell_it_from_the_others_in_a_file(name):
    with pytest.raises(ValueError, match="name"):
        replace(NESTED, segments=(replace(CYST, name=name), MASS))


def test_a_reference_of_the_whole_tumour_alone_is_not_taken_for_one_of_its_parts(tmp_path):
    scheme, whole = GLIOMA.with_segment(Segment("blood", 5, "Blood", (255, 0, 0)), "blood"), LABELS > 0
    nifti = save_nifti(tmp_path / "seg.nii", whole.astype(np.uint8))
    named = LabelScheme((Segment("wt", 1, "Whole tumour", (0, 0, 0)),), (Region("wt", "WT", ("wt",)),))
    write_seg_nrrd(Mask(whole.T.astype(np.uint8), ImageFile(nifti).grid(), named), tmp_path / "wt.seg.nrrd")
    for file in (nifti, tmp_path / "wt.seg.nrrd"):
        regions = read_mask(file, scheme=scheme, as_reference=True).regions()
        assert list(regions) == ["lesion"]
        assert np.array_equal(regions["lesion"].T, whole)
