"""`study.json`, which records how an experiment was run and where each case's files are."""

from typing import Literal

from pydantic import JsonValue

from SlicerPrepAblation.core.labels import LabelScheme, RegionKey
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.storage.schema import ExtensibleSchema, Schema


class CaseRecord(Schema):
    """One case of an experiment. `masks` are by arm, and lie on `scan`, whose voxels had that `fingerprint`.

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


class ExperimentRecord(ExtensibleSchema):
    """The content of `study.json`. Paths are relative to its folder.

    `aligns` is whether any arm aligns the sequences. `label_scheme` is that of the masks, if it is a custom one.
    `arms` and `methods` say in words how it was run, and `divergences` are by arm and by the rule for the bins.
    """

    ADDED = ("label_scheme", "methods", "divergences")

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
    label_scheme: LabelScheme | None = None
    methods: str = ""
    divergences: dict[str, dict[str, float]] = {}  # noqa: RUF012 (pydantic copies it)

    @property
    def stored_arms(self) -> list[dict]:
        """Each arm's table in the `design`."""
        arms = self.design.get("arms")
        return [arm for arm in arms if isinstance(arm, dict)] if isinstance(arms, list) else []
