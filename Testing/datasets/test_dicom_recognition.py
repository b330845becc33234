import numpy as np
import pytest
import SimpleITK as sitk
from support.dicom_files import FLAIR, T1, T1CE, T2, make_series, save_series
from support.images import noise
from support.real_data import NEMA, needs_data

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.datasets.inputs import find_cases
from SlicerPrepAblation.io.descriptions import described_contrast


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
        ("T2 HEAD NECK", T2 | {"BodyPartExamined": "HEAD NECK"}, "t2"),
        ("mocoMEMPRAGE", timing("GR", 2530, 1.7), "t1"),
        ("T1 in phase", T1, "t1"),
        ("FAT SAT T1 +C", T1, "t1ce"),
        ("WATER: T1 +C", T1, "t1ce"),
        ("RT planning T1 +C", T1, "t1ce"),
        ("T1", T1 | {"ContrastBolusAgent": "utan kontrast"}, "t1"),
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
        ("AX T1 W/CON", T1, "t1ce"),
        *((name, timing("GR", 8, 3), None) for name in ("(10/3)-(4/3)", "B-FFE", "MRCAT", "SenseRefScan", "Ktrans")),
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


WITHOUT = (
    "utan Gd, ej Gd, uten kontrast, uden K, u/Gd, zonder Gd, voor contrast, före Gd, før kontrast, sem contraste, s/c, "
    "sin medio de contraste, senza mezzo di contrasto, sans injection de gado, bez kontrastu, "
    "przed podaniem kontrastu, "
    "kontraszt nélkül, kontrastsız, kontrast öncesi, ilman Gd, без контраста, до КУ, 平扫, 造影前, 非造影, 조영전, "  # noqa: RUF001
    "Gd(-), (-)Gd, -K, non-CE, preGd, without Gd contrast, χωρίς σκιαγραφικό"
)
WITH = (
    "med Gd, +K, K+, m KM, met contrast, na Gd, com contraste, pós, con mdc, après injection, z kontrastem, "
    "kontrastlı, "  # noqa: RUF001
    "varjoaineella, после контраста, +С, 增强, 造影, 조영증강, Gd(+), postGd, +CM, Gadovist, mit Kontrastmittel"  # noqa: RUF001
)


@pytest.mark.parametrize(
    ("phrases", "said"), [(WITHOUT, {False}), (WITH, {True}), ("FOV 24 cm, fosse post, BRAIN W/WO CONTRAST", set())]
)
def test_contrast_is_read_in_many_languages(phrases, said):
    assert [text for text in phrases.split(", ") if described_contrast(f"T1_tra {text}") != said] == []


def image_type(terms):
    return {"ImageType": terms.split()}


@pytest.mark.parametrize(
    "tags",
    [
        image_type("ORIGINAL PRIMARY I_FFE I FFE"),
        image_type("ORIGINAL PRIMARY R ND"),
        image_type("DERIVED PRIMARY DIXON FAT"),
        image_type("DERIVED PRIMARY DIXON WATER"),
        image_type("DERIVED PRIMARY OP OP"),
        image_type("DERIVED PRIMARY T1MAP"),
        image_type("DERIVED SECONDARY POSDISP"),
        image_type("DERIVED SECONDARY OTHER") | {"RepetitionTime": None},
        image_type("DERIVED SECONDARY OTHER") | {"SeriesDescription": "T1 +C plan"},
        {"SeriesDescription": "FAT: Ax T1"},
        {"SeriesDescription": "t1_dixon_tra_opp"},
        {"voxels": noise()[:, :, :3]},
    ],
)
@pytest.mark.parametrize("protocol", [T1, T1CE])
@pytest.mark.parametrize("number", [1, 2])
def test_what_is_no_magnitude_anatomy_is_neither_chosen_nor_in_the_way(tmp_path, tags, protocol, number):
    save_series(tmp_path, make_series(number, **protocol | {"voxels": noise(7), "SeriesTime": "12"} | tags))
    case = case_with(tmp_path, protocol | {"voxels": noise(), "SeriesTime": "11"}, FLAIR | {"SeriesInstanceUID": "1.2"})

    sequence = Sequence.T1 if protocol is T1 else Sequence.T1CE
    assert set(case.inputs(Sequence, [Sequence.FLAIR])) == {sequence, Sequence.FLAIR}
    assert np.array_equal(sitk.GetArrayFromImage(case.scans[sequence].read()).T, noise())


def test_a_water_image_is_used_for_want_of_another_and_the_result_says_so(tmp_path):
    case = case_with(tmp_path, T1CE | image_type("DERIVED PRIMARY DIXON WATER"))
    assert numbers(case) == {"t1ce": 1}
    assert "T1CE is a water-only" in case.warnings[0]


def test_ge_parts_are_told_by_their_private_tag(tmp_path):
    for code in (3, 0, 1):
        slices = make_series(voxels=noise(code), Manufacturer="GE MEDICAL SYSTEMS", **T1)
        for one in slices:
            one.private_block(0x0043, "GEMS_PARM_01", create=True).add_new(0x2F, "SS", code)
        save_series(tmp_path, slices)
    assert np.array_equal(sitk.GetArrayFromImage(case_with(tmp_path).scans["t1"].read()).T, noise(0))


NORMALISED, AT_NINE = image_type("ORIGINAL PRIMARY M NORM"), {"AcquisitionTime": "090000"}


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (AT_NINE, AT_NINE | NORMALISED),
        ({}, NORMALISED),
        (AT_NINE, AT_NINE | {"EchoTime": 5}),
        ({}, image_type("DERIVED PRIMARY MPR") | {"SeriesDescription": "MPR cor"}),
        ({"voxels": noise()}, {"voxels": noise()}),
    ],
)
def test_one_acquisition_stored_twice_is_no_reason_to_ask(tmp_path, first, second):
    case = case_with(tmp_path, MPRAGE | first, MPRAGE | second, FLAIR)
    assert case.inputs(Sequence, [Sequence.FLAIR]) == (Sequence.T1, Sequence.FLAIR)


@pytest.mark.parametrize("protocols", [[T1, T1 | NORMALISED] * 2, [T1 | AT_NINE, T1 | AT_NINE, FLAIR | AT_NINE]])
def test_two_acquisitions_are_not_taken_for_one(tmp_path, protocols):
    assert case_with(tmp_path, *protocols).is_in_doubt(Sequence.T1CE)


def test_a_series_that_is_set_aside_is_named_if_the_case_lacks_what_it_looks_like(tmp_path):
    case = case_with(tmp_path, FLAIR, T1CE | {"voxels": noise()[:, :, :2]})
    assert "series 2 was not used as the T1CE" in case.warnings[0]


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
