"""A panel that runs one command on one study, and shows what comes back."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from pathlib import Path

from slicer.i18n import tr as _

from SlicerPrepAblation.bridge import controls, inputs, installation, preferences
from SlicerPrepAblation.bridge.case_selector import CaseSelector
from SlicerPrepAblation.bridge.controls import Widget
from SlicerPrepAblation.bridge.current_study import StudyObserver, current
from SlicerPrepAblation.bridge.inputs import Choice
from SlicerPrepAblation.bridge.panel import BasePanel
from SlicerPrepAblation.bridge.parameters import Parameters
from SlicerPrepAblation.bridge.tasks import Task
from SlicerPrepAblation.core.sequences import Sequence


class CasePanel(BasePanel, ABC):
    """The base of the Preprocess and Fusion panels. A result is shown only while its study is in the views.

    A subclass makes its own controls, and then calls `assemble`.
    """

    def __init__(self, parameters: Parameters) -> None:
        super().__init__()
        self._cases = CaseSelector(self.runner, parameters, self.update)
        self._observer = StudyObserver(self.runner, self.update)
        self._study_of_result = 0
        parameters.on_restored = self.update

    def assemble(self, options: Widget, verb: str, tool_tip: str, result: Widget) -> None:
        """Lay the panel out: the choice of scans, `options`, a button called `verb`, the status line and `result`."""
        self._hint, self._result = controls.text_label("hint"), controls.section(_("Result"), result)
        self._button = self.runner.button(verb, "run", tool_tip, self._start)
        self._scans = controls.section(_("Scans"), self._cases.widget)
        self._inputs = controls.column(self._scans, options, self._button)
        self.widget = controls.page(self._inputs, self._hint, self.runner.widget, self._result)
        self.update()

    @abstractmethod
    def sequences(self, choice: Choice) -> Collection[Sequence]:
        """The sequences to run on. Raises `InputError` with whatever the user has yet to choose."""

    @abstractmethod
    def command(self, folder: Path) -> list[str]:
        """The command and its options. It may write files for them into the run's `folder`."""

    @abstractmethod
    def present(self, outcome: dict, study: int) -> None:
        """Show the outcome, with its nodes under the item `study` of the subject hierarchy."""

    @property
    def packages(self) -> installation.Packages:
        """The packages that the command needs with the present options."""
        return installation.Packages.SEGMENTING

    def update(self) -> None:
        obstacle = self._cases.obstacle(self.sequences)
        controls.show_text(self._hint, obstacle or self._cases.notes)
        self._button.setEnabled(not obstacle)
        self._inputs.setEnabled(not self.runner.is_busy)
        self._result.setVisible(0 != self._study_of_result == current().study.item)

    def enter(self) -> None:
        self._cases.enter()
        self._observer.start()

    def exit(self) -> None:
        self._cases.exit()
        self._observer.stop()

    def cleanup(self) -> None:
        super().cleanup()
        self._cases.cleanup()
        self._observer.stop()

    def on_scene_closing(self) -> None:
        self.runner.cancel()
        self._study_of_result = 0
        self.update()

    def _start(self) -> None:
        installation.install_missing(self.packages, ask=True)
        self.runner.run(_("Starting"), self._running())

    def _running(self) -> Task[None]:
        choice = yield from self._cases.chosen()
        choice, folder = choice.only(self.sequences(choice)), preferences.new_run_folder()
        outcome = yield from inputs.run_on(choice, self.command(folder), folder)
        yield from self.runner.until_open()
        self._study_of_result = choice.study_item()
        self.present(outcome, self._study_of_result)
        self._scans.setProperty("collapsed", True)
        self.runner.show_status("\n".join(outcome["warnings"]), is_problem=True)
