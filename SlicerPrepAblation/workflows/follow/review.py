"""Applying readers' decisions to a patient's changes, and writing the record, change maps and report that follow."""

import datetime
import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np
from filelock import BaseFileLock, FileLock
from pydantic import TypeAdapter

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.labels import RegionKey
from SlicerPrepAblation.core.progress import ignore
from SlicerPrepAblation.io.volumes import read_header, read_volumes
from SlicerPrepAblation.reports.follow_report import follow_report, summary
from SlicerPrepAblation.reports.slices import Picture
from SlicerPrepAblation.results.files import now
from SlicerPrepAblation.results.follow_up import (
    CHANGE_LABELS,
    Decision,
    Decisions,
    FollowUp,
    Verdict,
    add_decisions,
    read_follow_up,
    reviewed,
    stored_decisions,
)
from SlicerPrepAblation.storage import file_names
from SlicerPrepAblation.storage.digests import has_digest
from SlicerPrepAblation.storage.output_folder import write_files
from SlicerPrepAblation.workflows.follow.history import image_bytes
from SlicerPrepAblation.workflows.follow.masks import latest_folder

# The pictures of the changes are kept, so that a decision can rewrite the report without the scans.
PICTURES_FILE = ".follow-pictures.json"
PICTURES = TypeAdapter(dict[str, list[Picture]])


@dataclass(frozen=True)
class VisitOutcome:
    """What `follow` found at a later visit, or why a visit or a whole patient failed. `folder` is the patient's."""

    patient: str
    case: str
    date: datetime.date | None
    status: Literal["done", "failed"]
    message: str = ""
    folder: Path | None = None
    earlier: str | None = None
    volume_change_percent: dict[RegionKey, float | None] = field(default_factory=dict)
    new_lesions: int | None = None
    enlarged_lesions: int | None = None
    shrunk_lesions: int | None = None
    thresholds: tuple[str, ...] = ()
    summary: str = ""


def patient_lock(folder: Path) -> BaseFileLock:
    """Return the lock that a run holds while it compares a patient's visits or decides on their changes."""
    return FileLock(folder / f".follow{file_names.LOCK}")


def is_intact(folder: Path, record: FollowUp) -> bool:
    """Tell whether the files that the change maps and the report are made from are as they were written."""
    return all(has_digest(folder / name, content) for name, content in record.files.items())


def publish(folder: Path, record: FollowUp, on_notice: Callable[[str], None]) -> list[VisitOutcome]:
    """Write a patient's change maps, report and record as the stored decisions leave them, and return the outcomes."""
    record = reviewed(record, stored_decisions(folder))
    for path in write_files(folder, "follow-report", _files(folder, record)):
        on_notice(f"A file that had been edited was kept as {path}.")
    message = " ".join(record.all_warnings)
    return [
        VisitOutcome(
            *(record.patient, visit.case, visit.date, "done", message, folder, one.earlier, one.volume_change_percent),
            *(one.new_lesions, one.enlarged_lesions, one.shrunk_lesions, visit.thresholds),
            summary(record, earlier, visit),
        )
        for earlier, visit in itertools.pairwise(record.visits)
        if (one := visit.comparison)
    ]


def _files(folder: Path, record: FollowUp) -> Iterator[tuple[str, bytes]]:
    for visit in record.visits:
        if visit.comparison:
            labels = np.zeros(len(visit.comparison.changes) + 1, np.uint8)
            for change in visit.comparison.standing:
                labels[change.number] = CHANGE_LABELS[change.kind]
            case = folder / file_names.folder_name(visit.case)
            (numbers,) = read_volumes(path := case / file_names.CHANGE_NUMBERS)
            image = read_header(path)[0].image(labels[numbers.astype(np.uint16, copy=False)])
            yield f"{case.name}/{file_names.CHANGE_MAP}", image_bytes(image, file_names.CHANGE_MAP, case)
    yield (
        file_names.REPORT,
        follow_report(record, PICTURES.validate_json((folder / PICTURES_FILE).read_bytes())).encode(),
    )
    yield file_names.FOLLOW_UP, f"{record.model_dump_json(indent=2)}\n".encode()


def decide(
    output: Path,
    verdicts: Mapping[tuple[str, int], Verdict],
    reader: str = "",
    on_notice: Callable[[str], None] = ignore,
) -> list[VisitOutcome]:
    """Store a reader's verdicts on changes, each given by its case and number, and bring the reports up to date.

    `output` is a patient's folder, or the output of `follow` that holds it. Nothing is stored unless all are found.
    """
    records = sorted(output.glob(file_names.FOLLOW_UP)) or sorted(output.glob(f"*/{file_names.FOLLOW_UP}"))
    if not records:
        raise InputError(f"No patient has been followed in {output}. Run 'follow' with an INPUT first.")
    owners: dict[str, list[Path]] = {}
    for path in records:
        for visit in read_follow_up(path.parent).visits:
            owners.setdefault(visit.case, []).append(path.parent)
    by_folder: dict[Path, list[Decision]] = {}
    for (case, number), verdict in verdicts.items():
        if len(folders := owners.get(case, [])) != 1:
            raise InputError(
                f"{len(folders) or 'No'} patients in {output} have a visit '{case}'. Give its patient's folder."
            )
        by_folder.setdefault(folders[0], []).append(_decision(folders[0], case, number, verdict))
    outcomes = []
    for folder, decisions in by_folder.items():
        with patient_lock(folder):
            add_decisions(folder, Decisions(reader=reader, created=now(), decisions=tuple(decisions)))
            outcomes += publish(folder, read_follow_up(folder), on_notice)
    return outcomes


def _decision(folder: Path, case: str, number: int, verdict: Verdict) -> Decision:
    record = read_follow_up(folder)
    if not is_intact(folder, record):
        raise InputError(f"Files in {folder} are missing or changed. Run 'follow' on the scans again.")
    for visit in record.visits:
        if (folder / visit.folder) != latest_folder(folder / file_names.folder_name(visit.case)):
            raise InputError(f"{visit.case} has been corrected since it was compared. Run 'follow' on the scans again.")
    comparison = next(visit.comparison for visit in record.visits if visit.case == case)
    changes = comparison.changes if comparison else ()
    if not 1 <= number <= len(changes):
        raise InputError(f"{case} has no change {number}: it has {len(changes)}. Take the numbers from its report.")
    return Decision(case=case, number=number, key=changes[number - 1].key, verdict=verdict)
