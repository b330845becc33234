"""The organiser's side of a review: `key.json`, which says whose each mask is, and the raters' responses."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from SlicerPrepAblation.core.errors import InputError, about
from SlicerPrepAblation.core.label_schemes import stored_scheme
from SlicerPrepAblation.core.labels import LabelScheme, RegionKey
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.datasets.cases import Case
from SlicerPrepAblation.datasets.inputs import find_cases
from SlicerPrepAblation.datasets.references import read_mask
from SlicerPrepAblation.research.reader_study.packet import KEY, Answer, Correction, Kind, Packet, mask_file
from SlicerPrepAblation.storage.schema import ExtensibleSchema, Schema, read_stored

CASES = "cases.csv"


class KeyedMask(Schema):
    """Whose a mask is. `dice` is against the case's reference, and empty if there is none or the mask is that.

    It `is_partial` if it was made without a sequence that one of its regions needs, although the case has that.
    """

    case: str
    source: str
    is_reference: bool
    is_partial: bool = False
    dice: dict[RegionKey, float]


class KeyedCase(Schema):
    """A reviewed case. Its masks lie on `scan`, which had that `fingerprint`. `reference` is its own mask's ID."""

    patient: str
    scan: Sequence
    fingerprint: str
    reference: str | None


class Queue(Schema):
    """How a queue was chosen. `agreement` is the Dice between the sources, and `dice` theirs against the reference."""

    region: RegionKey
    below: float
    agreement: dict[str, float]
    dice: dict[str, dict[str, float]]


class Key(ExtensibleSchema):
    """The content of `key.json`. `share` is the raters' folder, relative to it, and `items` has each item's case."""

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
        """The label scheme of the masks."""
        return stored_scheme(self.regions, self.label_scheme)


def read_key(folder: Path) -> Key:
    """Read the key in an organiser's folder."""
    if not (folder / KEY).is_file():
        raise InputError(f"{folder} holds no {KEY}. Give the --output of 'review create' or 'review queue'.")
    return read_stored(Key, folder / KEY)


@dataclass(frozen=True)
class Responses:
    """Each rater's latest answer to an item and latest correction of a mask, by (rater, ID)."""

    folder: Path
    key: Key
    answers: dict[tuple[str, str], Answer]
    corrections: dict[tuple[str, str], Correction]

    @classmethod
    def read(cls, folder: Path, shares: list[Path]) -> "Responses":
        """Merge the copies of the raters' folder in `shares`. Without any, it is looked for where it was made."""
        key = read_key(folder)
        if not (shares or (folder / key.share).is_dir()):
            raise InputError("The raters' folder is no longer where it was made. Say where it is with --share.")
        responses = cls(folder, key, {}, {})
        for packet in map(Packet.read, shares or [folder / key.share]):
            if packet.id != key.id or tuple(packet.orders) != key.raters:
                raise InputError(f"{packet.folder} belongs to another review, or was edited. Give this one's.")
            for rater in key.raters:
                _merge(responses.answers, {(rater, one.item): one for one in packet.answers(rater)})
                _merge(responses.corrections, {(rater, one.mask): one for one in packet.corrections(rater)})
        return responses

    def mask(self, name: str) -> Mask:
        """Read a mask as it was shown, on a cropped part of its scan's grid."""
        return read_mask(mask_file(self.folder, name), scheme=self.key.scheme)

    def corrected_mask(self, correction: Correction) -> Mask:
        """Read a correction in the review's label scheme, which gains a cavity if the rater drew one."""
        mask, scheme = read_mask(correction.file, scheme=self.key.scheme), self.key.scheme
        with about(f"the correction in {correction.file.parent.name}"):
            return mask.as_edit_of(scheme)

    def cases(self) -> dict[str, Case]:
        """Read the reviewed cases from the table in the key's folder."""
        return {case.name: case for case in find_cases(self.folder / CASES, scheme=self.key.scheme)}


def _merge(known: dict, new: dict) -> None:
    """Add the responses of one copy of the folder. Where two copies differ, the later time wins."""
    known.update({name: one for name, one in new.items() if name not in known or one.time > known[name].time})
