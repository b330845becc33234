"""`key.json`: whose each mask is. It stays with the organiser, beside the cohort and a copy of the masks."""

from pathlib import Path
from typing import Literal

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.labels import TARGETS, Region, Target
from SlicerPrepAblation.core.schema import Schema, read_stored
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.research.reader_study.packet import KEY, Kind

CASES = "cases.csv"


class KeyedMask(Schema):
    """`dice` is against the case's reference, and empty if there is none or the mask is that reference.

    It `is_partial` if it says nothing of enhancement although the case has a T1CE.
    """

    case: str
    source: str
    is_reference: bool
    is_partial: bool = False
    dice: dict[Region, float]


class KeyedCase(Schema):
    """The masks lie on `scan`, whose voxels had that `fingerprint`. `reference` is the ID of the cohort's own mask."""

    patient: str
    scan: Sequence
    fingerprint: str
    reference: str | None


class Queue(Schema):
    """`agreement` has every case that both sources have, and `dice` each source's against the reference."""

    region: Region
    below: float
    agreement: dict[str, float]
    dice: dict[str, dict[str, float]]


class Key(Schema):
    """`share` is the raters' folder, relative to this file. `items` has the case of each."""

    format_version: Literal[1] = 1
    id: str
    kind: Kind
    share: str
    regions: tuple[Region, ...]
    raters: tuple[str, ...]
    sources: dict[str, Literal["automatic", "manual"]]
    cases: dict[str, KeyedCase]
    items: dict[str, str]
    masks: dict[str, KeyedMask]
    queue: Queue | None = None
    notices: tuple[str, ...] = ()

    @property
    def target(self) -> Target:
        return TARGETS[self.regions]


def read_key(folder: Path) -> Key:
    if not (folder / KEY).is_file():
        raise InputError(f"{folder} holds no {KEY}. Give the --output of 'review create' or 'review queue'.")
    return read_stored(Key, folder / KEY)
