"""Moves volumes and segmentations between files, arrays and the nodes of the scene."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import SimpleITK as sitk
import slicer
import vtk
from scipy import ndimage
from slicer.i18n import tr as _
from vtk.util import numpy_support

from SlicerPrepAblation.bridge.scene import OURS, Node, is_present
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.io import itk_files
from SlicerPrepAblation.io.mask_formats.seg_nrrd_header import with_segments

BRAIN_COLOUR = (0.0, 0.86, 0.67)
_RAS_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])


def load_volume(path: Path, name: str) -> Node:
    """Load a scan, which keeps no link to its file."""
    return _detached(slicer.modules.volumes.logic().AddArchetypeVolume(str(path), path.stem, 0), path, name)


def read_image(path: Path) -> sitk.Image:
    """Read an image file. Unlike Slicer's readers, this may be called in any thread."""
    with itk_files.reading(path) as name:
        return sitk.ReadImage(name)


def new_volume(image: sitk.Image, name: str, window: tuple[float, float] | None = None) -> Node:
    """Add a volume for an image that has been read. Like Slicer's own reader, this makes the axes right-handed."""
    voxels, ijk_to_ras = sitk.GetArrayViewFromImage(image), Grid.of(image).ijk_to_ras
    if np.linalg.det(ijk_to_ras) < 0:
        backwards = np.diag([1.0, 1, -1, 1])
        backwards[2, 3] = len(voxels) - 1
        voxels, ijk_to_ras = voxels[::-1], ijk_to_ras @ backwards
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", slicer.mrmlScene.GenerateUniqueName(name))
    node.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(ijk_to_ras))
    if window:  # Set before there are voxels, it spares Slicer working out one of its own.
        set_window(node, *window)
    slicer.util.updateVolumeFromArray(node, voxels)
    node.AddDefaultStorageNode()
    return node


def set_window(volume: Node, low: float, high: float) -> None:
    """Show a volume's intensities from `low` to `high`."""
    volume.CreateDefaultDisplayNodes()
    volume.GetDisplayNode().SetAutoWindowLevel(False)
    volume.GetDisplayNode().SetWindowLevelMinMax(low, high)


def load_segmentation(path: Path, name: str, reference: Node) -> Node:
    """Load a mask that lies on the volume `reference`. It starts hidden, and keeps no link to its file."""
    node = _detached(slicer.modules.segmentations.logic().LoadSegmentationFromFile(str(path)), path, name)
    node.SetReferenceImageGeometryParameterFromVolumeNode(reference)
    node.CreateDefaultDisplayNodes()
    node.SetDisplayVisibility(False)  # Until its own scan is in the views.
    return node


def load_outline(path: Path, name: str, reference: Node, colour: tuple[float, ...]) -> Node:
    """Load a mask that is drawn as lines of one colour."""
    node = load_segmentation(path, name, reference)
    node.GetDisplayNode().SetVisibility2DFill(False)
    for segment in map(node.GetSegmentation().GetSegment, segment_ids(node)):
        segment.SetColor(*colour)
    return node


def _detached(node: Node, path: Path, name: str) -> Node:
    """A loaded node without its link to the file, which saving the scene would otherwise overwrite."""
    if node is None:
        raise InputError(_("Slicer could not load {name}. Its error log has the reason.").format(name=path.name))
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


def index_at(volume: Node, world: Sequence[float]) -> np.ndarray:
    """The continuous (i, j, k) index of the point of a volume that is shown at a position in RAS."""
    own = [0.0] * 3
    volume.TransformPointFromWorld(list(world), own)
    return grid_of(volume).indices(np.multiply(own, (-1, -1, 1)))


def save_volume(volume: Node, path: Path) -> None:
    """Write a volume as it is shown: Slicer's writer alone would ignore its parent transform."""
    if volume.GetImageData() is None:
        raise InputError(_("One of the chosen volumes is empty. Choose another."))
    if volume.GetParentTransformNode() is None:
        save_array(slicer.util.arrayFromVolume(volume), grid_of(volume), path)
        return
    clone = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScalarVolumeNode")
    try:
        clone.CopyContent(volume)
        clone.SetAndObserveTransformNodeID(volume.GetTransformNodeID())
        clone.HardenTransform()
        save_array(slicer.util.arrayFromVolume(clone), grid_of(clone), path)
    finally:
        slicer.mrmlScene.RemoveNode(clone)


def save_array(array: np.ndarray, grid: Grid, path: Path) -> None:
    """Write voxels [k, j, i] on a grid to an image file."""
    try:
        with itk_files.writing(path) as name:
            sitk.WriteImage(grid.image(array), name)
    except RuntimeError as error:
        raise InputError(
            _("{name} could not be written. Check that the disk has space.").format(name=path.name)
        ) from error


def save_mask(mask: Mask, path: Path) -> None:
    """Write a mask as a `.seg.nrrd` and read it back, as ITK's writers don't always notice a full disk."""
    with suppress(RuntimeError):
        with itk_files.writing(path) as name:
            sitk.WriteImage(with_segments(mask), name, useCompression=True, compressionLevel=1)
        if np.array_equal(sitk.GetArrayFromImage(read_image(path)), mask.labels):
            return
    raise InputError(_("The mask could not be written. Check that the disk has space."))


def segment_ids(segmentation: Node) -> list[str]:
    """The IDs of a segmentation's segments, in the order of its list."""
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
        raise InputError(_("Slicer could not place a segment on the scan's grid. Harden its transform and try again."))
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
        if not values.any():  # Slicer sends no event for a segment that is emptied, so views and undo would miss it.
            segmentation.GetSegmentation().InvokeEvent(slicer.vtkSegmentation.SourceRepresentationModified)


def remove(node: Node) -> None:
    """Remove a node from the scene, with its display and storage nodes."""
    helpers = [node.GetNthDisplayNode(n) for n in range(node.GetNumberOfDisplayNodes())] + [node.GetStorageNode()]
    for one in (node, *helpers):
        if is_present(one):
            slicer.mrmlScene.RemoveNode(one)
