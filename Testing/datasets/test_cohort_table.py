import csv
import tempfile
import unicodedata
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.images import save_nifti

from SlicerPrepAblation.core.errors import InputError, InputWarning
from SlicerPrepAblation.core.limits import MAX_TABLE_BYTES
from SlicerPrepAblation.datasets.inputs import find_cases
from SlicerPrepAblation.io.tables import read_table, write_table
from SlicerPrepAblation.storage.file_names import folder_name

CLEAN = "case,t1ce,flair,site\n007,Müller/a.nii,Müller/b.nii,Köln\nNA,Müller/b.nii,,Bern\n"


def content(path):
    return [
        (
            case.name,
            {s: source.path.relative_to(path.parent).as_posix() for s, source in case.scans.items()},
            case.columns,
        )
        for case in find_cases(path)
    ]


EXPECTED = [
    ("007", {"t1ce": "Müller/a.nii", "flair": "Müller/b.nii"}, {"site": "Köln"}),
    ("NA", {"t1ce": "Müller/b.nii"}, {"site": "Bern"}),
]
SAVED = {
    "clean": CLEAN.encode(),
    "semicolons": CLEAN.replace(",", ";").encode(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "Windows encoding and line ends": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "Unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "letter case": CLEAN.replace("case,t1ce,flair,site", "Case ID,T1-CE,FLAIR path,SITE").encode(),
    "title": ("Gliomas, 2024; draft\n\n" + CLEAN.replace(",", ";")).encode(),
    "separator hint": ("sep=;\n" + CLEAN.replace(",", ";")).encode(),
    "empty rows": CLEAN.replace("\n", "\n,,,\n\n").encode(),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()).encode(),
    "backslashes": CLEAN.replace("/", "\\").encode(),
    "spaces": CLEAN.replace(",", " , ").encode(),
    "placeholder": CLEAN.replace(",,", ",n/a,").encode(),
    "repeated header": CLEAN.replace("\nNA", "\ncase,t1ce,flair,site\nNA").encode(),
}


@pytest.mark.filterwarnings("ignore:.*Windows-1252")
@pytest.mark.parametrize("form", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, form):
    (tmp_path / "cohort.csv").write_bytes(SAVED[form])
    assert content(tmp_path / "cohort.csv") == EXPECTED


@pytest.mark.parametrize(
    ("site", "encoding"),
    [
        ("Москва", "cp1251"),
        ("П1", "cp1251"),
        ("山田", "cp932"),
        ("男", "cp932"),
        ("北京", "gbk"),
        ("Wrocław", "cp1250"),
        ("Dvořák", "cp1250"),
        ("Şahin", "cp1254"),
    ],
)
def test_a_table_in_a_code_page_is_never_read_in_silence(tmp_path, prepablation, site, encoding):
    for saved_as, is_told in ((encoding, True), ("utf-8", False), ("utf-16", False)):
        (tmp_path / "cohort.csv").write_bytes(f"case,t1,site\na,a.nii,{site}\n".encode(saved_as))
        assert ("'CSV UTF-8'" in prepablation("scan", tmp_path / "cohort.csv").err) == is_told


@pytest.mark.parametrize(("name", "encoding"), [("Иванов", "cp1251"), ("Παπάς", "cp1253"), ("さくら", "cp932")])
def test_a_name_in_another_script_is_refused_rather_than_garbled(tmp_path, name, encoding):
    (tmp_path / "cohort.csv").write_bytes(f"case,t1\n{name},a.nii\n".encode(encoding))
    with pytest.raises(InputError, match="its encoding is none of"):
        find_cases(tmp_path / "cohort.csv")


def test_western_text_is_read_and_its_letters_are_shown(tmp_path):
    western = "Conceição Þórður Väänänen «Hôpital Cœur» à 5 mm³ N°5 Škoda"
    (tmp_path / "cohort.csv").write_bytes(f"case,t1,site\na,a.nii,{western}\n".encode("cp1252"))
    with pytest.warns(InputWarning, match="Windows-1252, with the letters ç ã Þ"):
        assert find_cases(tmp_path / "cohort.csv")[0].columns == {"site": western}


def test_a_workbook_reads_as_it_is_shown(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Read me"])
    sheet = workbook.create_sheet()
    for row in [["Our cohort"], [], *csv.reader(CLEAN.splitlines())]:
        sheet.append(row)
    sheet["A4"], sheet["A4"].number_format = 7, "000"
    workbook.save(tmp_path / "cohort.xlsx")
    assert content(tmp_path / "cohort.xlsx") == EXPECTED


def test_an_accent_is_found_whichever_way_it_is_composed(tmp_path):
    scan = save_nifti(tmp_path / unicodedata.normalize("NFD", "Müller") / "a.nii")
    (tmp_path / "cohort.csv").write_text(CLEAN, encoding="utf-8")
    assert find_cases(tmp_path / "cohort.csv")[0].scans["t1ce"].path.samefile(scan)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name,t1\na,a.nii\n", "no header row with a 'case' column"),
        ("case,t1\n", "no cases"),
        ("case,age\na,3\n", "no column of paths"),
        ("case,t1c,T1CE\na,a.nii,b.nii\n", "both mean 't1ce'"),
        ("case,t1\na,a.nii\nA,b.nii\n", "Two cases are called 'a' and 'A'"),
        ("case,t1\na,a.nii\n,b.nii\n", "row 3 has no case name"),
        ("case,t1\nSmith, J,a.nii\n", "row 2 has more cells"),
        ('case,t1,note\na,a.nii,"open\nb,b.nii,x\n', "quote"),
        (f"case,t1\n{'x' * 300},a.nii\n", "longer than 200"),
    ],
)
def test_an_ambiguous_table_is_refused_with_the_cause(tmp_path, text, cause):
    (tmp_path / "cohort.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        find_cases(tmp_path / "cohort.csv")


def test_a_damaged_workbook_and_an_oversized_table_are_refused(tmp_path):
    (tmp_path / "a.xlsx").write_text(CLEAN, encoding="utf-8")
    (tmp_path / "a.csv").write_bytes(bytes(MAX_TABLE_BYTES + 1))
    with pytest.raises(InputError, match="not an XLSX"):
        find_cases(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="limit"):
        find_cases(tmp_path / "a.csv")


names = st.text(st.sampled_from("=+-@'\",;\t\n./\\<>%aZ0ü患 "), min_size=1, max_size=8).filter(lambda n: n == n.strip())


@given(st.lists(names, min_size=1, max_size=5))
def test_any_text_survives_a_written_table_and_is_no_formula(texts):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "a.csv"
        write_table(path, ["case", "value"], [{"case": text, "value": -1.5} for text in texts])
        with path.open(encoding="utf-8-sig", newline="") as file:
            cells = list(csv.DictReader(file))
        assert all(row["case"][0] not in "=+-@" and row["value"] == "-1.5" for row in cells)
        assert [row["case"] for row in read_table(path, str, "case").values()] == texts


@given(st.lists(names | st.sampled_from(["..", ".", "CON", "nul.txt", "results.csv", ".prepablation"]), unique=True))
def test_case_names_become_distinct_plain_folder_names(texts):
    folders = [folder_name(text) for text in texts]
    assert len(set(folders)) == len(texts)
    for folder in folders:
        assert not set(folder) & set('<>:"/\\|?*\n\t')
        assert folder[0] != "."
        assert folder.lower() not in ("con", "nul.txt", "results.csv")
