"""A file that the user may choose."""

from collections.abc import Callable, Iterable
from pathlib import Path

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

        def choose() -> None:
            self.path = controls.ask_for_file(self.widget, tool_tip, "Files", suffixes)
            self.widget.setText(self.path.name.replace("&", "&&") if self.path else otherwise)
            on_change()

        self.widget = runner.button(otherwise, name, tool_tip, choose)
