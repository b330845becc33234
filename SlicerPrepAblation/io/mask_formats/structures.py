"""The structures of a mask that are exported by name: its segments, and the regions that join several of them."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from SlicerPrepAblation.core.label_schemes import UNSEEN_OEDEMA
from SlicerPrepAblation.core.labels import ALTERED_STRUCTURE, Concept, RegionKey, Segment
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.core.sequences import Sequence

_REGION_COLOURS = ((204, 121, 167), (230, 159, 0), (0, 114, 178), (255, 255, 255))


class Structure(NamedTuple):
    """One segment or a union of them. `region` is the key of the region that has the same voxels, if there is one."""

    name: str
    segments: tuple[Segment, ...]
    region: RegionKey | None
    colour: tuple[int, int, int]
    concept: Concept

    def inside(self, labels: np.ndarray) -> np.ndarray:
        """Its voxels in a label map."""
        return np.isin(labels, [segment.value for segment in self.segments])


def assessable_segments(mask: Mask, sequences: Collection[Sequence]) -> list[Segment]:
    """The segments that `sequences` can show. A reader would take an empty one for 0 mL."""
    segments, unseen = mask.segments(sequences), mask.not_assessable(sequences)
    if mask.is_only_core(sequences):
        return [segment for segment in segments if segment != UNSEEN_OEDEMA]
    return [segment for segment in segments if mask.scheme.regions_of(segment).isdisjoint(unseen)]


def structures_of(mask: Mask, sequences: Collection[Sequence]) -> list[Structure]:
    """List the assessable segments in the order of the DICOM SEG, and then their unions. No two share a name."""
    segments, unseen = assessable_segments(mask, sequences), mask.not_assessable(sequences)
    regions = {
        tuple(segment for segment in segments if segment.key in region.segments): region
        for region in mask.scheme.regions
        if region.key not in unseen
    }
    found = [
        Structure(one.name, (one,), regions[one,].key if (one,) in regions else None, one.colour, one.concept)
        for one in segments
    ]
    for number, (parts, region) in enumerate(pair for pair in regions.items() if len(pair[0]) > 1):
        is_taken = any(one.name.casefold() == region.name.casefold() for one in found)
        name, colour = f"{region.key}: " * is_taken + region.name, _REGION_COLOURS[number % len(_REGION_COLOURS)]
        found.append(Structure(name, parts, region.key, colour, ALTERED_STRUCTURE))
    return found
