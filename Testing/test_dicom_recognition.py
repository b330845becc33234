import numpy as np
import pytest
from support.dicom_files import FLAIR, T1, T1CE, T2, make_series, save_series
from support.images import noise
from support.real_data import NEMA, needs_data

from SlicerPrepAblation.data.inputs import find_cases
from SlicerPrepAblation.data.sequences import Sequence
from SlicerPrepAblation.errors import InputError


def timing(technique, repetition, echo, inversion=None):
    return {"ScanningSequence": technique, "RepetitionTime": repetition, "EchoTime": echo, "InversionTime": inversion}


MPRAGE = timing(["GR", "IR"], 2300, 2.9, 900)


def case_with(folder, *protocols):
    for number, tags in enumerate(protocols, 1):
        save_series(folder, make_series(number, **tags))
    (case,) = find_cases(folder)
    return case


def numbers(case):
    return {sequence.value: int(series.number) for sequence, series in case.scans.items()}


@pytest.mark.parametrize(
    ("description", "tags", "sequence"),
    [
        ("", T1, "t1"),
        ("", T1CE, "t1ce"),
        ("", T2, "t2"),
        ("", FLAIR, "flair"),
        ("t1_mprage_sag_p2_iso", MPRAGE, "t1"),
        ("t1_mprage_tra_KM", MPRAGE, "t1ce"),
        ("Ax T1 FLAIR", timing(["SE", "IR"], 2500, 24, 860), "t1"),
        ("Ax T1 FLAIR +C", timing(["SE", "IR"], 2500, 24, 860), "t1ce"),
        ("AX T1 W/O CONTRAST", T1, "t1"),
        ("AX T1 post-op", T1, "t1"),
        ("pre-op T1 Gd", T1, "t1ce"),
        ("T1 C-", T1, "t1"),
        ("T1 before contrast", T1, "t1"),
        ("T1 non-enhanced", T1, "t1"),
        ("T1 without IV contrast", T1, "t1"),
        ("T1 prä KM", T1, "t1"),
        ("T1 avant gado", T1, "t1"),
        ("T1 -KM", T1, "t1"),
        ("T1 Gd-", T1, "t1"),
        ("T1 post fossa", T1, "t1"),
        ("T1 POST SURGERY", T1, "t1"),
        ("PRE SURGICAL T1 +C", T1, "t1ce"),
        ("T1 Gd pre-biopsy", T1, "t1ce"),
        ("T1-Gd", T1, "t1ce"),
        ("T1 pre and post", T1, None),
        ("gre_field_mapping", T1, None),
        ("T1", T1 | {"ContrastBolusAgent": "kein KM"}, "t1"),
        ("T2 neck", T2, None),
        ("3DT1post", {}, "t1ce"),
        ("T1", T1 | {"ContrastBolusAgent": "NONE"}, "t1"),
        ("T1", T1 | {"ContrastBolusAgent": "0.1 mmol/kg Dotarem"}, "t1ce"),
        ("sT1W_3D_TFE", timing("GR", 8.1, 3.7), "t1"),
        ("t2_tirm_tra_dark-fluid", FLAIR, "flair"),
        ("t2_tirm_tra", FLAIR, "flair"),
        ("T2 FLAIR", timing("IR", 11000, 125), "flair"),
        ("Ax T2 PROPELLER post", T2 | {"ContrastBolusAgent": "Gd"}, "t2"),
        ("Ax T2*", {}, None),
        ("t2_fl2d_tra", timing("GR", 800, 20), None),
        ("b1000", timing(["EP", "SE"], 6000, 90), None),
        ("TOF_3D", timing("GR", 22, 3.6), None),
        ("t2_tirm_cor", timing(["SE", "IR"], 5000, 70, 160), None),
        ("T1 post SUB", T1CE, None),
        ("Sag T2 C-spine", T2, None),
        ("T1", T1 | {"ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]}, None),
        ("T1", T2, None),
        ("T1 pre", T1CE, None),
        ("T1", {"Modality": "CT"}, None),
    ],
)
def test_a_series_is_recognised_or_left_alone(tmp_path, description, tags, sequence):
    case = case_with(tmp_path, tags | {"SeriesDescription": description})
    assert list(case.scans) == ([sequence] if sequence else [])


def test_two_unmarked_t1_series_are_put_to_the_user(tmp_path):
    case = case_with(tmp_path, T1, T1)
    assert not case.scans
    with pytest.raises(InputError, match=r"series 1 may be one.*series 2 may be one.*--t1ce"):
        case.check([Sequence.T1CE])


def test_an_unmarked_t1_after_the_injection_is_not_taken_for_native(tmp_path):
    assert numbers(case_with(tmp_path, T1CE, MPRAGE)) == {"t1ce": 1}


def test_an_agent_written_into_every_series_gives_way_to_the_descriptions(tmp_path):
    case = case_with(tmp_path, T1CE | {"SeriesDescription": "T1"}, T1CE | {"SeriesDescription": "T1 +C"})
    assert numbers(case) == {"t1": 1, "t1ce": 2}


def test_coverage_comes_before_voxel_size_and_a_faulty_series_gives_way(tmp_path):
    def t2(spacing, slices):
        return T2 | {"voxels": noise(shape=(60, 70, slices)), "affine_ras": np.diag([3, 3, spacing, 1])}

    save_series(tmp_path, make_series(4, **t2(2, 70))[::-1][:30] + make_series(4, **t2(2, 70))[:30])
    case = case_with(tmp_path, t2(1, 40), t2(4, 36), t2(6, 24))

    assert numbers(case) == {"t2": 2}
    for reason in ("1: it covers more of the brain", "3: it has finer voxels", "4: it can be used"):
        assert f"Preferred to series {reason}" in case.reasons["t2"]


@needs_data
def test_the_real_study_needs_no_hints():
    (case,) = find_cases(NEMA)
    assert numbers(case) == {"t1": 5, "t1ce": 8, "t2": 4, "flair": 3}
