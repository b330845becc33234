"""The slice views. Without a main window there are none, and nothing happens."""

import slicer

from SlicerPrepAblation.bridge.nodes import Node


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
