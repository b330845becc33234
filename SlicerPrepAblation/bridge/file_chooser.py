"""A button by which the user chooses a file."""

from collections.abc import Callable, Iterable
from pathlib import Path

from slicer.i18n import tr as _

from SlicerPrepAblation.bridge import controls
from SlicerPrepAblation.bridge.runner import JobRunner

COHORT_SUFFIXES = (".csv", ".tsv", ".xlsx")


class FileChooser:
    """A button that shows the chosen file's name, or `otherwise`. Cancelling its dialog clears the choice."""

    def __init__(
        self,
        runner: JobRunner,
        name: str,
        tool_tip: str,
        otherwise: str,
        suffixes: Iterable[str],
        on_change: Callable[[], None],
    ) -> None:
        self.path: Path | None = None
        self._otherwise = otherwise

        def ask() -> None:
            self.choose(controls.ask_for_file(self.widget, tool_tip, _("Files"), suffixes))
            on_change()

        self.widget = runner.button(otherwise, name, tool_tip, ask)

    def choose(self, path: Path | None) -> None:
        """Set or clear the chosen file, without calling `on_change`."""
        self.path = path
        self.widget.setText(path.name.replace("&", "&&") if path else self._otherwise)


def fitting_cohort_chooser(runner: JobRunner, on_change: Callable[[], None]) -> FileChooser:
    """The button for the cohort table that a step is fitted on."""
    tool_tip = _("The cohort table whose patients to fit on")
    return FileChooser(runner, "fit_on", tool_tip, _("Cohort…"), COHORT_SUFFIXES, on_change)
