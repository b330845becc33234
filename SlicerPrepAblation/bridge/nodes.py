"""Between files and nodes of the scene."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk
import slicer
import vtk
from scipy import ndimage
from vtk.util import numpy_support

from SlicerPrepAblation.data.grid import Grid
from SlicerPrepAblation.data.masks import Mask
from SlicerPrepAblation.data.seg_header import with_segments
from SlicerPrepAblation.errors import InputError

Node = Any
# Marks the nodes that we loaded, so that they are not taken for a new case's scans.
OURS = "PrepAblation.Loaded"
BRAIN_COLOUR = (0.0, 0.86, 0.67)
_RAS_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])


def load_volume(path: Path, name: str) -> Node:
    return _detached(slicer.modules.volumes.logic().AddArchetypeVolume(str(path), path.stem, 0), path, name)


def load_segmentation(path: Path, name: str, reference: Node) -> Node:
    node = _detached(slicer.modules.segmentations.logic().LoadSegmentationFromFile(str(path)), path, name)
    node.SetReferenceImageGeometryParameterFromVolumeNode(reference)
    node.CreateDefaultDisplayNodes()
    return node


def load_outline(path: Path, name: str, reference: Node, colour: tuple[float, ...]) -> Node:
    """A mask that is drawn as lines of one colour."""
    node = load_segmentation(path, name, reference)
    node.GetDisplayNode().SetVisibility2DFill(False)
    for segment in map(node.GetSegmentation().GetSegment, segment_ids(node)):
        segment.SetColor(*colour)
    return node


def _detached(node: Node, path: Path, name: str) -> Node:
    """A loaded node without its link to the file, which saving the scene would otherwise overwrite."""
    if node is None:
        raise InputError(f"Slicer could not load {path.name}. Its error log has the reason.")
    storage = node.GetStorageNode()
    node.SetAndObserveStorageNodeID(None)
    slicer.mrmlScene.RemoveNode(storage)
    node.SetName(slicer.mrmlScene.GenerateUniqueName(name))
    node.SetAttribute(OURS, "1")
    node.AddDefaultStorageNode()
    return node


def grid_of(volume: Node) -> Grid:
    """A volume's own grid, without any parent transform."""
    ijk_to_ras = vtk.vtkMatrix4x4()
    volume.GetIJKToRASMatrix(ijk_to_ras)
    return Grid.from_affine(
        volume.GetImageData().GetDimensions(), _RAS_LPS @ slicer.util.arrayFromVTKMatrix(ijk_to_ras)
    )


def world_position(volume: Node, kji: tuple[int, ...]) -> list[float]:
    """Where a voxel is shown, in RAS."""
    world = [0.0] * 3
    volume.TransformPointToWorld((grid_of(volume).ijk_to_ras @ [*kji[::-1], 1])[:3].tolist(), world)
    return world


def save_volume(volume: Node, path: Path) -> None:
    """Write a volume as it is shown: Slicer's writer alone would ignore its parent transform."""
    if volume.GetImageData() is None:
        raise InputError("One of the chosen volumes is empty. Choose another.")
    clone = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScalarVolumeNode")
    try:
        clone.CopyContent(volume)
        clone.SetAndObserveTransformNodeID(volume.GetTransformNodeID())
        clone.HardenTransform()
        save_array(slicer.util.arrayFromVolume(clone), grid_of(clone), path)
    finally:
        slicer.mrmlScene.RemoveNode(clone)


def save_array(array: np.ndarray, grid: Grid, path: Path) -> None:
    try:
        sitk.WriteImage(grid.image(array), str(path))
    except RuntimeError as error:
        raise InputError(f"{path.name} could not be written. Check that the disk has space.") from error


def save_mask(mask: Mask, path: Path) -> None:
    """As a `.seg.nrrd`, which is read back: ITK's writers don't always notice a full disk."""
    with suppress(RuntimeError):
        sitk.WriteImage(with_segments(mask), str(path), useCompression=True, compressionLevel=1)
        if np.array_equal(sitk.GetArrayFromImage(sitk.ReadImage(str(path))), mask.labels):
            return
    raise InputError("The mask could not be written. Check that the disk has space.")


def segment_ids(segmentation: Node) -> list[str]:
    return list(segmentation.GetSegmentation().GetSegmentIDs())


def segment_array(segmentation: Node, segment_id: str, reference: Node) -> np.ndarray:
    """A segment on the whole of `reference`'s grid, shown or not, through any transform between the two.

    Unlike `slicer.util.arrayFromSegmentBinaryLabelmap`, this adds no nodes to the scene, so it can follow each edit.
    """
    ids, labelmap = vtk.vtkStringArray(), slicer.vtkOrientedImageData()
    ids.InsertNextValue(segment_id)
    slicer.vtkSlicerSegmentationsModuleLogic.GenerateMergedLabelmapInReferenceGeometry(
        segmentation, reference, ids, slicer.vtkSegmentation.EXTENT_REFERENCE_GEOMETRY, labelmap
    )
    if labelmap.IsEmpty():
        return np.zeros(grid_of(reference).shape, bool)
    if labelmap.GetExtent() != reference.GetImageData().GetExtent():
        raise InputError("Slicer could not place a segment on the scan's grid. Harden its transform and try again.")
    return numpy_support.vtk_to_numpy(labelmap.GetPointData().GetScalars()).reshape(grid_of(reference).shape) > 0


def erase_from_segment(segmentation: Node, segment_id: str, reference: Node, voxels: np.ndarray) -> None:
    """Erase `voxels` of `reference`'s grid. The segment's other voxels aren't resampled, whatever its transform."""
    own = slicer.vtkOrientedImageData()
    if not segmentation.GetBinaryLabelmapRepresentation(segment_id, own) or own.IsEmpty():
        return
    values = numpy_support.vtk_to_numpy(own.GetPointData().GetScalars())
    inside = np.flatnonzero(values)
    ijk = np.transpose(np.unravel_index(inside, own.GetDimensions(), order="F")) + own.GetExtent()[::2]

    to_reference, between, matrix = vtk.vtkGeneralTransform(), vtk.vtkGeneralTransform(), vtk.vtkMatrix4x4()
    parents = (node.GetParentTransformNode() for node in (segmentation, reference))
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(*parents, between)
    own.GetImageToWorldMatrix(matrix)
    to_reference.Concatenate(between)
    to_reference.Concatenate(matrix)
    points, ras = vtk.vtkPoints(), vtk.vtkPoints()
    points.SetData(numpy_support.numpy_to_vtk(np.ascontiguousarray(ijk, float), deep=True))
    to_reference.TransformPoints(points, ras)

    kji = grid_of(reference).indices(numpy_support.vtk_to_numpy(ras.GetData()) * (-1, -1, 1))[:, ::-1]
    hit = ndimage.map_coordinates(voxels.astype(np.uint8), kji.T, order=1, mode="grid-constant", output=float) > 0.01
    if hit.any():
        values[inside[hit]] = 0
        own.Modified()
        slicer.vtkSlicerSegmentationsModuleLogic.SetBinaryLabelmapToSegment(own, segmentation, segment_id)


def remove(node: Node) -> None:
    """With its display and storage nodes."""
    helpers = [node.GetNthDisplayNode(n) for n in range(node.GetNumberOfDisplayNodes())] + [node.GetStorageNode()]
    for one in (node, *helpers):
        if one is not None and slicer.mrmlScene.IsNodePresent(one):
            slicer.mrmlScene.RemoveNode(one)
