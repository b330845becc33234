"""Cohort tables: a row per case, a path column per sequence."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from SlicerPrepAblation.core.errors import InputError, about
from SlicerPrepAblation.core.sequences import Sequence, others_among, sequence_called
from SlicerPrepAblation.core.text import letters_of
from SlicerPrepAblation.datasets.addresses import AddressResolver
from SlicerPrepAblation.datasets.cases import Case
from SlicerPrepAblation.datasets.dates import date_cell
from SlicerPrepAblation.datasets.other_columns import other_sequence_columns, without_path_words
from SlicerPrepAblation.datasets.patients import NO_VALUE, holds_names, patient_column, spelling_key
from SlicerPrepAblation.io.descriptions import described_sequence
from SlicerPrepAblation.io.tables import NoHeaderError, read_table, write_table
from SlicerPrepAblation.storage.digests import digest

_COLUMNS = {
    "case": "case(id|name)?",
    "seg": "seg|segmentation|mask",
    "brain_mask": "brainmask",
    "labels": "labels|(label)?convention",
    "split": "split",
    "grade": "grade",
    "site": "site",
    "drawn_slices": "drawnslices",
    "sampling_weight": "samplingweight",
}
_NO_PATH = ("", "-", "na", "n/a", "#n/a", "nan", "none", "null", "missing")
_IN_DOUBT = "?"
_NOTES = "notes"


def read_cohort_table(path: Path) -> list[Case]:
    """Read a case from each row of a CSV or XLSX table. Paths are relative to the table."""
    addresses = AddressResolver(path.parent)
    with about(f"The table {path.name}"):
        rows = _named_rows(path)
        if not rows:
            raise InputError("it has no cases below its header. Add a row for each.")
        others = other_sequence_columns(rows.values(), addresses)
        if not {*Sequence, *others, "seg"} & set(next(iter(rows.values()))):
            raise InputError(f"it has no column of paths. Add some of {', '.join(Sequence)} and seg.")
        rows = {number: {others.get(name, name): cell for name, cell in row.items()} for number, row in rows.items()}
        sequences = [*Sequence, *others_among(others.values())]
        cases = _with_patients([_case(number, row, sequences, addresses) for number, row in rows.items()])
        if not any(case.scans or case.seg for case in cases):
            raise InputError("none of its rows has a path. If the paths are formulas, open it and save it again.")
        return cases


def write_cohort_table(path: Path, cases: list[Case]) -> None:
    """Write a table that reads back as the same cases. Its notes say what else each case has to choose from."""
    addresses = AddressResolver(path.parent)
    sequences = [*Sequence, *others_among(sequence for case in cases for sequence in case.scans)]
    rows: list[dict[str, str]] = []
    for case in cases:
        notes = [f"{sequence}: {reason}" for sequence, reason in case.reasons.items()]
        notes += [f"Not used: {addresses.text(one)} = {one.description}, {why}." for one, why, _ in case.others]
        rows.append(
            {
                "case": case.name,
                **{
                    sequence.value: addresses.text(case.scans[sequence])
                    if sequence in case.scans
                    else _IN_DOUBT * case.is_in_doubt(sequence)
                    for sequence in sequences
                },
                "seg": addresses.path_text(case.seg) if case.seg else "",
                "labels": case.labels,
                **({"brain_mask": addresses.path_text(case.brain)} if case.brain else {}),
                _NOTES: " ".join(notes),
                **case.columns,
            }
        )
    columns = dict.fromkeys(name for row in rows for name in row if name != _NOTES)
    write_table(path, [*columns, _NOTES], rows)


def _named_rows(path: Path) -> dict[int, dict[str, str]]:
    """Read a table's rows. In a table of visits without a column `case`, each is named by its patient and date."""
    try:
        return read_table(path, _column_name, key="case")
    except NoHeaderError:
        with suppress(NoHeaderError):
            rows = read_table(path, _visit_column_name, key="patient")
            if any(map(date_cell, rows.values())):
                return {number: {"case": _visit_name(number, row), **row} for number, row in rows.items()}
        raise


def _visit_column_name(cell: str) -> str:
    return "patient" if re.fullmatch("patient(id)?", letters_of(cell)) else _column_name(cell)


def _visit_name(number: int, row: dict[str, str]) -> str:
    if row["patient"].casefold() in NO_VALUE or not (date := date_cell(row)):
        raise InputError(f"row {number} lacks its patient or its date. Fill in both, or add a column 'case'.")
    return f"{row['patient']}_{re.sub(r'[^0-9A-Za-z]+', '-', date)}"


def _column_name(cell: str) -> str:
    """The standard name of a column, such as `seg` for `Mask path`, or else its heading as it is."""
    bare = without_path_words(cell)
    known = next((name for name, pattern in _COLUMNS.items() if re.fullmatch(pattern, letters_of(bare))), None)
    return known or sequence_called(bare) or cell


def _with_patients(cases: list[Case]) -> list[Case]:
    """Fill in `patient` from the column that best tells it, spelt one way throughout. Names become digests."""
    column = patient_column(h for h in cases[0].columns if any(c.columns[h].casefold() not in NO_VALUE for c in cases))
    spellings: dict[str, str] = {}

    def with_patient(case: Case) -> Case:
        columns = {name: cell for name, cell in case.columns.items() if name != "patient"}
        if column and (stated := case.columns[column]).casefold() not in NO_VALUE:
            own = f"patient-{digest(spelling_key(stated))[:8]}" if holds_names(column) else stated
            return replace(case, columns={**case.columns, "patient": spellings.setdefault(spelling_key(stated), own)})
        return replace(case, columns=columns)

    return list(map(with_patient, cases))


def _case(number: int, row: dict[str, str], sequences: list[Sequence], addresses: AddressResolver) -> Case:
    if not row["case"]:
        raise InputError(f"row {number} has no case name. Give it one, or remove the row.")
    of_paths = (*sequences, "seg", "brain_mask")
    paths = {name: row[name] for name in of_paths if row.get(name, "").casefold() not in (*_NO_PATH, _IN_DOUBT)}
    columns = {name: cell for name, cell in row.items() if name not in (*of_paths, "case", "labels")}
    doubts = {
        s: f"its cell holds '{_IN_DOUBT}'. An empty one means that there is none."
        for s in sequences
        if row.get(s) == _IN_DOUBT
    }
    for name, cell in columns.items():
        sequence = described_sequence(name)
        if sequence and sequence not in paths and cell and addresses.exists(cell):
            doubts[sequence] = f"the column '{name}' may be it; if so, call it {sequence}."
    return Case(
        name=row["case"],
        scans={sequence: addresses.source(paths[sequence]) for sequence in sequences if sequence in paths},
        seg=addresses.path(paths["seg"]) if "seg" in paths else None,
        brain=addresses.path(paths["brain_mask"]) if "brain_mask" in paths else None,
        labels=row.get("labels", ""),
        columns=columns,
        reasons=doubts,
    )
