"""The slice views. Without a main window there are none, and nothing happens."""

import slicer

from SlicerPrepAblation.bridge.nodes import OURS, Node


def show_volume(volume: Node, *, reset: bool = False) -> None:
    """Put a volume in every view. `reset` also turns the views to its planes and fits it in."""
    slicer.util.setSliceViewerLayers(background=volume, foreground=None, label=None)
    if reset:
        for view in slicer.util.getNodesByClass("vtkMRMLSliceNode"):
            view.RotateToVolumePlane(volume)
        slicer.util.setSliceViewerLayers(fit=True)


def centre_on(ras: list[float]) -> None:
    for view in slicer.util.getNodesByClass("vtkMRMLSliceNode"):
        view.JumpSliceByCentering(*ras)


def shows_only(volumes: list[Node]) -> bool:
    """Whether no view has any other volume as its background."""
    ours = {None, "", *(volume.GetID() for volume in volumes)}
    return all(
        view.GetBackgroundVolumeID() in ours for view in slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode")
    )


def show_segmentations(wanted: list[Node]) -> None:
    """Of the segmentations that we loaded, show only these: the others may be another patient's."""
    for node in slicer.util.getNodesByClass("vtkMRMLSegmentationNode"):
        if node.GetAttribute(OURS):
            node.SetDisplayVisibility(node in wanted)
