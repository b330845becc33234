"""The patient, date and study that a result records."""

import datetime
import json

import pytest
from support.dicom_files import FLAIR, make_series, save_series
from support.small_model import write_cohort

from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.datasets.cohort_table import write_cohort_table
from SlicerPrepAblation.datasets.inputs import find_cases, name_case
from SlicerPrepAblation.results.visits import visit_record


def visit_in(case):
    return visit_record(case, case.scans[Sequence.FLAIR])


def dicom_visit(folder, **tags):
    save_series(folder, make_series(1, visit=folder.name, **FLAIR, **tags))
    return visit_in(*find_cases(folder))


def test_dicom_visits_are_joined_by_patient_and_told_apart_by_study(tmp_path):
    first, second = dicom_visit(tmp_path / "a"), dicom_visit(tmp_path / "b", StudyDate="20240630")
    namesake = dicom_visit(tmp_path / "c", PatientID="P-2", StudyDate="")
    same_id = dicom_visit(tmp_path / "d", PatientName="Other^Otto", PatientBirthDate="19800101")
    nobody = dicom_visit(tmp_path / "e", PatientID="", PatientName="", PatientBirthDate="")

    assert first.patient == second.patient
    assert len({first.patient, namesake.patient, same_id.patient, None}) == 4
    assert nobody.patient is None
    assert [one.date for one in (first, second, namesake)] == [
        datetime.date(2024, 1, 2),
        datetime.date(2024, 6, 30),
        None,
    ]
    assert len({one.study for one in (first, second, namesake, same_id, nobody)} - {None}) == 5


@pytest.mark.parametrize("patient_id", ["P-1", "Quillfeather7"])
def test_a_dicom_visit_is_the_same_however_it_is_named(tmp_path, patient_id):
    found = dicom_visit(tmp_path / "a", PatientID=patient_id)
    write_cohort_table(tmp_path / "found.csv", find_cases(tmp_path / "a"))
    assert visit_in(*find_cases(tmp_path / "found.csv")) == found
    assert visit_in(name_case({Sequence.FLAIR: f"{tmp_path / 'a'}#1"})) == found


def test_a_table_joins_any_formats_and_only_a_plain_date_is_taken(tmp_path):
    write_cohort(tmp_path, "a")
    dicom_visit(tmp_path / "dicom")
    rows = [
        "w,dicom#1,S-07,2023-05-06",
        "x,0/flair.nii,s7,20230708",
        "y,0/flair.nii,S-08,03/04/2024",
        "S7_followup,0/flair.nii,,",
    ]
    (tmp_path / "visits.csv").write_text("\n".join(["case,flair,patient,Scan date", *rows]))

    visits = list(map(visit_in, find_cases(tmp_path / "visits.csv")))

    assert [one.patient == visits[0].patient for one in visits] == [True, True, False, True]
    assert [one.date for one in visits] == [datetime.date(2023, 5, 6), datetime.date(2023, 7, 8), None, None]
    assert [one.study is None for one in visits] == [False, True, True, True]


def test_a_result_follows_its_table_and_a_correction_its_result(tmp_path, prepablation, small_model):
    record = tmp_path / "out" / "a" / "result.json"
    for date in ("2024-01-02", "2024-02-01"):
        cohort = write_cohort(tmp_path, "a", patient=["MRN4471902"], date=[date])
        prepablation("segment", cohort, "--model", small_model, "--output", tmp_path / "out")
        assert json.loads(record.read_bytes())["visit"]["date"] == date
    prepablation("correct", record.parent, record.with_name("mask.nii.gz"), "--mask-only")

    corrected = record.parent / "corrections" / "001" / "result.json"
    assert json.loads(corrected.read_bytes())["visit"] == json.loads(record.read_bytes())["visit"]
    assert "4471902" not in record.read_text(encoding="utf-8")
