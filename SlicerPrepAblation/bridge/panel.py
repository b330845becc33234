"""The base class of every module's panel."""

import slicer

from SlicerPrepAblation.bridge.controls import Widget
from SlicerPrepAblation.bridge.runner import JobRunner


class BasePanel(slicer.util.VTKObservationMixin):
    """A panel with a runner for its jobs. A subclass builds `widget`, and overrides the hooks that it needs."""

    widget: Widget

    def __init__(self, *, logs: bool = True) -> None:
        super().__init__()
        self.runner = JobRunner(self.update, logs=logs)
        self.addObserver(slicer.mrmlScene, slicer.mrmlScene.StartCloseEvent, self._on_start_close)

    def update(self) -> None:
        """Bring the controls up to date. The runner calls this whenever a task starts or ends."""

    def enter(self) -> None:
        """Called when the user opens the module."""

    def exit(self) -> None:
        """Called when the user opens another module. A job goes on meanwhile."""

    def on_scene_closing(self) -> None:
        """Called just before the scene is emptied."""

    def cleanup(self) -> None:
        """Stop any job and let go of the scene, as Slicer quits or reloads the module."""
        self.runner.cancel()
        self.removeObservers()

    def _on_start_close(self, *_arguments: object) -> None:
        with self.runner.reporting():
            self.on_scene_closing()
