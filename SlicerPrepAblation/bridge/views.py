"""Sets what the slice views and the 3D view show. Without a main window there are none, and nothing happens."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import slicer

from SlicerPrepAblation.bridge import scene
from SlicerPrepAblation.bridge.current_study import current
from SlicerPrepAblation.bridge.scene import Node
from SlicerPrepAblation.bridge.scene_studies import study_of

FOUR_UP = slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView
_FOUR_SLICES = slicer.vtkMRMLLayoutNode.SlicerLayoutTwoOverTwoView
_FOUR_SLICE_NAMES = ("Red", "Yellow", "Green", "Slice4")
# Slicer leaves the numbers from 100 up to extensions, which each pick one of their own.
_THREE_SLICES_AND_CHART = 7321
_ROW = '<item><layout type="horizontal"><item>{}</item><item>{}</item></layout></item>'
_RED, _YELLOW, _GREEN = (f'<view class="vtkMRMLSliceNode" singletontag="{name}"/>' for name in _FOUR_SLICE_NAMES[:3])
_CHART = '<view class="vtkMRMLPlotViewNode" singletontag="PlotView1"/>'
# The 3D view is this many times as tall as the lesions' bounding box is long.
_3D_ROOM = 1.3
_MIN_3D_HEIGHT_MM = 60
_OUR_CROSSHAIR = "PrepAblation.MarksALesion"


@dataclass
class _SavedLayout:
    """What has to be put back: the user's layout, each view's orientation and linking, and the 3D view's box."""

    layout: int
    views: dict[str, tuple[str, bool]]
    our_layout: int = 0
    boxed: list[Node] = field(default_factory=list)


_saved_layouts: list[_SavedLayout] = []


def show(scan: Node, masks: Sequence[Node] = (), *, reset: bool = False, side_by_side: Sequence[Node] = ()) -> None:
    """Put a scan in every view, with these masks over it. `reset` also turns the views to its planes and fits it in.

    Any other mask is hidden, unless it is the user's own of the same study. With `side_by_side`, each of up to four
    scans of that study gets an axial view instead, and the views are linked.
    """
    if not side_by_side:
        end_side_by_side()
    slicer.util.setSliceViewerLayers(background=scan)
    current().show(scan, masks[0] if masks else None)
    for mask in scene.segmentations():
        if mask in masks or scene.is_ours(mask) or study_of(mask) != current().study:
            mask.SetDisplayVisibility(mask in masks)
    if reset:
        fit(scan)
    if side_by_side:
        _show_side_by_side(side_by_side, _FOUR_SLICES, _FOUR_SLICE_NAMES)


def add_layouts() -> None:
    """Tell Slicer of our own layout, which a saved scene may ask for."""
    if (node := _layout_node()) is not None and not node.IsLayoutDescription(_THREE_SLICES_AND_CHART):
        rows = _ROW.format(_RED, _YELLOW) + _ROW.format(_GREEN, _CHART)
        node.AddLayoutDescription(_THREE_SLICES_AND_CHART, f'<layout type="vertical">{rows}</layout>')


def compare(scans: Sequence[Node], masks: Sequence[Node], chart: Node) -> None:
    """Show three scans on one grid in linked axial views, with these masks over them, and a chart beside them."""
    add_layouts()
    show(scans[0], masks)
    _slice_node("Red").SetOrientation("Axial")
    fit(scans[0])
    _show_side_by_side(scans, _THREE_SLICES_AND_CHART, _FOUR_SLICE_NAMES[:3])
    slicer.mrmlScene.GetSingletonNode("PlotView1", "vtkMRMLPlotViewNode").SetPlotChartNodeID(chart.GetID())


def exchange(scans: Sequence[Node]) -> None:
    """Put other scans into the views that `compare` has set up, which stay where they are."""
    for name, scan in zip(_FOUR_SLICE_NAMES, scans, strict=False):
        _layers(_slice_node(name)).SetBackgroundVolumeID(scan.GetID())


def zoom(height_mm: float) -> None:
    """Make the views that show scans side by side this tall."""
    for view in map(_slice_node, _saved_layouts[0].views if _saved_layouts else ()):
        width, height, _depth = view.GetDimensions()
        view.SetFieldOfView(height_mm * width / height, height_mm, view.GetFieldOfView()[2])


def fit(scan: Node) -> None:
    """Turn the slice views to a scan's planes, and fit it into them."""
    for view in _slice_nodes():
        view.RotateToVolumePlane(scan)
    slicer.util.setSliceViewerLayers(fit=True)


def _show_side_by_side(scans: Sequence[Node], layout: int, names: Sequence[str]) -> None:
    lead = _slice_node("Red")
    plane, (_width, tall, deep) = slicer.util.arrayFromVTKMatrix(lead.GetSliceToRAS()), lead.GetFieldOfView()
    use_layout(layout)
    slicer.app.processEvents()  # A view that is shown for the first time then jumps to the origin, with all it links.
    found = {name: view for name in names if (view := _slice_node(name)) is not None}
    for number, (name, view) in enumerate(found.items()):
        _saved_layouts[0].views.setdefault(name, (view.GetOrientation(), bool(_layers(view).GetLinkedControl())))
        _layers(view).SetBackgroundVolumeID(scans[number].GetID() if number < len(scans) else None)
        slicer.util.updateVTKMatrixFromArray(view.GetSliceToRAS(), plane)
        view.SetFieldOfView(tall * view.GetDimensions()[0] / view.GetDimensions()[1], tall, deep)
        view.UpdateMatrices()
    for view in found.values():  # Last, or a view that is still being set up would move the others.
        _layers(view).SetLinkedControl(True)


def _layers(view: Node) -> Node:
    return slicer.mrmlScene.GetSingletonNode(view.GetLayoutName(), "vtkMRMLSliceCompositeNode")


def use_layout(layout: int) -> None:
    """Change the layout until `restore_layout` is called."""
    if (node := _layout_node()) is not None:
        if not _saved_layouts:
            own = node.GetViewArrangement()  # A saved scene may have brought ours.
            _saved_layouts.append(_SavedLayout(FOUR_UP if own == _THREE_SLICES_AND_CHART else own, {}))
        _saved_layouts[0].our_layout = layout
        node.SetViewArrangement(layout)


def current_layout() -> int:
    """The number of Slicer's present layout."""
    return node.GetViewArrangement() if (node := _layout_node()) is not None else FOUR_UP


def restore_layout() -> None:
    """Return to the layout and views that the user had, unless they have since chosen another layout themselves."""
    end_side_by_side()
    mark(None)
    if _saved_layouts:
        saved = _saved_layouts.pop()
        for view in saved.boxed:
            view.SetBoxVisible(True)
        if saved.our_layout == current_layout():
            _layout_node().SetViewArrangement(saved.layout)


def end_side_by_side() -> None:
    """Give the views their own orientation and linking back, after they showed one sequence each."""
    if _saved_layouts and _saved_layouts[0].views:
        if current_layout() in (_FOUR_SLICES, _THREE_SLICES_AND_CHART):
            use_layout(FOUR_UP)
        before, _saved_layouts[0].views = _saved_layouts[0].views, {}
        for name, (_orientation, was_linked) in before.items():
            _layers(_slice_node(name)).SetLinkedControl(was_linked)
        for name, (orientation, _was_linked) in before.items():
            view = _slice_node(name)
            view.SetOrientation(orientation if orientation != "Reformat" else view.GetDefaultOrientation())


def mark(ras: list[float] | None) -> None:
    """Put Slicer's crosshair on a point, or turn it off if we had turned it on."""
    if (crosshair := slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLCrosshairNode")) is None:
        return
    if ras is not None:
        crosshair.SetCrosshairRAS(*ras)
        if crosshair.GetCrosshairMode() == crosshair.NoCrosshair:
            crosshair.SetAttribute(_OUR_CROSSHAIR, "1")
            crosshair.SetCrosshairMode(crosshair.ShowSmallBasic)
    elif crosshair.GetAttribute(_OUR_CROSSHAIR):
        crosshair.RemoveAttribute(_OUR_CROSSHAIR)
        crosshair.SetCrosshairMode(crosshair.NoCrosshair)


def centre_on(ras: list[float]) -> None:
    """Put a point at the centre of every slice view."""
    for view in _slice_nodes():
        view.JumpSliceByCentering(*ras)


def go_to(ras: list[float]) -> None:
    """Move each view to the slice through a point. It pans only if the point would be out of its frame."""
    for view in _slice_nodes():
        view.JumpSliceByOffsetting(*ras)
        pixel = np.linalg.solve(slicer.util.arrayFromVTKMatrix(view.GetXYToRAS()), [*ras, 1])[:2]
        if (pixel < 0).any() or (pixel > view.GetDimensions()[:2]).any():
            view.JumpSliceByCentering(*ras)


def look_at(points: list[list[float]]) -> None:
    """Aim the 3D view at the box around some points in RAS."""
    if (layout := slicer.app.layoutManager()) is not None:
        low, high = np.min(points, axis=0), np.max(points, axis=0)
        view = layout.threeDWidget(0).threeDView()
        view.resetFocalPoint()
        if _saved_layouts and view.mrmlViewNode().GetBoxVisible():  # From this close, its edges would cross the lesion.
            _saved_layouts[0].boxed.append(view.mrmlViewNode())
            view.mrmlViewNode().SetBoxVisible(False)
        camera = view.cameraNode().GetCamera()
        height = max(_3D_ROOM * float(np.linalg.norm(high - low)), _MIN_3D_HEIGHT_MM)
        distance = height / 2 / np.tan(np.radians(camera.GetViewAngle() / 2))
        backwards = -np.array(camera.GetDirectionOfProjection())
        camera.SetFocalPoint((low + high) / 2)
        camera.SetPosition((low + high) / 2 + distance * backwards)
        camera.SetParallelScale(height / 2)
        view.cameraNode().ResetClippingRange()


def shows_only(volumes: list[Node]) -> bool:
    """Whether no view has any other volume as its background."""
    ours = {None, "", *(volume.GetID() for volume in volumes)}
    return all(
        view.GetBackgroundVolumeID() in ours for view in slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode")
    )


def _slice_nodes() -> list[Node]:
    return slicer.util.getNodesByClass("vtkMRMLSliceNode")


def _slice_node(name: str) -> Node:
    return slicer.mrmlScene.GetSingletonNode(name, "vtkMRMLSliceNode")


def _layout_node() -> Node:
    return slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLLayoutNode")
