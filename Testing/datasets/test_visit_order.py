"""Whose each visit is, and in which order a patient's visits come."""

import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.dicom_files import FLAIR, make_series, save_series
from support.images import noise, save_nifti

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.datasets.cases import Case
from SlicerPrepAblation.datasets.dates import date_cell, read_date
from SlicerPrepAblation.datasets.inputs import find_cases
from SlicerPrepAblation.datasets.visits import by_patient, check_one_identity, in_order_of_time

SPELLINGS = ("%Y-%m-%d", "%Y%m%d", "%Y/%m/%d", "%d.%m.%Y", "%d %b %Y", "%d-%b-%Y", "%B %d, %Y", "%Y-%m-%dT00:00:00Z")


def order_of(cases, cohort=()):
    return [visit.case.name for visit in in_order_of_time(cases, cohort)[0]]


def dated(**dates):
    return [Case(name, {}, columns={"patient": "p", "Scan date": date}) for name, date in dates.items()]


def save_flair(folder, visit, **tags):
    save_series(folder / visit, make_series(visit=visit, **FLAIR, **tags))


@given(st.dates(datetime.date(1950, 1, 1), datetime.date(2090, 1, 1)), st.sampled_from(SPELLINGS))
def test_a_date_is_read_in_any_spelling_that_has_one_meaning(date, spelling):
    assert read_date(date.strftime(spelling)).date() == date


@pytest.mark.parametrize("text", ["03/04/20", "2020", "43924", "2020-02-30", "March 2020", "soon"])
def test_what_is_no_whole_date_is_refused(text):
    with pytest.raises(InputError, match="year first"):
        read_date(text)


def test_a_birth_date_is_no_visits_date():
    assert date_cell({"Birth date": "1961-04-23", "Date of scan": "2020-01-02"}) == "2020-01-02"


def test_day_and_month_are_told_apart_only_by_another_date_of_the_table():
    visits = dated(a="03/04/2020", b="04/03/2020")
    assert order_of(visits, dated(c="25/01/2020")) == ["b", "a"]
    assert order_of(visits, dated(c="01/25/2020")) == ["a", "b"]
    for others in ([], dated(c="2020-01-25"), dated(c="25/01/2020", d="01/25/2020")):
        with pytest.raises(InputError, match="a: the date 03/04/2020 may be 3 April or 4 March"):
            order_of(visits, others)


def test_dates_outrank_names_and_a_missing_one_is_refused():
    assert order_of(dated(p_visit1="2021-01-01", p_visit2="2020-01-01")) == ["p_visit2", "p_visit1"]
    with pytest.raises(InputError, match="p_visit2 has no date"):
        order_of(dated(p_visit1="2021-01-01", p_visit2="n/a"))


def test_visits_of_one_day_go_by_their_times_or_names_with_a_warning_or_are_refused():
    visits, (warning,) = in_order_of_time(dated(a="2020-01-01 2:30 PM", b="2020-01-01 09:00"))
    assert [visit.case.name for visit in visits] == ["b", "a"]
    assert "same day" in warning
    assert order_of(dated(p_postop="2020-01-01", p_preop="2020-01-01")) == ["p_preop", "p_postop"]
    with pytest.raises(InputError, match="both of 2020-01-01"):
        order_of(dated(a="2020-01-01", b="2020-01-01 09:00"))


@pytest.mark.parametrize(
    "labels",
    ["ses-2 ses-10", "before after", "baseline fu1 fu2", "M00 M06 M12", "bl 6wk 3mo 1y", "ses-20191231 ses-20200101"],
)
def test_without_dates_names_give_the_order(labels):
    names = [f"p_{label}" for label in labels.split()]
    assert order_of(dated(**dict.fromkeys(names[::-1], ""))) == names


@pytest.mark.parametrize("labels", ["left right", "baseline pre", "fu visit1", "site1 scan2", "ses-a ses-b"])
def test_names_that_leave_the_order_in_doubt_are_refused(labels):
    with pytest.raises(InputError, match="don't tell which came first"):
        order_of(dated(**{f"p_{label}": "" for label in labels.split()}))


def test_bids_sessions_take_their_dates_from_the_subjects_table(tmp_path):
    (tmp_path / "dataset_description.json").write_text("{}")
    for session in ("a", "b"):
        (folder := tmp_path / "sub-01" / f"ses-{session}" / "anat").mkdir(parents=True)
        save_nifti(folder / f"sub-01_ses-{session}_FLAIR.nii.gz", noise(1))
    table = "session_id\tacq_time\nses-a\t2021-05-06T10:00:00\nses-b\t2020-05-06T10:00:00\n"
    (tmp_path / "sub-01" / "sub-01_sessions.tsv").write_text(table)
    ((patient, cases),) = by_patient(find_cases(tmp_path)).items()
    assert (patient, order_of(cases)) == ("sub-01", ["sub-01_ses-b", "sub-01_ses-a"])


def test_dicom_patients_are_told_apart_by_their_whole_identity_and_named_by_a_digest(tmp_path):
    save_flair(tmp_path, "a", StudyDate="20240102", SeriesTime="150000")
    save_flair(tmp_path, "b", StudyDate="20240102", SeriesTime="083000.25")
    save_flair(tmp_path, "c", PatientBirthDate="19700101")
    cases = find_cases(tmp_path)
    patients = by_patient(cases)
    assert sorted(map(len, patients.values())) == [1, 2]
    assert not any("P-1" in name or "Quill" in name for name in patients)
    visits, _ = in_order_of_time(max(patients.values(), key=len))
    assert [visit.moment.hour for visit in visits] == [8, 15]
    assert len(by_patient(cases, same_patient=True)) == 1


def test_a_table_that_joins_two_dicom_patients_is_refused(tmp_path):
    save_flair(tmp_path, "a")
    save_flair(tmp_path, "b", PatientID="P-2")
    (tmp_path / "visits.csv").write_text("case,patient,flair\nx,P-1,a\ny,p1,b\n")
    ((patient, cases),) = by_patient(find_cases(tmp_path / "visits.csv")).items()
    assert patient == "P-1"
    with pytest.raises(InputError, match="x and y are of different people"):
        check_one_identity(cases)


def test_a_tables_date_that_differs_from_dicoms_is_used_with_a_warning(tmp_path):
    save_flair(tmp_path, "a", StudyDate="20230110")
    save_flair(tmp_path, "b", StudyDate="20230420")
    (tmp_path / "visits.csv").write_text("case,patient,date,flair\nx,p,2023-10-01,a\ny,p,2023-04-20,b\n")
    visits, (warning,) = in_order_of_time(find_cases(tmp_path / "visits.csv"))
    assert [visit.case.name for visit in visits] == ["y", "x"]
    assert warning.startswith("x is dated 2023-10-01 in the table and 20230110 in DICOM")


@pytest.mark.parametrize(
    ("table", "names"),
    [
        ("patient,date,flair\np1,2023-10-21,a\np1,2023-04-20,b\n", ["p1_2023-04-20", "p1_2023-10-21"]),
        (
            "Visits\n\nPatient ID;Scan date;FLAIR\np1;21/10/2023;a\n;;\np1;02/04/2023;b\n",
            ["p1_02-04-2023", "p1_21-10-2023"],
        ),
    ],
)
def test_visits_without_case_names_are_named_by_patient_and_date(tmp_path, table, names):
    (tmp_path / "visits.csv").write_text(table)
    ((patient, cases),) = by_patient(find_cases(tmp_path / "visits.csv")).items()
    assert (patient, [visit.case.name for visit in in_order_of_time(cases)[0]]) == ("p1", names)


@pytest.mark.parametrize(
    ("table", "cause"),
    [("patient,flair\np1,a\n", "'case' column"), ("patient,date,flair\np1,2023-10-21,a\np1,,b\n", "row 3 lacks")],
)
def test_a_visit_that_can_not_be_named_is_refused(tmp_path, table, cause):
    (tmp_path / "visits.csv").write_text(table)
    with pytest.raises(InputError, match=cause):
        find_cases(tmp_path / "visits.csv")
