"""One patient is counted once, is never on two sides of a split, and is not named in a model."""

import hashlib
import json
import re
import shutil

import numpy as np
import pytest
from scipy import ndimage
from support.dicom_files import make_series, save_series
from support.images import save_nifti
from support.small_model import SHAPE, patients_in, settings_with, write_cohort
from support.small_study import write_study

from SlicerPrepAblation.datasets.cases import Case
from SlicerPrepAblation.datasets.inputs import find_cases
from SlicerPrepAblation.datasets.patients import patient_in
from SlicerPrepAblation.models.folder import Model, open_model
from SlicerPrepAblation.models.pseudonyms import is_listed
from SlicerPrepAblation.training.leaks import Identifiers, duplicates_among
from SlicerPrepAblation.training.new_card import training_record
from SlicerPrepAblation.training.settings import Optimisation
from SlicerPrepAblation.workflows.train import train

AFFINE = np.diag([2, 2, 2, 1])
QUICK = {"network": {"name": "li", "widths": [4, 4], "patch": 16}, "optimisation": {"steps": 1}}
RADII = np.linalg.norm(np.moveaxis(np.indices(SHAPE), 0, -1) - 20, axis=-1)


def head(seed):
    """A stripped brain with folds of its own."""
    folds = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=SHAPE), 1.5)
    return (300 + 60 * folds / folds.std()) * (RADII < 18)


COPIES = {
    "doubled": lambda v: (2 * v, AFFINE),
    "z-scored": lambda v: (np.where(v > 0, (v - v[v > 0].mean()) / v[v > 0].std(), 0), AFFINE),
    "8 bits": lambda v: (np.rint(255 * v / v.max()), AFFINE),
    "mirrored": lambda v: (v[::-1], AFFINE),
    "resampled": lambda v: (ndimage.zoom(v, 2, order=1, grid_mode=True, mode="nearest"), np.eye(4)),
}


def cohort_of_heads(folder, names, copy=None, **columns):
    """The last case may hold a copy of the first's FLAIR."""
    table = write_cohort(folder, names, **columns)
    for number in range(len(names)):
        voxels, affine = COPIES[copy](head(0)) if copy and number == len(names) - 1 else (head(number), AFFINE)
        save_nifti(folder / str(number) / "flair.nii", voxels.astype(np.float32), affine)
    return table


@pytest.mark.parametrize("split", ["validation", "test"])
@pytest.mark.parametrize("copy", COPIES)
def test_a_copy_of_a_training_scan_in_another_split_is_refused(tmp_path, prepablation, copy, split):
    cohort = cohort_of_heads(tmp_path, "abc", copy, split=["train", "validation", split])
    run = prepablation("train", cohort, "--output", tmp_path / "model")
    assert (run.status, "c: it has evidently the same head as the training case a" in run.err) == (2, True)


def test_our_own_split_keeps_a_copy_with_its_original(tmp_path):
    told = []
    cases = find_cases(cohort_of_heads(tmp_path, "dabce", "doubled"))  # The lot falls on d.
    card = train(cases, tmp_path / "model", settings_with(**QUICK), on_notice=told.append)
    assert (patients_in(card.training.patients), card.validation) == ("abcde", None)
    assert told == ["d: it has evidently the same head as e, so neither is used for validation."]


@pytest.mark.parametrize(("patients", "pairs"), [(2, [(0, 1)]), (4, [])])
def test_one_dicom_patient_is_one_patient_unless_everyone_has_that_identity(tmp_path, patients, pairs):
    for number in range(patients):
        save_series(tmp_path / str(number), make_series(number + 1, visit=str(number), PatientID="77"))
    (tmp_path / "a.csv").write_text("case,flair\n" + "".join(f"c{n},{n}\n" for n in range(patients)))
    marked = [(case, Identifiers.of(case, [])) for case in find_cases(tmp_path / "a.csv")]
    assert [pair[:2] for pair in duplicates_among(marked)] == pairs


@pytest.mark.parametrize(
    ("names", "columns"),
    [
        ("ab", {"participant_id": ["P-007", "p7"]}),
        ("ab", {"Patient No.": ["12", "12.0"], "Patient name": ["x", "y"]}),
        ("ab", {"patient": ["", ""], "MRN": ["4455667", "4455667"]}),
        ("ab", {"Patient Name": ["Quimby^Ramona", "QUIMBY, Ramona"]}),
        (["sub-01_ses-1", "sub-01_ses-2"], {}),
        (["P7", "P7-followup"], {"patient": ["n/a", ""]}),
    ],
)
def test_a_table_shows_one_patient_in_many_ways(tmp_path, prepablation, names, columns):
    cohort = write_cohort(tmp_path, names, split=["train", "validation"], **columns)
    assert "another case of this patient" in prepablation("train", cohort, "--output", tmp_path / "model").err
    assert "uimby" not in find_cases(cohort)[0].patient


def test_only_what_tells_visits_apart_is_taken_off_a_name():
    visits = {"BraTS-GLI-00001-001": "BraTS-GLI-00001", "P7_2021-03-04": "P7", "c3v1": "c3", "MS 12 post op": "MS 12"}
    whole = ["Brats18_2013_11_1", "BraTS2021_01476", "TCGA-CS-4941", "visit_2", "site1_007", "scan_20210304", "v2"]
    visits |= dict.fromkeys(["P7_6m", "P7 (follow-up)", "P7_M12", "P7_MR_d0757", "P7_scan2", "P7_recurrence"], "P7")
    whole += ["case_1", "sub-01_02", "site1_v2", "Centre 2-M07", "MS_scan1", "GBM_M1"]
    assert {name: patient_in(name) for name in [*visits, *whole]} == visits | dict(zip(whole, whole, strict=True))


@pytest.fixture(scope="module")
def hospital_model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hospital")
    cohort = cohort_of_heads(folder, "ab", split=["train", "validation"], patient=["MRN4455667", "MRN9988776"])
    command = "prepablation train 'Quimby R/cohort.csv' --output=models/for-mrn4455667"
    train(find_cases(cohort), folder / "model", settings_with(**QUICK), command=command)
    return folder / "model"


def test_a_model_knows_its_patients_and_names_none(hospital_model):
    card, text = open_model(hospital_model).card, (hospital_model / "card.json").read_text().lower()
    plain_hash = hashlib.sha256(b"mrn4455667").hexdigest()[:8]
    assert not any(secret in text for secret in ("4455667", "9988776", "quimby", plain_hash))
    assert [is_listed(one, card.training.patients) for one in ("mrn4455667", "MRN9988776")] == [True, False]


def test_a_patient_listed_by_one_visit_is_known_by_the_others_once_the_names_are_hashed():
    card = open_model("glioma").card
    by_visit = card.training.model_copy(update={"patients": ("BraTS-SSA-00002-000",)})
    glioma = Model(card.model_copy(update={"training": by_visit}), None, "")
    cases = [
        Case("BraTS-SSA-00002-001", {}),
        Case("BraTS-SSA-00002-000", {}, columns={"patient": "someone"}),
        Case("BraTS-SSA-99999-000", {}),
    ]
    imported, tuned = glioma.card.shareable().training, training_record([], Optimisation(), glioma, "")
    for training in (glioma.card.training, imported, tuned):
        assert [training.knows(case, ()) for case in cases] == ["by its name", "by its name", ""]
    assert not any("brats" in one.casefold() for one in imported.patients + tuned.patients)


def test_a_card_with_names_still_knows_them_and_loses_them_when_passed_on(hospital_model, tmp_path, prepablation):
    old = shutil.copytree(hospital_model, tmp_path / "old")
    card = json.loads((old / "card.json").read_text())
    del card["training"]["sketches"], card["validation"]["subset_patients"]
    card["training"] |= {"patients": ["MRN4455667"], "command": "prepablation train pacs/MRN4455667"}
    card["validation"]["patients"] = ["MRN9988776"]
    (old / "card.json").write_text(json.dumps(card))
    prepablation("models", "import", old, "--output", tmp_path / "new")
    prepablation("models", "export", old, "--output", tmp_path / "new.ts")
    later = find_cases(write_cohort(tmp_path, "x", first=9, patient=["mrn4455667"]))[0]

    assert "MRN" not in (tmp_path / "new.json").read_text() + (tmp_path / "new" / "card.json").read_text()
    for model in ("old", "new", "new.ts"):
        assert open_model(tmp_path / model).card.training.knows(later, []) == "by its name"


def test_evaluate_keeps_out_training_patients_and_results_of_other_scans(hospital_model, tmp_path, prepablation):
    cohort = cohort_of_heads(tmp_path, ["kept", "converted", "swapped", "odd", "copy"], "doubled")
    for number in range(5):
        save_nifti(tmp_path / str(number) / "t1ce.nii", head(20 + number).astype(np.float32), AFFINE)
    for number in (0, 1):
        save_nifti(tmp_path / str(number) / "flair.nii", head(10 + number).astype(np.float32), AFFINE)
    prepablation("segment", cohort, "--model", hospital_model, "--output", tmp_path / "out")
    save_nifti(tmp_path / "1" / "flair.nii", np.rint(head(11) / 3).astype(np.int16), AFFINE)
    save_nifti(tmp_path / "2" / "flair.nii", head(99).astype(np.float32), AFFINE)
    save_nifti(tmp_path / "0" / "t1ce.nii", np.pad(head(20), (0, 9)).astype(np.float32), AFFINE)
    (tmp_path / "out" / "odd" / "result.json").write_text("[")

    run = prepablation("evaluate", tmp_path / "out", "--reference", cohort, "--json")
    summary = prepablation("evaluate", tmp_path / "out", "--reference", cohort).out.split("\n\n")[1]

    assert {row["case"]: row["trained_on"] for row in run.rows} == {"kept": False, "converted": False, "copy": True}
    assert all(
        words in run.err for words in ("swapped: its mask was made on another FLAIR", "Error: odd", "Warning: copy")
    )
    assert ("kept: its mask was made on the same head" in run.err, "converted" in run.err) == (True, False)
    assert (run.status, summary.splitlines()[-1].split()[:2]) == (1, ["lesion", "2"])


TUMOUR = np.select([RADII < 4, RADII < 7, RADII < 12], [1, 3, 2]).astype(np.uint8)


@pytest.mark.parametrize(
    ("values", "labels", "fault"),
    [
        ((1, 2, 3), "decathlon", "oedema lies inside"),
        ((2, 1, 3), "brats2023", "oedema lies inside"),
        ((1, 2, 4), "brats2024", "a cavity or an ignored label lies around"),
        ((3, 2, 1), "brats2023", "necrosis lies around"),
        ((1, 1, 1), "brats2021", "whole tumour is necrosis"),
    ],
)
def test_every_command_refuses_an_evidently_wrong_convention(tmp_path, prepablation, values, labels, fault):
    cohort = write_cohort(tmp_path, "abc", labels=[labels] * 3)
    for number, name in enumerate("abc"):
        save_nifti(tmp_path / str(number) / "seg.nii", np.array([0, *values], np.uint8)[TUMOUR], AFFINE)
        save_nifti(tmp_path / "out" / name / "mask.nii.gz", TUMOUR, AFFINE)
    write_study(tmp_path, {"one": "", "other": ""})
    for command in (
        ["evaluate", tmp_path / "out", "--reference", cohort],
        ["train", cohort, "--output", tmp_path / "model"],
        ["study", tmp_path / "study.toml", "--output", tmp_path / "study", "--workers=1", "--estimate"],
        [
            "review",
            "create",
            cohort,
            f"--manual=m={cohort}",
            "--rater=r",
            "--output",
            tmp_path / "key",
            "--share",
            tmp_path / "s",
        ],
    ):
        run = prepablation(*command)
        assert (run.status, fault in run.err) == (2, True), run.err


def test_one_odd_mask_among_right_ones_is_scored_with_a_warning(tmp_path, prepablation):
    cohort = write_cohort(tmp_path, "abc", labels=["brats2023"] * 3)
    for number, name in enumerate("abc"):
        save_nifti(tmp_path / str(number) / "seg.nii", TUMOUR if number else np.uint8([0, 2, 1, 3])[TUMOUR], AFFINE)
        save_nifti(tmp_path / "out" / name / "mask.nii.gz", TUMOUR, AFFINE)
    run = prepablation("evaluate", tmp_path / "out", "--reference", cohort, "--json")
    assert (run.status, len(run.rows), [line[:11] for line in run.err.splitlines()]) == (0, 9, ["Warning: a:"])


@pytest.mark.parametrize(("shift_mm", "size_mm", "fault"), [(0, 1, "has lost its position"), (500, 2, "lies outside")])
def test_a_misplaced_reference_is_found_before_any_work(tmp_path, prepablation, shift_mm, size_mm, fault):
    cohort = write_cohort(tmp_path, "abcd")
    affine = np.diag([size_mm] * 3 + [1]) + shift_mm * np.eye(4, k=3)
    save_nifti(tmp_path / "1" / "seg.nii", TUMOUR.clip(0, 1), affine)
    save_nifti(tmp_path / "out" / "b" / "mask.nii.gz", TUMOUR, AFFINE)
    write_study(tmp_path, {"one": "", "other": ""})
    for command in (
        ["evaluate", tmp_path / "out", "--reference", cohort],
        ["train", cohort, "--output", tmp_path / "model"],
        ["study", tmp_path / "study.toml", "--output", tmp_path / "study", "--workers=1", "--estimate"],
    ):
        assert re.search(f"b.*: the reference mask.* {fault}", prepablation(*command).err)


def test_training_says_whose_ignored_label_it_counts_as_background(tmp_path):
    cohort, told = (
        cohort_of_heads(tmp_path, "ab", labels=["1=necrosis 2=oedema 3=enhancing 4=ignore"] * 2, split=["train"] * 2),
        [],
    )
    with_ignored = TUMOUR.copy()
    with_ignored[5:10, 5:10, 5:10] = 4
    for number, labels in enumerate([TUMOUR, with_ignored]):
        save_nifti(tmp_path / str(number) / "seg.nii", labels, AFFINE)
    train(find_cases(cohort), tmp_path / "model", settings_with(**QUICK), on_notice=told.append)
    assert [(notice[:2], " 1 mL" in notice) for notice in told if "ignored" in notice] == [("b:", True)]


def test_evaluate_says_when_a_folder_mixes_models(hospital_model, small_model, tmp_path, prepablation):
    cohort, out = write_cohort(tmp_path, "xy", first=50), tmp_path / "out"
    prepablation("segment", cohort, "--model", small_model, "--output", out)
    assert "mix" not in prepablation("evaluate", out, "--reference", cohort).err
    prepablation("segment", cohort, "--model", hospital_model, "--output", out, "--only", "y")
    assert "The means mix 2 models' results" in prepablation("evaluate", out, "--reference", cohort).err
