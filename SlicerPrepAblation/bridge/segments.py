"""Reads and changes a segmentation node as a mask of a label scheme, whatever has been done to its list of segments."""

import functools

import numpy as np
import slicer
import vtk
from vtk.util import numpy_support

from SlicerPrepAblation.bridge import controls, nodes, scene, schemes
from SlicerPrepAblation.bridge.scene import Node
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.grid import Box, bounding_box
from SlicerPrepAblation.core.label_conventions import segment_called
from SlicerPrepAblation.core.label_schemes import WITH_CAVITY
from SlicerPrepAblation.core.labels import LabelScheme, Segment
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.io.mask_formats.seg_nrrd_header import terminology_entry

# The slices are drawn before the 3D surface is made.
SURFACE_DELAY_MS = 100
_without_surface: set[Node] = set()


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


def relabel(node: Node, reference: Node, mask: Mask, labels: np.ndarray) -> None:
    """Change a node from `mask` to other labels on `reference`'s grid. No other voxel is touched or resampled."""
    if not (changed := labels != mask.labels).any():
        return
    box, known = bounding_box(changed, 1), segments_by_id(node, mask.scheme)
    changed, labels = changed[box], labels[box]
    # Slicer would make each segment's surface anew after each change, before the slices are drawn.
    surface = slicer.vtkSegmentationConverter.GetSegmentationClosedSurfaceRepresentationName()
    if node.GetSegmentation().ContainsRepresentation(surface):
        node.RemoveClosedSurfaceRepresentation()
        _without_surface.add(node)
    for segment_id, segment in known.items():
        if segment and (lost := changed & (labels != segment.value)).any():
            _modify(node, segment_id, reference, box, lost, adds=False)
    for segment in mask.scheme.segments:
        if (gained := changed & (labels == segment.value)).any():
            own = next((one for one, meaning in known.items() if meaning == segment), "") or add_segment(node, segment)
            _modify(node, own, reference, box, gained, adds=True)
    # Slicer sends no event for a segment that is emptied, so views and undo would miss it.
    node.GetSegmentation().InvokeEvent(slicer.vtkSegmentation.SourceRepresentationModified)
    _surface_timer().start()


def _modify(node: Node, segment_id: str, reference: Node, box: Box, voxels: np.ndarray, *, adds: bool) -> None:
    """Add `voxels` of a box of `reference`'s grid to a segment, or take them away."""
    brush, matrix, resample = slicer.vtkOrientedImageData(), vtk.vtkMatrix4x4(), slicer.vtkOrientedImageDataResample
    reference.GetIJKToRASMatrix(matrix)
    brush.SetImageToWorldMatrix(matrix)
    brush.SetExtent([end for side in box[::-1] for end in (side.start, side.stop - 1)])
    brush.GetPointData().SetScalars(numpy_support.numpy_to_vtk(voxels.astype(np.uint8).ravel(), deep=True))
    if node.GetParentTransformNode() is not reference.GetParentTransformNode():
        between = vtk.vtkGeneralTransform()
        parents = (one.GetParentTransformNode() for one in (reference, node))
        slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(*parents, between)
        resample.TransformOrientedImage(brush, between)
    own = node.GetBinaryLabelmapInternalRepresentation(segment_id)
    if own is None or own.IsEmpty():
        if not adds:
            return
    elif not resample.DoGeometriesMatch(brush, own):
        drawn, brush = brush, slicer.vtkOrientedImageData()
        resample.ResampleOrientedImageToReferenceOrientedImage(drawn, own, brush, False, True)
    logic = slicer.vtkSlicerSegmentationsModuleLogic
    if not adds:
        values = numpy_support.vtk_to_numpy(brush.GetPointData().GetScalars())
        values[:] = np.where(values, 0, np.iinfo(np.uint8).max)
    mode = logic.MODE_MERGE_MASK if adds else logic.MODE_MERGE_MIN
    logic.SetBinaryLabelmapToSegment(brush, node, segment_id, mode, brush.GetExtent())


def _renew_surfaces() -> None:
    while _without_surface:
        if scene.is_present(node := _without_surface.pop()):
            node.CreateClosedSurfaceRepresentation()


@functools.cache
def _surface_timer() -> controls.Widget:
    return controls.timer(SURFACE_DELAY_MS, _renew_surfaces, once=True)
