"""The slice views as pictures, drawn by Slicer's own slice logic and segmentation display."""

import slicer
import vtk
from PySide6 import QtGui
from vtk.util import numpy_support


def render_view(host, orientation, side):
    """The view as an image. The host has no layout manager, so this also fits the volume in."""
    logic = host.views[orientation]
    node = logic.GetSliceNode()
    renderer, window = vtk.vtkRenderer(), vtk.vtkRenderWindow()
    window.SetOffScreenRendering(True)
    window.SetSize(side, side)
    window.AddRenderer(renderer)
    interactor = vtk.vtkGenericRenderWindowInteractor()
    interactor.SetRenderWindow(window)
    logic.ResizeSliceNode(side, side)
    node.SetFieldOfView(260, 260, node.GetFieldOfView()[2])
    logic.UpdatePipeline()

    mapper, actor = vtk.vtkImageMapper(), vtk.vtkActor2D()
    mapper.SetColorWindow(255)
    mapper.SetColorLevel(127.5)
    mapper.SetInputConnection(logic.GetImageDataConnection())
    actor.SetMapper(mapper)
    renderer.AddViewProp(actor)
    group, manager = slicer.vtkMRMLDisplayableManagerGroup(), slicer.vtkMRMLSegmentationsDisplayableManager2D()
    manager.SetMRMLApplicationLogic(host.logic)
    group.AddDisplayableManager(manager)
    group.SetRenderer(renderer)
    group.SetMRMLDisplayableNode(node)
    window.Render()

    grab = vtk.vtkWindowToImageFilter()
    grab.SetInput(window)
    grab.Update()
    pixels = (
        numpy_support.vtk_to_numpy(grab.GetOutput().GetPointData().GetScalars()).reshape(side, side, 3)[::-1].copy()
    )
    group.SetMRMLDisplayableNode(None)
    return QtGui.QImage(pixels.data, side, side, 3 * side, QtGui.QImage.Format_RGB888).copy()
