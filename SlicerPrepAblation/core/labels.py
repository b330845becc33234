"""Label schemes: the segments of a mask, and the regions that are measured and scored as unions of them."""

from __future__ import annotations

import functools
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.core.text import letters_of

# A region's short name, such as "WT", by which records and tables refer to it.
RegionKey = str

NOT_ASSESSABLE = "not assessable"
MAX_LABEL_VALUE = 254
# The names of labels that stand for no segment.
NO_SEGMENT = "background|ignored?"


class Concept(NamedTuple):
    """A coded term, as DICOM and Slicer's terminologies hold it."""

    scheme: str
    code: str
    meaning: str


ALTERED_STRUCTURE = Concept("SCT", "49755003", "Morphologically Altered Structure")
BRAIN = Concept("SCT", "12738006", "Brain")


@dataclass(frozen=True)
class Segment:
    """One label of a mask: its value in the label map, and its name, RGB colour and coded type."""

    key: str
    value: int
    name: str
    colour: tuple[int, int, int]
    concept: Concept = ALTERED_STRUCTURE


@dataclass(frozen=True)
class Region:
    """A union of segments, given by their keys. A region that `needs` a sequence is not assessable without it."""

    key: RegionKey
    name: str
    segments: tuple[str, ...]
    needs: Sequence | None = None


@dataclass(frozen=True)
class LabelScheme:
    """What a mask's labels mean. Segments are disjoint; a network predicts the regions, which may overlap.

    With `lists_lesions`, each connected part of the first region is also measured as a lesion of its own.
    """

    segments: tuple[Segment, ...]
    regions: tuple[Region, ...]
    lists_lesions: bool = False

    def __post_init__(self) -> None:
        keys, values = [segment.key for segment in self.segments], [segment.value for segment in self.segments]
        if not keys or not all(re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,31}", key) for key in (*keys, *self.region_keys)):
            raise ValueError("give each segment and region a key of up to 32 letters, digits and underscores")
        if not all(len(set(one)) == len(one) for one in (values, [*map(letters_of, keys)], self.region_keys)):
            raise ValueError("two segments, or two regions, have the same key or value")
        words = [word for one in self.segments for word in {letters_of(one.key), letters_of(one.name)}]
        if len(set(words)) < len(words) or any(not word or re.fullmatch(NO_SEGMENT, word) for word in words):
            raise ValueError("give each segment a name of its own, other than background and ignore")
        if not all(re.fullmatch(r"[^\\\x00-\x1f]{1,64}", segment.name) for segment in self.segments):
            raise ValueError("a segment's name must fit a DICOM label: one line of up to 64 characters, no backslash")
        if not all(0 < value <= MAX_LABEL_VALUE for value in values):
            raise ValueError(f"a segment's value must lie between 1 and {MAX_LABEL_VALUE}")
        if not all(0 <= channel <= 255 for segment in self.segments for channel in segment.colour):
            raise ValueError("a colour is three numbers between 0 and 255")
        for region in self.regions:
            if not region.segments or not set(region.segments) <= set(keys):
                raise ValueError(f"the region {region.key} must list some of the segments {', '.join(keys)}")
        memberships = [self.regions_of(segment) for segment in self.segments]
        if not all(memberships) or len(set(memberships)) < len(memberships):
            raise ValueError("the regions must tell every segment from the others. Add a region for each segment")

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> LabelScheme:
        """Rebuild a scheme from the JSON of its `dataclasses.asdict`, where pydantic is not at hand."""
        segments = (
            Segment(**one | {"colour": tuple(one["colour"]), "concept": Concept(*one["concept"])})
            for one in content["segments"]
        )
        regions = (
            Region(**one | {"segments": tuple(one["segments"]), "needs": one["needs"] and Sequence(one["needs"])})
            for one in content["regions"]
        )
        return cls(tuple(segments), tuple(regions), content["lists_lesions"])

    @property
    def region_keys(self) -> tuple[RegionKey, ...]:
        return tuple(region.key for region in self.regions)

    @property
    def region_names(self) -> dict[RegionKey, str]:
        """The name that users see for each region's key."""
        return {region.key: region.name for region in self.regions}

    @property
    def enclosing_regions(self) -> list[list[int]]:
        """For each region, the positions of the larger regions that hold all of it."""
        members = [set(region.segments) for region in self.regions]
        return [[n for n, other in enumerate(members) if own < other] for own in members]

    def regions_of(self, segment: Segment) -> frozenset[RegionKey]:
        """The regions that a segment belongs to."""
        return frozenset(region.key for region in self.regions if segment.key in region.segments)

    @property
    def outermost_first(self) -> list[Segment]:
        """The order in which to paint overlapping segments: as listed, but each after those that surround it."""
        order = (
            outer
            for segment in self.segments
            for outer in self._by_depth()
            if outer == segment or self.surrounds(outer, segment)
        )
        return list(dict.fromkeys(order))

    def _by_depth(self) -> list[Segment]:
        return sorted(self.segments, key=lambda segment: len(self.regions_of(segment)))

    def surrounds(self, outer: Segment, inner: Segment) -> bool:
        """Whether `inner` is in every region of `outer` and more, as a tumour's core is to its oedema."""
        return self.regions_of(outer) < self.regions_of(inner)

    def includes(self, other: LabelScheme) -> bool:
        """Whether this scheme has all of another's segments and regions, with or without more."""
        return set(other.segments) <= set(self.segments) and set(other.regions) <= set(self.regions)

    def with_segment(self, segment: Segment, region: RegionKey) -> LabelScheme:
        """This scheme with one more segment, which is a region of its own."""
        regions = (*self.regions, Region(region, segment.name, (segment.key,)))
        return replace(self, segments=(*self.segments, segment), regions=regions)

    def not_assessable(self, sequences: Collection[Sequence]) -> tuple[RegionKey, ...]:
        """The regions that these sequences can't show."""
        return tuple(region.key for region in self.regions if region.needs and region.needs not in sequences)

    def indistinct_without(self, regions: Collection[RegionKey]) -> list[Segment]:
        """The segments that can't be told from another, or from the background, if these regions are unknown."""
        known = [self.regions_of(segment) - set(regions) for segment in self.segments]
        return [segment for segment, own in zip(self.segments, known, strict=True) if not own or known.count(own) > 1]

    def region_in(self, labels: np.ndarray, region: Region) -> np.ndarray:
        """A boolean mask of one region of a label map."""
        return functools.reduce(np.logical_or, (labels == s.value for s in self.segments if s.key in region.segments))

    def to_regions(self, labels: np.ndarray) -> dict[RegionKey, np.ndarray]:
        """A boolean mask of each region of a label map."""
        return {region.key: self.region_in(labels, region) for region in self.regions}

    def to_labels(self, regions: Iterable[np.ndarray]) -> np.ndarray:
        """The label map of one mask, or one map of probabilities, for each region in turn.

        A voxel can take a segment if all of that segment's regions claim it. Of several such segments it takes the
        innermost, and of unrelated ones the likeliest.
        """
        claims = dict(zip(self.region_keys, regions, strict=True))
        labels = np.zeros(claims[self.region_keys[0]].shape, np.uint8)
        chances = {}
        for segment in self._by_depth():
            chances[segment] = chance = np.minimum.reduce([claims[key] for key in self.regions_of(segment)])
            taken = chance > 0.5
            for rival in (other for other in chances if other != segment and not self.surrounds(other, segment)):
                taken &= (labels != rival.value) | (chance >= chances[rival])
            labels[taken] = segment.value
        return labels


def values_in(labels: np.ndarray) -> list[int]:
    """The non-zero values of a label map."""
    return np.unique(labels[labels != 0]).tolist()
