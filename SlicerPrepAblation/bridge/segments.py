"""A segmentation node as a mask, whatever has been done to its list of segments."""

import numpy as np

from SlicerPrepAblation.bridge import nodes
from SlicerPrepAblation.bridge.scene import Node
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.label_conventions import segment_called
from SlicerPrepAblation.core.labels import LabelScheme, Segment
from SlicerPrepAblation.core.masks import Mask


def name_of(node: Node, segment_id: str) -> str:
    return node.GetSegmentation().GetSegment(segment_id).GetName() or ""


def meanings(node: Node, scheme: LabelScheme) -> dict[str, Segment | None]:
    """What each segment counts as: by its name if that tells, else by its ID. Never by its place in the list."""
    ours = {segment.key: segment for segment in scheme.segments}
    found = {}
    for segment_id in nodes.segment_ids(node):
        try:
            named = segment_called(name_of(node, segment_id))
            found[segment_id] = named if named in ours.values() else named and ours.get(segment_id)
        except InputError:
            found[segment_id] = ours.get(segment_id)
    return found


def mask_of(node: Node, reference: Node, scheme: LabelScheme) -> Mask:
    """On the whole of `reference`'s grid. Where segments overlap, the innermost wins."""
    grid, known = nodes.grid_of(reference), meanings(node, scheme)
    labels = np.zeros(grid.shape, np.uint8)
    for segment in scheme.outermost_first:
        for segment_id in (own for own, meaning in known.items() if meaning == segment):
            labels[nodes.segment_array(node, segment_id, reference)] = segment.value
    return Mask(labels, grid, scheme)
