"""A panel that runs one command on one study, and shows what comes back."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from pathlib import Path

import slicer

from SlicerPrepAblation.bridge import controls, installation
from SlicerPrepAblation.bridge.case_selector import CaseSelector
from SlicerPrepAblation.bridge.controls import Widget
from SlicerPrepAblation.bridge.inputs import Choice, only_outcome, staged
from SlicerPrepAblation.bridge.process import Job
from SlicerPrepAblation.bridge.runner import JobRunner
from SlicerPrepAblation.data.sequences import Sequence
from SlicerPrepAblation.errors import InputError


class CasePanel(slicer.util.VTKObservationMixin, ABC):
    """A subclass makes its own controls, and then calls `assemble`."""

    def __init__(self) -> None:
        super().__init__()
        self.runner = JobRunner(self.update)
        self._cases = CaseSelector(self.runner, self.update)

    def assemble(self, options: Widget, verb: str, tool_tip: str, result: Widget) -> None:
        self._hint, self._result = controls.text_label("hint"), controls.section("Result", result)
        self._button = self.runner.button(verb, "run", tool_tip, self._start)
        self._inputs = controls.column(controls.section("Scans", self._cases.widget), options, self._hint, self._button)
        self.widget = controls.column(self._inputs, self.runner.widget, self._result)
        self._result.setVisible(False)
        self.addObserver(slicer.mrmlScene, slicer.mrmlScene.StartCloseEvent, self._on_scene_closing)
        self.enter()

    @abstractmethod
    def sequences(self, choice: Choice) -> Collection[Sequence]:
        """Those to run on. Raises `InputError` with whatever is left to choose."""

    @abstractmethod
    def command(self, folder: Path) -> list[str]:
        """The command and its options. It may write files for them into the run's `folder`."""

    @abstractmethod
    def present(self, outcome: dict, parent_item: int) -> None: ...

    @property
    def needs(self) -> installation.Needs:
        return installation.Needs.SEGMENTING

    def update(self) -> None:
        try:
            self.sequences(self._cases.choice())
            obstacle = ""
        except InputError as error:
            obstacle = str(error)
        self._hint.setText(obstacle)
        self._hint.setVisible(bool(obstacle) and not self.runner.is_busy)
        self._button.setEnabled(not obstacle)
        self._inputs.setEnabled(not self.runner.is_busy)

    def enter(self) -> None:
        with self.runner.reporting():
            self._cases.refresh()

    def exit(self) -> None:
        """A job goes on while another module is open."""

    def cleanup(self) -> None:
        self.runner.cancel()
        self.removeObservers()

    def _on_scene_closing(self, *_: object) -> None:
        self.runner.cancel()
        self._result.setVisible(False)

    def _start(self) -> None:
        installation.install_missing(self.needs, ask=True)
        choice = self._cases.choice()
        folder, (case, _) = staged(choice, self.sequences(choice))
        verb, *options = self.command(folder)

        def on_end(job: Job) -> None:
            outcome = only_outcome(job, folder)
            self.present(outcome, choice.parent_item())
            self._result.setVisible(True)
            self.runner.say("\n".join(outcome["warnings"]), is_problem=True)

        self.runner.start("Starting", [verb, *(case or ["--demo"]), *options, f"--output={folder}", "--json"], on_end)
