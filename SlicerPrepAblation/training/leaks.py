"""Finding cases that a table gives as different patients and are one, so that they can't leak across a split."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import SimpleITK as sitk

from SlicerPrepAblation.core.grouping import grouped
from SlicerPrepAblation.datasets.cases import Case
from SlicerPrepAblation.forensics.thumbnail import matching_patterns, pattern_of, sketch_of
from SlicerPrepAblation.io.dicom.history import identity_of
from SlicerPrepAblation.io.volumes import voxel_digest
from SlicerPrepAblation.models.card import Card

# A DICOM identity that more of a table's patients share was written by an anonymiser.
MAX_PATIENTS_PER_IDENTITY = 3


@dataclass(frozen=True)
class Identifiers:
    """What recognises a case under any name: each scan's digest and coarse pattern, and its DICOM patient's digest."""

    voxels: tuple[str, ...] = ()
    patterns: tuple[bytes, ...] = ()
    identity: str = ""

    @classmethod
    def of(cls, case: Case, images: Iterable[sitk.Image]) -> "Identifiers":
        """Take the identifiers of a case from its images and headers."""
        images = list(images)
        identity = next(filter(None, map(identity_of, case.scans.values())), "")
        return cls(tuple(map(voxel_digest, images)), tuple(map(pattern_of, images)), identity)

    @cached_property
    def sketches(self) -> tuple[str, ...]:
        """The short form of the patterns that a card keeps."""
        return tuple(sketch_of(pattern) for pattern in self.patterns if pattern)

    def are_known_to(self, card: Card | None, case: Case) -> bool:
        """Whether the card's model was trained on the patient of `case`, whose identifiers these are."""
        return bool(card and card.training and card.training.knows(case, self.voxels, self.sketches))


class Duplicate(NamedTuple):
    """Two positions in a list of cases that hold one patient. `shared` says, in words, what they have in common."""

    earlier: int
    later: int
    shared: str


def duplicates_among(cases: list[tuple[Case, Identifiers]]) -> Iterator[Duplicate]:
    """Yield the pairs of cases that are given as different patients and are not, the surest first."""
    for shared, pairs in (
        ("the same scans as", _sharing([own.voxels for _, own in cases])),
        ("the same DICOM patient as", _sharing(_distinctive_identities(cases))),
        ("evidently the same head as", _alike([own.patterns for _, own in cases])),
    ):
        for earlier, later in pairs:
            if cases[earlier][0].patient_key != cases[later][0].patient_key:
                yield Duplicate(earlier, later, shared)


def _sharing(keys: list[tuple[str, ...]]) -> Iterator[tuple[int, int]]:
    holders: dict[str, list[int]] = defaultdict(list)
    for later, own in enumerate(keys):
        for key in set(own):
            yield from ((earlier, later) for earlier in holders[key])
            holders[key].append(later)


def _distinctive_identities(cases: list[tuple[Case, Identifiers]]) -> list[tuple[str, ...]]:
    patients = grouped((own.identity, case.patient_key) for case, own in cases)
    distinctive = {one for one, own in patients.items() if one and len(set(own)) <= MAX_PATIENTS_PER_IDENTITY}
    return [(own.identity,) * (own.identity in distinctive) for _, own in cases]


def _alike(patterns: list[tuple[bytes, ...]]) -> Iterator[tuple[int, int]]:
    owners = [number for number, own in enumerate(patterns) for _ in own]
    for earlier, later in matching_patterns([pattern for own in patterns for pattern in own]):
        yield owners[earlier], owners[later]
