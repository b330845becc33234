"""Makes and shows Slicer's own table and plot nodes."""

from collections.abc import Mapping, Sequence

import slicer
import vtk

from SlicerPrepAblation.bridge import views
from SlicerPrepAblation.bridge.scene import Node
from SlicerPrepAblation.core.choices import COLOURS


def new_table(name: str, columns: Mapping[str, Sequence]) -> Node:
    """Add a read-only table to the scene. Columns that hold only numbers can be sorted and plotted as numbers."""
    node = _added("vtkMRMLTableNode", name)
    for title, values in columns.items():
        is_text = any(isinstance(value, str) for value in values)
        array = vtk.vtkStringArray() if is_text else vtk.vtkDoubleArray()
        array.SetName(title)
        for value in values:
            array.InsertNextValue(str(value) if is_text else value)
        node.AddColumn(array)
    node.SetUseColumnTitleAsColumnHeader(True)
    node.SetLocked(True)
    return node


def new_chart(
    title: str,
    x_title: str,
    y_title: str,
    series: Mapping[str, Mapping[str, Sequence]],
    *,
    lines: bool,
    markers: bool = False,
) -> Node:
    """Add a chart to the scene. Each series has the columns `x` and `y`, and may have a `label` for each point.

    Points that are joined by `lines` are not marked, unless `markers` asks for that.
    """
    chart = _added("vtkMRMLPlotChartNode", title)
    chart.SetTitle(title)
    chart.SetXAxisTitle(x_title)
    chart.SetYAxisTitle(y_title)
    for number, (name, columns) in enumerate(series.items()):
        plot = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLPlotSeriesNode", name)
        plot.SetAndObserveTableNodeID(new_table(f"{title}: {name}", columns).GetID())
        plot.SetXColumnName("x")
        plot.SetYColumnName("y")
        plot.SetLabelColumnName("label" if "label" in columns else "")
        plot.SetPlotType(plot.PlotTypeScatter)
        plot.SetLineStyle(plot.LineStyleSolid if lines else plot.LineStyleNone)
        plot.SetMarkerStyle(plot.MarkerStyleNone if lines and not markers else plot.MarkerStyleCircle)
        plot.SetColor(*(byte / 255 for byte in bytes.fromhex(COLOURS[number % len(COLOURS)][1:])))
        chart.AddAndObservePlotSeriesNodeID(plot.GetID())
    return chart


def show_chart(chart: Node) -> None:
    """Show a chart, in a layout that has a plot view."""
    views.use_layout(slicer.modules.plots.logic().GetLayoutWithPlot(views.current_layout()))
    slicer.modules.plots.logic().ShowChartInLayout(chart)


def show_table(table: Node) -> None:
    """Show a table, in a layout that has a table view."""
    views.use_layout(slicer.modules.tables.logic().GetLayoutWithTable(views.current_layout()))
    slicer.app.applicationLogic().GetSelectionNode().SetActiveTableID(table.GetID())
    slicer.app.applicationLogic().PropagateTableSelection()


def connected_components(chart: Node) -> list[Node]:
    """The nodes that make up a chart: itself, its series and their tables."""
    plots = [chart.GetNthPlotSeriesNode(number) for number in range(chart.GetNumberOfPlotSeriesNodes())]
    return [node for node in (chart, *plots, *(plot.GetTableNode() for plot in plots if plot)) if node]


def _added(node_class: str, name: str) -> Node:
    return slicer.mrmlScene.AddNewNodeByClass(node_class, slicer.mrmlScene.GenerateUniqueName(name))
