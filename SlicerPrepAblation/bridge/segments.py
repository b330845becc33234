"""Reads a segmentation node as a mask of a label scheme, whatever has been done to its list of segments."""

import numpy as np

from SlicerPrepAblation.bridge import nodes, schemes
from SlicerPrepAblation.bridge.scene import Node
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.label_conventions import segment_called
from SlicerPrepAblation.core.label_schemes import WITH_CAVITY
from SlicerPrepAblation.core.labels import LabelScheme, Segment
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.io.mask_formats.seg_nrrd_header import terminology_entry


def name_of(node: Node, segment_id: str) -> str:
    """The name of a node's segment, as the user sees it."""
    return node.GetSegmentation().GetSegment(segment_id).GetName() or ""


def segments_by_id(node: Node, scheme: LabelScheme) -> dict[str, Segment | None]:
    """The scheme's segment that each of a node's counts as, or `None`. Its name decides if it can, else its ID."""
    ours = {segment.key: segment for segment in scheme.segments}
    found = {}
    for segment_id in nodes.segment_ids(node):
        try:
            named = segment_called(name_of(node, segment_id), scheme)
            found[segment_id] = named if named in ours.values() else named and ours.get(segment_id)
        except InputError:
            found[segment_id] = ours.get(segment_id)
    return found


def scheme_of(node: Node) -> LabelScheme:
    """A node's custom scheme, or else the built-in one that has the most of its segments."""
    return schemes.custom_scheme_of(node) or max(
        WITH_CAVITY.values(), key=lambda scheme: sum(map(bool, segments_by_id(node, scheme).values()))
    )


def add_segment(node: Node, segment: Segment) -> str:
    """Add an empty segment with a scheme's name, colour and terminology, and return its ID."""
    segmentation = node.GetSegmentation()
    segment_id = segmentation.AddEmptySegment("", segment.name, [channel / 255 for channel in segment.colour])
    segmentation.GetSegment(segment_id).SetTerminology(terminology_entry(segment))
    return segment_id


def mask_of(node: Node, reference: Node, scheme: LabelScheme) -> Mask:
    """A node's mask on the whole of `reference`'s grid. Where segments overlap, the innermost wins."""
    grid, known = nodes.grid_of(reference), segments_by_id(node, scheme)
    labels = np.zeros(grid.shape, np.uint8)
    for segment in scheme.outermost_first:
        for segment_id in (own for own, meaning in known.items() if meaning == segment):
            labels[nodes.segment_array(node, segment_id, reference)] = segment.value
    return Mask(labels, grid, scheme)
