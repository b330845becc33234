"""`study.json`: how a study was run, and where each case's files are."""

from typing import Literal

from pydantic import JsonValue

from SlicerPrepAblation.core.labels import RegionKey
from SlicerPrepAblation.core.schema import Schema
from SlicerPrepAblation.core.sequences import Sequence


class CaseRecord(Schema):
    """`masks` are by arm, and lie on `scan`, whose voxels had that `fingerprint`.

    The scans' paths are left out, as they often hold patients' names.
    """

    patient: str
    group: str
    fold: int
    reference: str | None
    masks: dict[str, str]
    scan: Sequence | None
    fingerprint: str | None
    not_assessable: dict[str, tuple[RegionKey, ...]]


class StudyRecord(Schema):
    """Paths are relative to the study's folder. `aligns` is whether any arm aligns the sequences."""

    format_version: Literal[1] = 1
    title: str
    cohort: str
    baseline: str
    aligns: bool
    margin: float
    recommendation: str
    notices: tuple[str, ...]
    arms: dict[str, str]
    design: dict[str, JsonValue]
    cases: dict[str, CaseRecord]
    versions: dict[str, str]
