"""`key.json`: whose each mask is. It stays with the organiser, beside the cohort and a copy of the masks."""

from pathlib import Path
from typing import Literal

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.label_schemes import stored_scheme
from SlicerPrepAblation.core.labels import LabelScheme, RegionKey
from SlicerPrepAblation.core.schema import Extended, Schema, read_stored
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
    dice: dict[RegionKey, float]


class KeyedCase(Schema):
    """The masks lie on `scan`, whose voxels had that `fingerprint`. `reference` is the ID of the cohort's own mask."""

    patient: str
    scan: Sequence
    fingerprint: str
    reference: str | None


class Queue(Schema):
    """`agreement` has every case that both sources have, and `dice` each source's against the reference."""

    region: RegionKey
    below: float
    agreement: dict[str, float]
    dice: dict[str, dict[str, float]]


class Key(Extended):
    """`share` is the raters' folder, relative to this file. `items` has the case of each."""

    ADDED = ("label_scheme",)

    format_version: Literal[1] = 1
    id: str
    kind: Kind
    share: str
    regions: tuple[RegionKey, ...]
    label_scheme: LabelScheme | None = None
    raters: tuple[str, ...]
    sources: dict[str, Literal["automatic", "manual"]]
    cases: dict[str, KeyedCase]
    items: dict[str, str]
    masks: dict[str, KeyedMask]
    queue: Queue | None = None
    notices: tuple[str, ...] = ()

    @property
    def scheme(self) -> LabelScheme:
        return stored_scheme(self.regions, self.label_scheme)


def read_key(folder: Path) -> Key:
    if not (folder / KEY).is_file():
        raise InputError(f"{folder} holds no {KEY}. Give the --output of 'review create' or 'review queue'.")
    return read_stored(Key, folder / KEY)
