"""The module's panel. It shows one step at a time: choosing a patient's visits, or reviewing the changes."""

from slicer.i18n import tr as _

from PrepAblationFollowLib import comparison, follow_up
from PrepAblationFollowLib.choose_step import ChooseStep
from PrepAblationFollowLib.follow_up import Request
from PrepAblationFollowLib.review_step import ReviewStep
from SlicerPrepAblation.bridge import controls, database, installation, views
from SlicerPrepAblation.bridge.current_study import StudyObserver, current
from SlicerPrepAblation.bridge.panel import BasePanel
from SlicerPrepAblation.bridge.parameters import Parameters
from SlicerPrepAblation.bridge.scene_studies import SceneStudy
from SlicerPrepAblation.bridge.tasks import Task


class Panel(BasePanel):
    """The controls of PrepAblation Follow. Changes can be decided on only while the views show them."""

    def __init__(self, parameters: Parameters) -> None:
        super().__init__()
        self._choosing = ChooseStep(self.runner, parameters, lambda: self._start(self._choosing.request()))
        self._reviewing = ReviewStep(self.runner, parameters, self._choose)
        self._observer = StudyObserver(
            self.runner, self._on_other_study, self._follow_views, lambda: self.runner.is_busy
        )
        parameters.on_restored = self.update
        self.widget = controls.page(self._choosing.widget, self._reviewing.widget, self.runner.widget)
        self.update()

    def enter(self) -> None:
        current().synchronise()
        self._choosing.refresh()
        installation.start_worker_ahead()
        if (shown := self._reviewing.comparison) and self._is_current_patient(shown.followed.request):
            self._reviewing.close()
            self._return_to(shown)
        self._observer.start()

    def exit(self) -> None:
        self._observer.stop()
        if self._reviewing.comparison:
            self._reviewing.comparison.leave()

    def cleanup(self) -> None:
        super().cleanup()
        self._observer.stop()

    def on_scene_closing(self) -> None:
        self.runner.cancel()
        self.runner.show_status("")
        self._reviewing.close()
        self.update()
        views.restore_layout()

    def update(self) -> None:
        is_reviewing = self._reviewing.comparison is not None
        self._reviewing.widget.setVisible(is_reviewing)
        self._choosing.widget.setVisible(not is_reviewing)
        self._choosing.update()
        self._reviewing.update()

    def _return_to(self, shown: comparison.Comparison) -> None:
        """Fill the views again after another module had them, with any correction that was saved there."""

        def task() -> Task[str]:
            if shown.followed.is_outdated:
                return (yield from self._following(shown.followed.request, shown.case))
            return (yield from self._reviewing.opening(shown.followed, shown.case))

        if not self.runner.is_busy:
            self.runner.run(_("Loading the scans"), task())

    def _is_current_patient(self, request: Request) -> bool:
        """Whether the views are empty, or show the patient of these studies."""
        study, own = current().study, request.studies[0]
        if not (database.has_study(study.uid) and database.has_study(own)):
            return study == SceneStudy()
        return database.patient_of(study.uid) == database.patient_of(own)

    def _follow_views(self) -> None:
        """Go back to the first step if the views no longer show the comparison."""
        if (shown := self._reviewing.comparison) and not shown.is_in_views:
            self._choose()

    def _on_other_study(self) -> None:
        self._follow_views()
        self._choosing.follow_views()

    def _choose(self) -> None:
        self._reviewing.close()
        views.restore_layout()
        comparison.remove_all()
        self._choosing.refresh()
        self.update()

    def _start(self, request: Request) -> None:
        installation.install_for("follow", f"--model={request.model}", f"--device={request.device}")
        self.runner.run(_("Starting"), self._following(request))

    def _following(self, request: Request, case: str = "") -> Task[str]:
        """If the user has meanwhile turned to another patient, the views are left to them."""
        before = current().study
        followed = yield from follow_up.follow(request)
        yield from self.runner.until_open()
        current().synchronise()
        if current().study != before and not self._is_current_patient(request):
            return _("The comparison is ready. To see it, choose that patient and press Follow again.")
        return (yield from self._reviewing.opening(followed, case))
