"""The module's panel. It shows one step at a time: choosing a study, or reviewing the current study's result."""

import slicer
import vtk
from slicer.i18n import tr as _

from PrepAblationSegmentLib import runs, saving
from PrepAblationSegmentLib.choose_step import ChooseStep
from PrepAblationSegmentLib.review_step import ReviewStep
from PrepAblationSegmentLib.scene_result import SceneResult, adopt_results, results_of
from SlicerPrepAblation.bridge import controls, installation, scene, views
from SlicerPrepAblation.bridge.cards import read_card
from SlicerPrepAblation.bridge.current_study import Follower, current
from SlicerPrepAblation.bridge.parameters import Parameters
from SlicerPrepAblation.bridge.runner import JobRunner
from SlicerPrepAblation.bridge.scene import Node
from SlicerPrepAblation.bridge.tasks import Task


class Panel(slicer.util.VTKObservationMixin):
    def __init__(self, parameters: Parameters) -> None:
        super().__init__()
        self.runner = runner = JobRunner(self._update)
        self._waiting: SceneResult | None = None
        self._choosing = ChooseStep(runner, parameters, self._start, self._review_waiting)
        self._reviewing = ReviewStep(runner, parameters, self.choose, self._start_again)
        self._follower = Follower(runner, self._follow, self._reviewing.follow_views)
        parameters.on_restored = self._update
        self.widget = controls.column(self._choosing.widget, self._reviewing.widget)

        mrml = slicer.mrmlScene
        # A scene in the middle of a change can't be read, so the panel catches up when the event loop next runs.
        self._refresh_soon = controls.timer(0, self._refresh, once=True)
        self.addObserver(mrml, mrml.StartCloseEvent, self._on_scene_closing)
        self.addObserver(mrml, mrml.EndImportEvent, self._on_scene_loaded)
        self.addObserver(mrml, mrml.NodeRemovedEvent, self._on_node_removed)
        self._show_step()

    def enter(self) -> None:
        with self.runner.reporting():
            adopt_results()
            self._choosing.models.refresh()
            self._choosing.cases.enter()
            self._follower.start()
        self._refresh()

    def exit(self) -> None:
        self._follower.stop()
        self._choosing.cases.exit()
        with self.runner.reporting():
            self._reviewing.leave()

    def cleanup(self) -> None:
        self.runner.cancel()
        saving.cancel_follow_ups()
        self._refresh_soon.stop()
        self._follower.stop()
        self._choosing.cases.cleanup()
        self._reviewing.cleanup()
        self.removeObservers()

    def choose(self) -> None:
        """Go to the first step."""
        is_unsaved = self._reviewing.result is not None and not self._reviewing.is_saved
        self._reviewing.leave()
        self._reviewing.close()
        self._say_what_waits(is_unsaved)
        self._show_step()

    def _say_what_waits(self, is_unsaved: bool = False) -> None:
        if not self.runner.is_busy:
            unsaved = _("The mask that you left has corrections that are not saved. They stay in the scene.")
            self.runner.say(self._ready() or unsaved * is_unsaved)

    def _ready(self) -> str:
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
        if self._waiting and self._ready():
            self.runner.run(_("Opening the result"), self._presenting(self._waiting))
        else:
            self._review_current()

    def _review(self, result: SceneResult, *, afresh: bool = False) -> None:
        try:
            self._reviewing.open(result, afresh=afresh)
        finally:
            self._follower.skip()
            self._show_step()

    def _review_current(self) -> None:
        results = results_of(current().study.item)
        self._review(max(results, key=lambda result: result.node.GetDisplayVisibility()))

    def _follow(self) -> None:
        """Another study is in the views. If it was chosen in the first step, the user is not taken from there."""
        self._choosing.models.forget_grade()
        held, is_chosen_here = self._reviewing.result, current().is_from_a_panel
        if held and scene.is_present(held.node) and held.study == current().study.item:
            self._reviewing.follow_views()
            return
        if self._waiting and self._waiting.study == current().study.item:
            self._waiting = None
        if results_of(current().study.item) and not is_chosen_here and (held or not self.runner.is_busy):
            self._say_what_waits()
            self._review_current()
        else:
            self.choose()

    def _show_step(self) -> None:
        is_reviewing = self._reviewing.result is not None
        step = self._reviewing if is_reviewing else self._choosing
        step.place_status(self.runner.widget)
        self._choosing.widget.setVisible(not is_reviewing)
        self._reviewing.widget.setVisible(is_reviewing)
        self._update()

    def _update(self) -> None:
        self._choosing.has_waiting_result = bool(self._ready())
        self._choosing.update()
        self._reviewing.update_controls()

    def _refresh(self) -> None:
        with self.runner.reporting():
            adopt_results()
            if (held := self._reviewing.result) and not scene.is_present(held.node):
                self.choose()
            self._reviewing.refresh()
            self._update()

    def _on_scene_closing(self, *_arguments: object) -> None:
        self.runner.cancel()
        self._reviewing.close()
        self.runner.say("")
        self._show_step()
        views.put_back()

    def _on_scene_loaded(self, *_arguments: object) -> None:
        self._refresh_soon.start()

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _on_node_removed(self, _scene: Node, _event: str, node: Node) -> None:
        if scene.is_ours(node):
            self._refresh_soon.start()

    def _start(self) -> None:
        installation.install_missing(read_card(self._choosing.models.model).needs, ask=True)
        self._run(self._choosing.segmenting())

    def _start_again(self) -> None:
        installation.install_missing(ask=True)
        self._run(runs.segment_again(self._reviewing.current(), self._choosing.models.device))

    def _run(self, segmenting: Task[SceneResult]) -> None:
        def task() -> Task[str]:
            """If the user has meanwhile turned to another patient, the result waits to be asked for."""
            before = current().study
            self._waiting = result = yield from segmenting
            yield from self.runner.until_open()
            current().catch_up()
            if current().study == before or current().study.item == result.study:
                return (yield from self._presenting(result))
            return self._ready()

        self.runner.run(_("Starting"), task())
