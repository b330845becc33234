"""A panel that runs one command on one study, and shows what comes back."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from pathlib import Path

import slicer
from slicer.i18n import tr as _

from SlicerPrepAblation.bridge import controls, inputs, installation, preferences
from SlicerPrepAblation.bridge.case_selector import CaseSelector
from SlicerPrepAblation.bridge.controls import Widget
from SlicerPrepAblation.bridge.current_study import Follower, current
from SlicerPrepAblation.bridge.inputs import Choice
from SlicerPrepAblation.bridge.parameters import Parameters
from SlicerPrepAblation.bridge.runner import JobRunner
from SlicerPrepAblation.bridge.tasks import Task
from SlicerPrepAblation.core.sequences import Sequence


class CasePanel(slicer.util.VTKObservationMixin, ABC):
    """A subclass makes its own controls, and then calls `assemble`. A result is in view only while its study is."""

    def __init__(self, parameters: Parameters) -> None:
        super().__init__()
        self.runner = JobRunner(self.update)
        self._cases = CaseSelector(self.runner, parameters, self.update)
        self._follower = Follower(self.runner, self.update)
        self._study_of_result = 0
        parameters.on_restored = self.update

    def assemble(self, options: Widget, verb: str, tool_tip: str, result: Widget) -> None:
        self._hint, self._result = controls.text_label("hint"), controls.section(_("Result"), result)
        self._button = self.runner.button(verb, "run", tool_tip, self._start)
        self._scans = controls.section(_("Scans"), self._cases.widget)
        self._inputs = controls.column(self._scans, options, self._button)
        self.widget = controls.page(self._inputs, self._hint, self.runner.widget, self._result)
        self.addObserver(slicer.mrmlScene, slicer.mrmlScene.StartCloseEvent, self._on_scene_closing)
        self.update()

    @abstractmethod
    def sequences(self, choice: Choice) -> Collection[Sequence]:
        """Those to run on. Raises `InputError` with whatever is left to choose."""

    @abstractmethod
    def command(self, folder: Path) -> list[str]:
        """The command and its options. It may write files for them into the run's `folder`."""

    @abstractmethod
    def present(self, outcome: dict, study: int) -> None:
        """Show the outcome, with its nodes under the item `study` of the subject hierarchy."""

    @property
    def needs(self) -> installation.Needs:
        return installation.Needs.SEGMENTING

    def update(self) -> None:
        obstacle = self._cases.obstacle(self.sequences)
        self._hint.setText(obstacle or self._cases.notes)
        self._hint.setVisible(bool(obstacle or self._cases.notes))
        self._button.setEnabled(not obstacle)
        self._inputs.setEnabled(not self.runner.is_busy)
        self._result.setVisible(0 != self._study_of_result == current().study.item)

    def enter(self) -> None:
        with self.runner.reporting():
            self._cases.enter()
            self._follower.start()

    def exit(self) -> None:
        """A job goes on while another module is open."""
        self._cases.exit()
        self._follower.stop()

    def cleanup(self) -> None:
        self.runner.cancel()
        self._cases.cleanup()
        self._follower.stop()
        self.removeObservers()

    def _on_scene_closing(self, *_arguments: object) -> None:
        self.runner.cancel()
        self._study_of_result = 0
        self.update()

    def _start(self) -> None:
        installation.install_missing(self.needs, ask=True)
        self.runner.run(_("Starting"), self._running())

    def _running(self) -> Task[None]:
        choice = yield from self._cases.chosen()
        choice, folder = choice.only(self.sequences(choice)), preferences.new_run_folder()
        outcome = yield from inputs.run_on(choice, self.command(folder), folder)
        yield from self.runner.until_open()
        self._study_of_result = choice.study_item()
        self.present(outcome, self._study_of_result)
        self._scans.setProperty("collapsed", True)
        self.runner.say("\n".join(outcome["warnings"]), is_problem=True)
