"""Choosing a case: a study in the DICOM database, loaded volumes, or the demo study."""

from collections.abc import Callable

from slicer.i18n import tr as _

from SlicerPrepAblation.bridge import controls, database, installation
from SlicerPrepAblation.bridge.current_study import StudyObserver, current
from SlicerPrepAblation.bridge.inputs import Choice, DemoChoice
from SlicerPrepAblation.bridge.parameters import Parameters
from SlicerPrepAblation.bridge.runner import JobRunner
from SlicerPrepAblation.bridge.study_chooser import StudyChooser
from SlicerPrepAblation.bridge.tasks import Task
from SlicerPrepAblation.bridge.volume_chooser import VolumeChooser, users_scans
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.sequences import Sequence


class CaseSelector:
    """The controls that choose a case. They follow the study in the views, except while the panel's task runs."""

    def __init__(self, runner: JobRunner, parameters: Parameters, on_change: Callable[[], None]) -> None:
        self._runner, self._on_change = runner, on_change
        runner.after_each_task.append(self._start_worker)
        self._observer = StudyObserver(runner, self._follow, self._take_new, is_paused=lambda: runner.is_busy)
        self._source = controls.combo_box("source", _("Where the scans come from"))
        controls.fill(
            self._source,
            [
                (_("DICOM database"), "database"),
                (_("Loaded volumes"), "volumes"),
                (_("Demo study (synthetic)"), "demo"),
            ],
        )
        parameters.keep_combo(self._source)
        self._database = StudyChooser(runner, parameters, on_change)
        self._volumes = VolumeChooser(runner, parameters, on_change)
        runner.on(self._source.currentIndexChanged, self._show_source)
        self.widget, layout = controls.form()
        layout.addRow(_("Scans from:"), self._source)
        layout.addRow(self._database.widget)
        layout.addRow(self._volumes.widget)
        self._volumes.widget.setVisible(False)

    @property
    def _kind(self) -> str:
        return controls.chosen_key(self._source)

    @property
    def notes(self) -> str:
        """The remarks from recognising the chosen study's sequences."""
        return self._database.notes if self._kind == "database" else ""

    def offer(self, others: list[Sequence]) -> None:
        """Let the user choose these sequences too, beside the standard ones."""
        self._database.offer(others)
        self._volumes.offer(others)

    def enter(self) -> None:
        """Start following the views, and have a worker ready."""
        self._start_worker()
        self._database.refresh()
        self._observer.start()
        self._show_source()

    def exit(self) -> None:
        """Stop following the views."""
        self._observer.stop()

    def cleanup(self) -> None:
        """Stop following the views, and cancel any recognition of sequences."""
        self.exit()
        self._database.cancel()

    def obstacle(self, check: Callable[[Choice], object]) -> str:
        """What is left to do before a start, if anything. `check` raises `InputError` for a case that won't do."""
        try:
            if not (self._kind == "database" and self._database.is_pending):
                check(self._choice())
        except InputError as error:
            return str(error)
        return ""

    def chosen(self) -> Task[Choice]:
        """The case, once its sequences are recognised. Raises `InputError` if none is chosen."""
        if self._kind == "database":
            yield from self._database.recognised()
        return self._choice()

    def _start_worker(self) -> None:
        if self._runner.is_open:
            installation.start_worker_ahead()

    def _choice(self) -> Choice:
        if self._kind == "demo":
            return DemoChoice()
        return self._database.choice() if self._kind == "database" else self._volumes.choice()

    def _show_source(self) -> None:
        self._database.widget.setVisible(self._kind == "database")
        self._volumes.widget.setVisible(self._kind == "volumes")
        self._take_new()

    def _take_new(self) -> None:
        self._volumes.take_new()
        self._on_change()

    def _follow(self) -> None:
        uid, is_chosen = current().study.uid, self._volumes.holds_current_study
        self._database.choose(uid)
        self._volumes.follow()
        if not (is_chosen and self._kind == "volumes"):
            has_volumes = current().scan is not None and users_scans()
            kind = "database" if database.has_study(uid) else "volumes" if has_volumes else self._kind
            self._source.setCurrentIndex(self._source.findData(kind))
        self._on_change()
