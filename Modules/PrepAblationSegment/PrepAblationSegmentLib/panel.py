"""The module's panel. It shows one step at a time: choosing a study, or reviewing the current study's result."""

import slicer
import vtk
from slicer.i18n import tr as _

from PrepAblationSegmentLib import runs, saving
from PrepAblationSegmentLib.choose_step import ChooseStep
from PrepAblationSegmentLib.review_step import ReviewStep
from PrepAblationSegmentLib.scene_result import SceneResult, file_results_under_studies, results_of
from SlicerPrepAblation.bridge import controls, installation, scene, views
from SlicerPrepAblation.bridge.current_study import StudyObserver, current
from SlicerPrepAblation.bridge.panel import BasePanel
from SlicerPrepAblation.bridge.parameters import Parameters
from SlicerPrepAblation.bridge.scene import Node
from SlicerPrepAblation.bridge.tasks import Task


class Panel(BasePanel):
    """The controls of PrepAblation Segment."""

    def __init__(self, parameters: Parameters) -> None:
        super().__init__()
        runner = self.runner
        self._waiting: SceneResult | None = None
        self._choosing = ChooseStep(
            runner, parameters, self._start, self._review_waiting, lambda: bool(self._waiting_notice())
        )
        self._reviewing = ReviewStep(runner, parameters, self.choose, self._start_again)
        self._observer = StudyObserver(runner, self._follow, self._reviewing.follow_views)
        parameters.on_restored = self.update
        self.widget = controls.column(self._choosing.widget, self._reviewing.widget)

        mrml = slicer.mrmlScene
        # A scene in the middle of a change can't be read, so the panel catches up when the event loop next runs.
        self._refresh_soon = controls.timer(0, self._refresh, once=True)
        self.addObserver(mrml, mrml.EndImportEvent, self._on_scene_loaded)
        self.addObserver(mrml, mrml.NodeRemovedEvent, self._on_node_removed)
        self._show_step()

    def enter(self) -> None:
        self._refresh()
        self._choosing.models.refresh()
        self._choosing.cases.enter()
        self._observer.start()
        self.update()

    def exit(self) -> None:
        self._observer.stop()
        self._choosing.cases.exit()
        self._reviewing.leave()

    def cleanup(self) -> None:
        super().cleanup()
        saving.cancel_documents()
        self._refresh_soon.stop()
        self._observer.stop()
        self._choosing.cases.cleanup()
        self._reviewing.cleanup()

    def choose(self) -> None:
        """Go to the first step."""
        is_unsaved = self._reviewing.result is not None and not self._reviewing.is_saved
        self._reviewing.leave()
        self._reviewing.close()
        self._announce_waiting_result(is_unsaved)
        self._show_step()

    def _announce_waiting_result(self, is_unsaved: bool = False) -> None:
        if not self.runner.is_busy:
            unsaved = _("The mask that you left has corrections that are not saved. They stay in the scene.")
            self.runner.show_status(self._waiting_notice() or unsaved * is_unsaved)

    def _waiting_notice(self) -> str:
        if self._waiting is None or not scene.is_present(self._waiting.node):
            return ""
        return _("{mask} is ready. To see it, go to the first step and press Review.").format(
            mask=self._waiting.node.GetName()
        )

    def _presenting(self, result: SceneResult) -> Task[str]:
        """Go to the second step, with a new result filling the views."""
        self._waiting = None
        views.use_layout(views.FOUR_UP)
        yield None
        self._review(result, afresh=True)
        yield None  # The views take their new size before the head is fitted into them.
        self._reviewing.frame()
        return ""

    def _review_waiting(self) -> None:
        if self._waiting and self._waiting_notice():
            self.runner.run(_("Opening the result"), self._presenting(self._waiting))
        else:
            self._review_current()

    def _review(self, result: SceneResult, *, afresh: bool = False) -> None:
        try:
            self._reviewing.open(result, afresh=afresh)
        finally:
            self._observer.skip()
            self._show_step()

    def _review_current(self) -> None:
        results = results_of(current().study.item)
        self._review(max(results, key=lambda result: result.node.GetDisplayVisibility()))

    def _follow(self) -> None:
        """Show the result of the study that is now in the views, unless the user chose it in the first step."""
        self._choosing.models.forget_grade()
        held, is_chosen_here = self._reviewing.result, current().is_from_a_panel
        if held and scene.is_present(held.node) and held.study == current().study.item:
            self._reviewing.follow_views()
            return
        if self._waiting and self._waiting.study == current().study.item:
            self._waiting = None
        if results_of(current().study.item) and not is_chosen_here and (held or not self.runner.is_busy):
            self._announce_waiting_result()
            self._review_current()
        else:
            self.choose()

    def _show_step(self) -> None:
        is_reviewing = self._reviewing.result is not None
        step = self._reviewing if is_reviewing else self._choosing
        step.place_status(self.runner.widget)
        self._choosing.widget.setVisible(not is_reviewing)
        self._reviewing.widget.setVisible(is_reviewing)
        self.update()

    def update(self) -> None:
        self._choosing.update()
        self._reviewing.update_controls()

    def _refresh(self) -> None:
        with self.runner.reporting():
            file_results_under_studies()
            if (held := self._reviewing.result) and not scene.is_present(held.node):
                self.choose()
            self._reviewing.refresh()
            self.update()

    def on_scene_closing(self) -> None:
        self.runner.cancel()
        self._reviewing.close()
        self.runner.show_status("")
        self._show_step()
        views.restore_layout()

    def _on_scene_loaded(self, *_arguments: object) -> None:
        self._refresh_soon.start()

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _on_node_removed(self, _scene: Node, _event: str, node: Node) -> None:
        if scene.is_ours(node):
            self._refresh_soon.start()

    def _start(self) -> None:
        models = self._choosing.models
        installation.install_for("segment", f"--model={models.model}", f"--device={models.device}")
        self._run(self._choosing.segmenting())

    def _start_again(self) -> None:
        result, device = self._reviewing.current(), self._choosing.models.device
        installation.install_for(*result.origin.command, f"--device={device}")
        self._run(runs.segment_again(result, device))

    def _run(self, segmenting: Task[SceneResult]) -> None:
        def task() -> Task[str]:
            """If the user has meanwhile turned to another patient, the result waits to be asked for."""
            before = current().study
            self._waiting = result = yield from segmenting
            yield from self.runner.until_open()
            current().synchronise()
            if current().study == before or current().study.item == result.study:
                return (yield from self._presenting(result))
            return self._waiting_notice()

        self.runner.run(_("Starting"), task())
