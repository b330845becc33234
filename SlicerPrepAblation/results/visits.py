"""What a result records of its patient, date and study, so that one patient's visits can be joined."""

import datetime
from contextlib import suppress
from typing import TYPE_CHECKING, cast

from SlicerPrepAblation.datasets.cases import Case
from SlicerPrepAblation.datasets.dates import date_cell
from SlicerPrepAblation.datasets.patients import spelling_key
from SlicerPrepAblation.datasets.visits import NOBODY
from SlicerPrepAblation.io.volumes import Source
from SlicerPrepAblation.models.pseudonyms import pseudonyms
from SlicerPrepAblation.results.record import VisitRecord
from SlicerPrepAblation.storage.digests import digest

if TYPE_CHECKING:
    from SlicerPrepAblation.io.dicom.headers import Instance
    from SlicerPrepAblation.io.dicom.series import Series


def visit_record(case: Case, reference: Source) -> VisitRecord:
    """Record a case's visit from its cohort table, or else from the DICOM header of its `reference` scan."""
    header = cast("Series", reference).first if reference.visit else None
    patient = _patient(case, header)
    dates = [date_cell(case.columns), header.visit.date if header else ""]
    return VisitRecord(
        # Unlike a card's, this salt is the same everywhere, or results in different folders could not be joined.
        patient=pseudonyms([patient], seed="visit")[0] if patient else None,
        date=next(filter(None, map(_date, dates)), None),
        study=digest(header.study_uid)[:32] if header and header.study_uid else None,
    )


def _patient(case: Case, header: "Instance | None") -> str | None:
    """Identify the patient. In DICOM that takes ID, name and birth date together, as sites reuse IDs."""
    if header is None:
        return spelling_key(case.patient)
    identity, stated = header.visit.patient, spelling_key(case.columns.get("patient", ""))
    # Finding cases fills the column with the header's ID, or with a digest if that can't be shown.
    if stated not in ("", spelling_key(header.patient_id), spelling_key(f"patient-{identity[:8]}")):
        return stated
    return None if identity == NOBODY else identity


def _date(text: str) -> datetime.date | None:
    """Read an ISO date. No other form counts, as 03/04/2024 may be in March or in April."""
    with suppress(ValueError):
        return datetime.datetime.fromisoformat(text).date()
    return None
