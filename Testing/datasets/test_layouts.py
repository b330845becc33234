import itertools
import json
import os
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from support.dicom_files import save_study
from support.images import SHAPE, noise, save_nifti
from support.small_model import write_cohort

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.datasets.cohort_table import write_cohort_table
from SlicerPrepAblation.datasets.inputs import find_cases
from SlicerPrepAblation.datasets.references import read_mask, read_reference
from SlicerPrepAblation.storage import listing


def lay_out(root, names):
    for name in names:
        save_nifti(root / name)
    return {case.name: case for case in find_cases(root)}


def chosen(case):
    return [case.scans[sequence].description for sequence in Sequence]


@pytest.mark.parametrize(
    ("folder", "endings", "labels"),
    [
        ("HGG/Brats18_2013_2_1", ["_t1", "_t1ce", "_t2", "_flair", "_seg"], "brats2021"),
        ("BraTS20_Training_001", ["_t1", "_t1ce", "_t2", "_flair", "_seg"], "brats2021"),
        ("BraTS2021_00495", ["_t1", "_t1ce", "_t2", "_flair", "_seg"], "brats2021"),
        ("BraTS-GLI-00005-100", ["-t1n", "-t1c", "-t2w", "-t2f", "-seg"], "brats2024"),
        ("BraTS-GLI-00005-000", ["-t1n", "-t1c", "-t2w", "-t2f", "-seg"], "brats2023"),
        ("BraTS-PED-00005-000", ["-t1n", "-t1c", "-t2w", "-t2f", "-seg"], ""),
        ("007", [" T1", " T1_post", " T2", " T2_FLAIR", " Seg"], ""),
    ],
)
def test_files_are_told_by_the_ends_of_their_names(tmp_path, folder, endings, labels):
    name = folder.rpartition("/")[2]
    names = [f"{name}{ending}.nii.gz" for ending in endings]
    case = lay_out(tmp_path, [f"{folder}/{file}" for file in [*names, f"._{names[0]}", "brain_mask.nii.gz"]])[name]
    assert [*chosen(case), case.seg.name] == names
    assert case.labels == labels


def test_a_case_folder_is_named_after_itself_and_nested_ones_after_their_path(tmp_path):
    cases = lay_out(tmp_path, [f"p{p}/visit/{s}.nii" for p in (1, 2) for s in Sequence])
    assert list(cases) == ["p1_visit", "p2_visit"]
    assert [case.name for case in find_cases(tmp_path / "p1" / "visit")] == ["visit"]


def test_patients_in_one_folder_are_never_mixed(tmp_path):
    cases = lay_out(tmp_path, ["a_t1.nii", "a_t2.nii", "b_t1ce.nii", "b_flair.nii"])
    assert {name: set(case.scans) for name, case in cases.items()} == {"a": {"t1", "t2"}, "b": {"t1ce", "flair"}}


def test_two_candidates_for_a_sequence_are_put_to_the_user(tmp_path):
    save_nifti(tmp_path / "a/t1c.nii", noise(1))
    case = lay_out(tmp_path, ["a/t1.nii", "a/t1_gd.nii"])["a"]
    with pytest.raises(InputError, match=r"T1CE: it could be any of t1_gd.nii, t1c.nii.*--t1ce"):
        case.check([Sequence.T1CE])


def expanded(pattern):
    """The names of a pattern with braces, as a shell makes them."""
    pieces = [piece.split(",") for piece in re.split("[{}]", pattern)]
    return ["".join(parts) for parts in itertools.product(*pieces)]


def summary(case):
    found = [case.scans[s].description if s in case.scans else "?" * case.is_in_doubt(s) for s in Sequence]
    return [name.removesuffix(".nii") for name in (*found, case.seg.name if case.seg else "")]


# The files; then for each case the ends of the names of its T1, T1CE, T2, FLAIR and mask. A ? is a question.
LAYOUTS = {
    "Kaggle": (
        "G-1/G-1-t1n.nii/57_brain_t1 G-1/G-1-t1c.nii/57_brain_t1ce G-1/G-1-t2f.nii/x G-1/G-1-seg",
        {"G-1": "t1,t1ce,,x,seg"},
    ),
    "BraTS 2015": (
        "p/VSD.Brain.XX.O.MR_T1c.1/VSD.Brain.XX.O.MR_T1c.1 p/VSD.Brain.XX.O.MR_Flair.2/VSD.Brain.XX.O.MR_Flair.2 "
        "p/VSD.Brain_3more.XX.O.OT.3/VSD.Brain_3more.XX.O.OT.3",
        {"p": ",T1c.1,,Flair.2,OT.3"},
    ),
    "BraTS 2020": (
        "BraTS20_Training_355/{BraTS20_Training_355_flair,W39_1998.09.19_Segm}",
        {"BraTS20_Training_355": ",,,flair,Segm"},
    ),
    "BraTS-TCGA": (
        "T-02/T-02_1996.08.23_{t1,t1Gd,t2,flair,GlistrBoost,GlistrBoost_ManuallyCorrected}",
        {"T-02_1996.08.23": "t1,t1Gd,t2,flair,Corrected"},
    ),
    "UCSF-PDGM": (
        "U-4_nifti/U-4_{T1,T1_bias,T1c,T1c_bias,T2_bias,FLAIR,SWI_bias,DTI_eddy_FA} "
        "U-4_nifti/U-4_{tumor,brain,brain_parenchyma}_segmentation",
        {"U-4": "T1,T1c,T2_bias,FLAIR,tumor_segmentation"},
    ),
    "UPenn-GBM": (
        "images_structural/U_{11/U_11,21/U_21}_{T1GD,FLAIR} images_segm/U_11_segm "
        "automated_segm/U_21_automated_approx_segm images_structural_unstripped/U_11/U_11_FLAIR_unstripped",
        {"U_11": ",T1GD,,FLAIR,11_segm", "U_21": ",T1GD,,FLAIR,"},
    ),
    "LUMIERE": (
        "P-1/week-0/{T1,CT1,T2,FLAIR} P-1/week-0/HD-GLIO-AUTO-segmentation/registered/{segmentation,CT1_r2s_bet_reg}",
        {"P-1_week-0": "T1,CT1,T2,FLAIR,"},
    ),
    "MU-Glioma-Post": ("P_3_{brain_t1c,brain_t2f,tumorMask}", {"P_3_brain": ",t1c,,t2f,tumorMask"}),
    "MSLesSeg": (
        "P1/T1/P1_T1_{T1,T2,FLAIR,MASK} P1/T2/P1_T2_{T1,T2,FLAIR,MASK}",
        {"P1_T1": "1_T1,,1_T2,FLAIR,MASK", "P1_T2": "2_T1,,2_T2,FLAIR,MASK"},
    ),
    "MSSEG": (
        "P/Raw_Data/{3DT1,GADO,3DFLAIR,DP} P/Masks/{Consensus,ManualSegmentation_1,Brain_Mask}",
        {"P_Raw_Data": "3DT1,GADO,,3DFLAIR,Consensus"},
    ),
    "MSSEG-2": (
        "13/flair_time0{1,2}_on_middle_space",
        {"13_time01": ",,,1_on_middle_space,", "13_time02": ",,,space,"},
    ),
    "ISBI": ("t/preprocessed/t_01_{mprage,flair,pd}_pp t/masks/t_01_mask1", {"t_01": "mprage_pp,,,flair_pp,mask1"}),
    "Ljubljana": ("p/p_{T1W,T1WKS,T2W,FLAIR,consensus_gt,brainmask}", {"p": "T1W,T1WKS,T2W,FLAIR,consensus_gt"}),
    "Shifts": (
        "flair/{1,2}_FLAIR_isovox t1/1_T1_isovox gt/1_gt_isovox",
        {"1": "T1_isovox,,,1_FLAIR_isovox,gt_isovox", "2": ",,,2_FLAIR_isovox,"},
    ),
    "Mendeley MS": ("P/1-{T1,Flair} P/1-LesionSeg-{T1,Flair}", {"1": "1-T1,,,1-Flair,Seg-Flair"}),
    "WMH": ("0/pre/{T1,FLAIR} 0/wmh", {"0_pre": "T1,,,FLAIR,wmh"}),
    "IXI": ("IXI-T1/{a,b}-T1 IXI-T2/{a,b}-T2", {"a": "a-T1,,a-T2,,", "b": "b-T1,,b-T2,,"}),
    "BIDS runs": (
        "sub-1/anat/sub-1_{run-1_T1w,run-2_T1w,ce-gad_part-phase_T1w,acq-fat_T2w,FLAIR,label-lesion_roi}",
        {"sub-1": "run-1_T1w,,,FLAIR,roi"},
    ),
    "a folder for each sequence": ("p/{T1,T1_post,FLAIR}/image", {"p": "image,image,,image,"}),
    "a folder of patients for each": ("{t1,flair}/{a,b}", {"a": "a,,,a,", "b": "b,,,b,"}),
    "the sequence first": ("{t1,flair,seg}_{a7,b8}", {"a7": "t1_a7,,,flair_a7,seg_a7", "b8": "b8,,,b8,b8"}),
    "a second visit": ("p/{t1ce,flair}{,_2}", {"p": ",t1ce,,flair,", "p_2": ",t1ce_2,,flair_2,"}),
    "visits in front": ("{pre,post}_{t1,flair}", {"pre": "pre_t1,,,pre_flair,", "post": "post_t1,,,post_flair,"}),
    "contrast in front": ("p/{pre_t1,post_contrast_t1,flair}", {"p": "pre_t1,contrast_t1,,flair,"}),
    "descriptions": (
        "p/{AX_T1_FLAIR,SAG_T1_utan_Gd_map,3D_T1_med_Gd,t2_tse_tra,t2_tirm_tra_dark-fluid}",
        {"p": "T1_FLAIR,med_Gd,tse_tra,fluid,"},
    ),
    "unknown words": ("p/{t1_xyz,t1ce_subtraction,flair}", {"p": "?,,,flair,"}),
    "one scan in two files": ("p/{t1c,t1_gd}", {"p": ",t1_gd,,,"}),
    "no separators": ("p/{P01T1,P01T1c,P01FLAIR}", {"P01": "T1,T1c,,FLAIR,"}),
    "a numbered visit": ("p/flair{1,2}", {"p_1": ",,,flair1,", "p_2": ",,,flair2,"}),
    "hints": ("p/{flair,postcontrast,myT2scan}", {"p": ",?,?,flair,"}),
    "two sites": ("{x_t1/p/t1,y_flair/p/flair}", {"x_p": "t1,,,,", "y_p": ",,,flair,"}),
    "Siemens": (
        "p/{t1_mprage_sag_p2_iso,t1_mprage_sag_p2_iso_KM,t2_spc_da-fl_sag_p2} p/maps/{adc,cbv}",
        {"p": "iso,KM,,sag_p2,"},
    ),
    "Ljubljana's visits": ("p/{study1_FLAIR,study2_FLAIR,gt}", {"study1": ",,,1_FLAIR,", "study2": ",,,2_FLAIR,"}),
    "a mask of one scan": ("{a,b}_{flair,flair_seg} b_seg", {"a": ",,,flair,flair_seg", "b": ",,,flair,b_seg"}),
    "series numbers in front": (
        "p/{5_t1_mprage,3_t2_flair_tra,11_t1_mprage_KM,11_t1_mprage_KM_ph,7_ep2d_diff}",
        {"p": "mprage,KM,,tra,"},
    ),
    "series numbers at the end": (
        "p/{Ax_T1_2,Sag_CUBE_FLAIR_4,T2W_TSE_SENSE_501,+C_Ax_T1_10,seg}",
        {"p": "T1_2,T1_10,501,FLAIR_4,seg"},
    ),
    "a number for each patient": ("{1_t1,2_flair}", {"1": "t1,,,,", "2": ",,,flair,"}),
    "numbered patients of a scanner": ("{1_ax_t1,1_ax_flair,2_ax_t2}", {"1": "t1,,,flair,", "2": ",,t2,,"}),
    "numbered and named patients": ("{1_ann_ax_t1,2_bob_ax_flair}", {"ann": "t1,,,,", "bob": ",,,flair,"}),
    "XNAT": ("p/{2-T1_MPRAGE/NIFTI/T1_MPRAGE,4-FLAIR/NIFTI/FLAIR}", {"p_NIFTI": "MPRAGE,,,FLAIR,"}),
    "UCSF-ALPTDG": ("1_time1_{t1,t1ce,t1ce-t1}", {"1_time1": "1_t1,t1ce,,,"}),
    "Yale": ("YG_7_{PRE,POST,FLAIR}", {"YG_7": "PRE,POST,,FLAIR,"}),
    "only a word for contrast": ("p7_{post,flair}", {"p7": ",?,,flair,"}),
    "registered to another": ("p/{t1,flair_to_t1,t2_in_t1_space}", {"p": "t1,,space,flair_to_t1,"}),
    "folders of other kinds": ("t1/a-T1 IXI-PD/a-PD fg_mask/a_isovox_fg_mask", {"a": "T1,,,,"}),
    "a patient called C": ("{b,c}_t1", {"b": "b_t1,,,,", "c": "c_t1,,,,"}),
    "a patient called tumor": ("tumor_{t1,flair}", {"tumor": "t1,,,flair,"}),
}


@pytest.mark.parametrize(("patterns", "expected"), LAYOUTS.values(), ids=LAYOUTS)
def test_layouts_of_public_data_sets_and_of_people(tmp_path, patterns, expected):
    cases = lay_out(tmp_path, [f"{name}.nii" for pattern in patterns.split() for name in expanded(pattern)])
    assert cases.keys() == expected.keys()
    for name, endings in expected.items():
        found, ends = summary(cases[name]), endings.split(",")
        assert [one[-len(end) :] for one, end in zip(found, ends, strict=True)] == ends
        assert not cases[name].doubts


def test_a_file_that_may_be_of_another_visit_marks_the_case(tmp_path):
    case = lay_out(tmp_path, ["p/t1.nii", "p/flair.nii", "p/flair_new.nii"])["p"]
    assert "flair_new.nii was left out" in case.doubts[0]


def test_raw_and_preprocessed_scans_are_of_one_patient(tmp_path):
    cases = lay_out(tmp_path, expanded("P{1,2}/{Raw_Data,Preprocessed_Data}/FLAIR.nii"))
    assert sorted(case.patient for case in cases.values()) == ["P1", "P1", "P2", "P2"]


def test_a_file_called_mask_is_no_reference_if_it_is_as_large_as_a_brain(tmp_path):
    save_nifti(tmp_path / "p/mask.nii", affine=np.diag([5.0, 6, 8, 1]))
    assert lay_out(tmp_path, ["p/flair.nii"])["p"].seg is None


def convert(folder, pattern, time="0900"):
    """A study as dcm2niix writes it. Only the sidecars tell that series 9 had contrast."""
    mprage = {"ScanningSequence": "GR\\IR", "RepetitionTime": 2.3, "EchoTime": 0.003, "InversionTime": 0.9}
    for number, description, postfix, tags in [
        (1, "localizer", "_i00001", {"ScanningSequence": "GR", "RepetitionTime": 0.008, "EchoTime": 0.004}),
        (3, "sag 3D", "", mprage),
        (4, "pd+t2", "_e1", {"ScanningSequence": "SE", "RepetitionTime": 4, "EchoTime": 0.012}),
        (4, "pd+t2", "_e2", {"ScanningSequence": "SE", "RepetitionTime": 4, "EchoTime": 0.1}),
        (5, "t2_tirm", "", {"ScanningSequence": "SE_IR", "RepetitionTime": 9, "EchoTime": 0.1, "InversionTime": 2.5}),
        (9, "nav", "", mprage | {"ContrastBolusAgent": "Dotarem"}),
        (9, "nav", "_ph", mprage | {"ContrastBolusAgent": "Dotarem", "ImageType": ["ORIGINAL", "P", "PHASE"]}),
    ]:
        stem = pattern.format(p=description.replace(" ", "_"), s=number, t=f"20240102{time}00") + postfix
        acquired = f"{time[:2]}:{number}:1.500000"
        sidecar = {"SeriesDescription": description, "SeriesNumber": number, "AcquisitionTime": acquired} | tags
        save_nifti(folder / f"{stem}.nii", noise(number)).with_suffix(".json").write_text(json.dumps(sidecar))


@pytest.mark.parametrize("pattern", ["DICOM_{p}_{t}_{s}", "{s}_{p}", "{p}", "s{s:03}", "1.3.12.2.1107.5.{s}"])
def test_dcm2niix_output_is_recognised_by_its_sidecars(tmp_path, pattern):
    convert(tmp_path, pattern)
    (case,) = find_cases(tmp_path)
    for sequence, number in zip(Sequence, (3, 9, 4, 5), strict=True):
        assert np.array_equal(sitk.GetArrayFromImage(case.scans[sequence].read()).T, noise(number))
    assert case.scans["t2"].description.endswith("_e2.nii")
    assert not case.scans["t1ce"].description.endswith("_ph.nii")


def test_series_that_were_converted_into_folders_of_their_own_are_one_case(tmp_path):
    convert(tmp_path / "p", "series{s}/{p}")
    assert [(case.name, len(case.scans)) for case in find_cases(tmp_path)] == [("p", 4)]


def test_two_converted_studies_in_one_folder_are_never_mixed(tmp_path):
    for time, suffix in (("0900", ""), ("1400", "a")):
        convert(tmp_path / "dated", "x_{p}_{t}_{s}", time)
        convert(tmp_path / "undated", "{p}_{s}" + suffix, time)
    assert [len(case.scans) for case in find_cases(tmp_path / "dated")] == [4, 4]
    (case,) = find_cases(tmp_path / "undated")
    with pytest.raises(InputError, match="mixes several studies"):
        case.check([Sequence.FLAIR])


@pytest.mark.parametrize("kind", ["zip", "gztar", "xztar"])
@pytest.mark.parametrize("is_given_itself", [True, False])
def test_an_archive_is_read_as_its_folder_and_a_table_can_point_into_it(tmp_path, kind, is_given_itself):
    save_study(tmp_path / "export" / "DICOM")
    save_nifti(tmp_path / "export" / "p7" / "flair.nii")
    archive = Path(shutil.make_archive(tmp_path / "in" / "export", kind, tmp_path / "export"))

    cases = find_cases(archive if is_given_itself else archive.parent)
    write_cohort_table(tmp_path / "cohort.csv", cases)

    assert f"in/{archive.name}/DICOM/SE4#4" in (tmp_path / "cohort.csv").read_text()
    for found in (cases, find_cases(tmp_path / "cohort.csv")):
        assert [len(case.scans) for case in found] == [4, 1]
        for case, seed in zip(found, (4, 0), strict=True):
            assert np.array_equal(sitk.GetArrayFromImage(case.scans["flair"].read()).T, noise(seed))


def test_an_archive_beside_its_files_counts_once_and_a_broken_one_fails_alone(tmp_path):
    save_nifti(tmp_path / "p" / "flair.nii")
    whole = Path(shutil.make_archive(tmp_path / "p", "zip", tmp_path / "p"))
    (tmp_path / "q.zip").write_bytes(whole.read_bytes()[:-200])
    good, broken = find_cases(tmp_path)
    assert good.scans["flair"].path == tmp_path / "p" / "flair.nii"
    with pytest.raises(InputError, match="can't be unpacked"):
        broken.check([Sequence.FLAIR])


def test_bids_sessions_are_cases_of_one_patient_and_derivatives_are_left_out(tmp_path):
    (tmp_path / "dataset_description.json").write_text("{}")
    endings = ["T1w", "ce-gad_T1w", "acq-tse_T2w", "FLAIR", "part-phase_T1w", "T2starw"]
    names = [f"sub-01/ses-{n}/anat/sub-01_ses-{n}_{ending}.nii.gz" for n in (1, 2) for ending in endings]
    sidecar = save_nifti(tmp_path / "sub-02/anat/sub-02_T1w.nii").with_suffix(".json")
    sidecar.write_text('{"ContrastBolusIngredient": "GADOLINIUM"}')

    cases = lay_out(tmp_path, [*names, f"derivatives/x/{names[0]}", "sub-01/ses-1/dwi/sub-01_ses-1_dwi.nii"])

    assert [(name, case.patient) for name, case in cases.items()] == [
        ("sub-01_ses-1", "sub-01"),
        ("sub-01_ses-2", "sub-01"),
        ("sub-02", "sub-02"),
    ]
    assert chosen(cases["sub-01_ses-2"]) == [f"sub-01_ses-2_{ending}.nii.gz" for ending in endings[:4]]
    assert list(cases["sub-02"].scans) == ["t1ce"]


DECATHLON = {
    "modality": {"0": "FLAIR", "1": "T1w", "2": "t1gd", "3": "T2w"},
    "labels": {"0": "background", "1": "edema", "2": "non-enhancing tumor", "3": "enhancing tumour"},
}
NNUNET = {
    "channel_names": {"0": "Flair", "1": "T1", "2": "T1ce", "3": "T2"},
    "labels": {"background": 0, "enhancing tumor": [3], "whole tumor": [1, 2, 3], "tumor core": [2, 3]},
}


@pytest.mark.parametrize("description", [DECATHLON, NNUNET])
@pytest.mark.parametrize("given", [".", "imagesTr"])
def test_dataset_json_names_the_channels_and_labels(tmp_path, description, given):
    (tmp_path / "dataset.json").write_text(json.dumps(description))
    channels = [noise(seed) for seed in range(4)]
    if description is DECATHLON:
        save_nifti(tmp_path / "imagesTr/BRATS_001.nii.gz", np.stack(channels, axis=-1))
    else:
        for number, voxels in enumerate(channels):
            save_nifti(tmp_path / f"imagesTr/BRATS_001_{number:04}.nii.gz", voxels)
    values = noise(9) % 4
    save_nifti(tmp_path / "labelsTr/BRATS_001.nii.gz", values)

    (case,) = find_cases(tmp_path / given)

    assert case.name == "BRATS_001"
    for sequence, voxels in zip(["flair", "t1", "t1ce", "t2"], channels, strict=True):
        assert np.array_equal(sitk.GetArrayFromImage(case.scans[sequence].read()).T, voxels)
    assert np.array_equal(read_reference(case).labels.T, np.take([0, 2, 1, 3], values))


def test_unnamed_channels_are_never_guessed(tmp_path):
    (tmp_path / "dataset.json").write_text('{"channel_names": {"0": "MRI", "1": "MRI"}}')
    with pytest.raises(InputError, match="which channel is which"):
        lay_out(tmp_path, ["imagesTr/a_0000.nii", "imagesTr/a_0001.nii"])


def test_a_link_back_to_a_parent_is_followed_once(tmp_path):
    save_nifti(tmp_path / "a" / "t1.nii")
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    assert [case.name for case in find_cases(tmp_path)] == ["a"]


def test_too_many_files_and_none_at_all_are_refused(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="No images were found"):
        find_cases(tmp_path)
    monkeypatch.setattr(listing, "MAX_FILES", 2)
    with pytest.raises(InputError, match="limit of 2 files"):
        lay_out(tmp_path, ["t1.nii", "t2.nii", "flair.nii"])


def test_scan_gives_each_volume_with_its_geometry(tmp_path, prepablation):
    lay_out(tmp_path, ["a/t1.nii", "a/dwi.nii"])
    rows = prepablation("scan", tmp_path, "--json").rows
    assert [(row["case"], row["sequence"], row["description"], row["shape"]) for row in rows] == [
        ("a", "t1", "t1.nii", list(SHAPE)),
        ("a", None, "dwi.nii", list(SHAPE)),
    ]


@pytest.mark.parametrize(
    ("name", "sequences"),
    [("T1-C", []), ("sub-1_acq-nogad_T1w", ["t1"]), ("sub-1_ce-pregad_T1w", ["t1"]), ("sub-1_acq-postop_T1w", ["t1"])],
)
def test_a_name_that_may_mean_no_contrast_is_never_the_t1ce(tmp_path, name, sequences):
    (case,) = lay_out(tmp_path, [f"{name}.nii"]).values()
    assert list(case.scans) == sequences


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow no such name")
def test_a_folder_name_in_an_old_encoding_is_segmented(tmp_path, prepablation, small_model):
    write_cohort(tmp_path / "in", "a")
    (tmp_path / "in" / "0").rename(tmp_path / "in" / os.fsdecode(b"M\xfcller"))
    (row,) = prepablation(
        "segment", tmp_path / "in", "--model", small_model, "--output", tmp_path / "out", "--json"
    ).rows
    assert (row["case"], row["status"]) == ("M\\xfcller", "done")


@pytest.mark.parametrize(("order", "marks"), [((1, 2, 3), (255, 255, 255)), ((2, 3, 1), (2, 3, 1))])
def test_a_volume_for_each_label_may_be_filled_with_255_or_with_the_label(tmp_path, order, marks):
    labels = noise() % 4
    stack = np.stack([(labels == label) * mark for label, mark in zip(order, marks, strict=True)], axis=-1)
    mask = read_mask(save_nifti(tmp_path / "seg.nii", stack.astype(np.uint8)), "brats2023")
    assert np.array_equal(mask.labels.T, labels)
