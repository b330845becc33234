"""Cases that are one patient's though their table says otherwise, and so can't be on two sides of a split."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import SimpleITK as sitk

from SlicerPrepAblation.datasets.cases import Case
from SlicerPrepAblation.forensics.thumbnail import matching_patterns, pattern_of, sketch_of
from SlicerPrepAblation.io.dicom.history import identity_of
from SlicerPrepAblation.io.volumes import voxel_digest
from SlicerPrepAblation.models.card import Card

# A DICOM identity that more of a table's patients share was written by an anonymiser.
MAX_PATIENTS_PER_IDENTITY = 3


@dataclass(frozen=True)
class Marks:
    """What a case can be known by, whatever it is called: each scan's digest and pattern, and its DICOM patient."""

    voxels: tuple[str, ...] = ()
    patterns: tuple[bytes, ...] = ()
    identity: str = ""

    @classmethod
    def of(cls, case: Case, images: Iterable[sitk.Image]) -> "Marks":
        images = list(images)
        identity = next(filter(None, map(identity_of, case.scans.values())), "")
        return cls(tuple(map(voxel_digest, images)), tuple(map(pattern_of, images)), identity)

    @cached_property
    def sketches(self) -> tuple[str, ...]:
        return tuple(sketch_of(pattern) for pattern in self.patterns if pattern)

    def are_known_to(self, card: Card | None, case: Case) -> bool:
        """Whether that model was trained on the patient of the case that they are of."""
        return bool(card and card.training and card.training.knows(case, self.voxels, self.sketches))


class Twins(NamedTuple):
    """Positions in a list of cases. `shared` is what the later one has of the earlier one."""

    earlier: int
    later: int
    shared: str


def twins(cases: list[tuple[Case, Marks]]) -> Iterator[Twins]:
    """Pairs that are given as different patients and are not, the surest first."""
    for shared, pairs in (
        ("the same scans as", _sharing([marks.voxels for _, marks in cases])),
        ("the same DICOM patient as", _sharing(_telling_identities(cases))),
        ("evidently the same head as", _alike([marks.patterns for _, marks in cases])),
    ):
        for earlier, later in pairs:
            if cases[earlier][0].patient_key != cases[later][0].patient_key:
                yield Twins(earlier, later, shared)


def _sharing(keys: list[tuple[str, ...]]) -> Iterator[tuple[int, int]]:
    holders: dict[str, list[int]] = defaultdict(list)
    for later, own in enumerate(keys):
        for key in set(own):
            yield from ((earlier, later) for earlier in holders[key])
            holders[key].append(later)


def _telling_identities(cases: list[tuple[Case, Marks]]) -> list[tuple[str, ...]]:
    patients = defaultdict(set)
    for case, marks in cases:
        patients[marks.identity].add(case.patient_key)
    telling = {one for one, own in patients.items() if one and len(own) <= MAX_PATIENTS_PER_IDENTITY}
    return [(marks.identity,) * (marks.identity in telling) for _, marks in cases]


def _alike(patterns: list[tuple[bytes, ...]]) -> Iterator[tuple[int, int]]:
    owners = [number for number, own in enumerate(patterns) for _ in own]
    for earlier, later in matching_patterns([pattern for own in patterns for pattern in own]):
        yield owners[earlier], owners[later]
