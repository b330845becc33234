"""The Segment Editor effect that corrects a mask by clicks. Slicer loads it as it starts, so it imports little."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import qt
import slicer
import vtk
from SegmentEditorEffects import AbstractScriptedSegmentEditorEffect  # type: ignore[import-not-found]
from slicer.i18n import tr as _

from SlicerPrepAblation.bridge import controls
from SlicerPrepAblation.bridge.controls import Widget
from SlicerPrepAblation.bridge.scene import CLICK_EFFECT, CLICKS_REMOVE
from SlicerPrepAblation.core.errors import InputError

_STROKE_COLOUR = (0.0, 1.0, 0.6)


class PrepAblationClickEffect(AbstractScriptedSegmentEditorEffect):
    """A click or a stroke in a slice view says that the selected segment is there or, with Ctrl, that none is."""

    def __init__(self, effect: Widget) -> None:
        effect.name, effect.title = CLICK_EFFECT, _("Fix by clicks")
        effect.perSegment = effect.requireSegments = False
        super().__init__(effect)
        self._stroke: list[list[float]] = []
        self._view: Widget = None
        self._observer = slicer.util.VTKObservationMixin()
        self._line, self._actor = vtk.vtkPolyLineSource(), vtk.vtkActor2D()
        mapper = vtk.vtkPolyDataMapper2D()
        mapper.SetInputConnection(self._line.GetOutputPort())
        self._actor.SetMapper(mapper)
        self._actor.GetProperty().SetColor(_STROKE_COLOUR)
        self._actor.GetProperty().SetLineWidth(2)

    def clone(self) -> Widget:
        import qSlicerSegmentationsEditorEffectsPythonQt as effects

        clone = effects.qSlicerSegmentEditorScriptedEffect(None)
        clone.setPythonSource(Path(__file__).as_posix())
        return clone

    def icon(self) -> Widget:
        return qt.QIcon(str(Path(__file__).parents[2] / "Resources" / "Icons" / "PrepAblationSegment.png"))

    def helpText(self) -> str:
        return _(
            "<html>Click where the selected segment is missing, or Ctrl+click where there should be none<br>. A"
            " network redoes the mask around that place in 3D. A stroke counts as several clicks, and your edits by"
            " hand stay. The masking settings don't apply. It needs a result of PrepAblation Segment for the study.<p>"
        )

    def setupOptionsFrame(self) -> None:
        self._removes = controls.check_box(
            _("Clicks mark background"), "clicks_remove", _("As if Ctrl were held down with each click")
        )
        self._removes.clicked.connect(self._on_removes)
        self._notice = controls.text_label("click_notice")
        for widget in (self._removes, self._notice):
            self.scriptedEffect.addOptionsWidget(widget)

    def updateGUIFromMRML(self) -> None:
        if settings := self.scriptedEffect.parameterSetNode():
            self._removes.setChecked(bool(settings.GetAttribute(CLICKS_REMOVE)))

    def activate(self) -> None:
        from PrepAblationSegmentLib import clicking

        clicking.listeners.append(self._show)
        settings = self.scriptedEffect.parameterSetNode()
        self._observer.addObserver(settings, "ModifiedEvent", self._on_settings)
        try:
            target = clicking.target_of(settings.GetSegmentationNode())
        except InputError as error:
            clicking.tell(str(error), is_problem=True)
        else:
            clicking.tell(_("Reading the scans…"))
            clicking.start(target.prepare())

    def deactivate(self) -> None:
        from PrepAblationSegmentLib import clicking

        self._end_stroke()
        self._observer.removeObservers()
        with suppress(ValueError):
            clicking.listeners.remove(self._show)

    def processInteractionEvents(self, interactor: Any, event: int, view: Widget) -> bool:  # noqa: ANN401
        if view.className() != "qMRMLSliceWidget":
            return False
        if event == vtk.vtkCommand.LeftButtonPressEvent and not (interactor.GetShiftKey() or interactor.GetAltKey()):
            self._end_stroke()
            self._view = view
            self._line.SetPoints(vtk.vtkPoints())
            self.scriptedEffect.addActor2D(view, self._actor)
        elif self._view is None or view.sliceViewName != self._view.sliceViewName:
            return False
        elif event == vtk.vtkCommand.LeftButtonReleaseEvent:
            self._correct(self._end_stroke(), removes=bool(interactor.GetControlKey()))
            return True
        elif event != vtk.vtkCommand.MouseMoveEvent:
            return False
        place = interactor.GetEventPosition()
        self._stroke.append(self.xyToRas(place, view))
        self._line.GetPoints().InsertNextPoint(*place, 0)
        self._line.Modified()
        self.scriptedEffect.scheduleRender(view)
        return True

    def _end_stroke(self) -> list[list[float]]:
        if self._view is not None:
            self.scriptedEffect.removeActor2D(self._view, self._actor)
        stroke, self._stroke, self._view = self._stroke, [], None
        return stroke

    def _correct(self, stroke: list[list[float]], *, removes: bool) -> None:
        from PrepAblationSegmentLib import clicking
        from SlicerPrepAblation.core.clicks import BACKGROUND

        settings = self.scriptedEffect.parameterSetNode()
        try:
            target = clicking.target_of(settings.GetSegmentationNode())
            is_background = removes or settings.GetAttribute(CLICKS_REMOVE)
            key = BACKGROUND if is_background else target.key_of(settings.GetSelectedSegmentID())
        except InputError as error:
            clicking.tell(str(error), is_problem=True)
        else:
            clicking.start(target.correct(stroke, key, self.scriptedEffect.saveStateForUndo))

    def _on_settings(self, *_arguments: object) -> None:
        self.updateGUIFromMRML()

    def _on_removes(self, *_arguments: object) -> None:
        self.scriptedEffect.parameterSetNode().SetAttribute(CLICKS_REMOVE, "1" * self._removes.isChecked())

    def _show(self, text: str, is_problem: bool) -> None:
        controls.show_text(self._notice, text)
        self._notice.setStyleSheet("color: #d9480f" if is_problem else "")
