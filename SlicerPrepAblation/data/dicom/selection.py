"""Choosing, for each sequence, the series of a study that is best for segmentation."""

from typing import NamedTuple

import numpy as np

from SlicerPrepAblation.data.cases import NONE_FOUND, Case, Unused, check_size
from SlicerPrepAblation.data.dicom.recognition import is_of_head, recognise
from SlicerPrepAblation.data.dicom.series import Series
from SlicerPrepAblation.data.files import digest
from SlicerPrepAblation.data.sequences import Sequence
from SlicerPrepAblation.data.volumes import Source
from SlicerPrepAblation.errors import InputError

# Left to right, front to back, and foot to head.
BRAIN_SIZE_MM = (135, 170, 130)


class Merit(NamedTuple):
    """Compared in this order; more is better."""

    is_usable: bool
    is_of_head: bool = False
    coverage: float = 0
    is_original: bool = False
    fineness: float = 0
    is_axial: bool = False
    acquired: str = ""


_ADVANTAGES = (
    "can be used",
    "is of the head",
    "covers more of the brain",
    "is an original, not derived",
    "has finer voxels",
    "is axial",
    "was acquired later",
)


def case_of(study: list[Series]) -> Case:
    """One study as a case, named by its date and a digest that says nothing about the patient."""
    verdicts = list(zip(study, recognise(study), strict=True))
    scans: dict[Sequence, Source] = {}
    reasons: dict[Sequence, str] = {}
    others = [Unused(s, verdict.reason) for s, verdict in verdicts if not verdict.sequence]
    for sequence in Sequence:
        found = [(_merit(series), series, verdict) for series, verdict in verdicts if verdict.sequence == sequence]
        if not found:
            doubts = [f"{s.description} may be one ({v.reason})." for s, v in verdicts if sequence in v.may_be]
            reasons[sequence] = " ".join(doubts) or NONE_FOUND
            continue
        (best_merit, best, verdict), *rest = sorted(found, key=lambda entry: entry[0], reverse=True)
        scans[sequence], reasons[sequence] = best, f"{verdict.reason}."
        for merit, series, _ in rest:
            better = (why for why, a, b in zip(_ADVANTAGES, best_merit, merit, strict=True) if a != b)
            advantage = next(better, "is as good")
            reasons[sequence] += f" Preferred to {series.description}: it {advantage}."
            others.append(Unused(series, f"another {sequence.name}; {best.description} {advantage}", sequence))
        if best.copies:
            reasons[sequence] += f" {best.copies} duplicated files, identical to others, were counted once."

    first = study[0].first
    name = f"{first.visit.date or 'study'}-{digest([first.study_uid, first.visit.patient])[:8]}"
    patient = first.patient_id or f"patient-{first.visit.patient[:8]}"
    return Case(name, scans, columns={"patient": patient}, reasons=reasons, others=tuple(others))


def _merit(series: Series) -> Merit:
    try:
        check_size(series)
    except InputError:
        return Merit(is_usable=False)
    grid = series.grid()
    nearest_axis = np.abs(np.reshape(grid.direction, (3, 3))).argmax(axis=0)
    coverage = np.minimum(grid.extent_mm / np.take(BRAIN_SIZE_MM, nearest_axis), 1).prod()
    return Merit(
        is_usable=True,
        is_of_head=is_of_head(series.protocol),
        coverage=round(float(coverage), 1),
        is_original="DERIVED" not in series.protocol.image_type,
        # Detail below 1 mm is lost in resampling anyway.
        fineness=-round(float(np.maximum(grid.spacing_mm, 1).prod()), 1),
        is_axial=bool(nearest_axis[2] == 2),
        acquired=series.first.acquired,
    )
