"""An audit's findings: a row for each volume, and the evidence for the one that is clicked."""

from pathlib import Path

from slicer.i18n import tr as _

from SlicerPrepAblation.bridge import controls
from SlicerPrepAblation.bridge.runner import JobRunner
from SlicerPrepAblation.core.choices import ANSWERS

_COLUMNS = {
    "lossy_compression": _("Lossy"),
    "skull_stripped": _("Stripped"),
    "resampled": _("Resampled"),
    "normalised": _("Normalised"),
}


class FindingsTable:
    """A table of the audited volumes, over the evidence for the one that is clicked."""

    def __init__(self, runner: JobRunner) -> None:
        self._table = controls.table("findings", _("Click a volume to see its evidence"))
        self._words = controls.text_label("evidence")
        runner.on(self._table.cellClicked, lambda: self._choose(self._table.currentRow()))
        self._picture = runner.button(
            _("Picture of the evidence"), "picture", _("The spectrum, the block grid and more"), self._open
        )
        self.widget = controls.column(self._table, self._words, self._picture)
        self._folder, self._chosen = Path(), 0
        self._rows: list[dict] = []

    def present(self, rows: list[dict], folder: Path) -> None:
        """Show the rows of an audit whose output is in `folder`."""
        self._rows, self._folder = rows, folder
        controls.fill_table(
            self._table, [_("Case"), _("Volume"), _("Padding"), *_COLUMNS.values()], list(map(_cells, rows))
        )
        self._choose(0)

    def _choose(self, number: int) -> None:
        self._chosen, row = number, self._rows[number]
        self._words.setText(row["problem"] or "\n".join([f"{row['description']}:", *row["evidence"].values()]))
        self._picture.setEnabled(bool(row["picture"]))

    def _open(self) -> None:
        controls.open_file(self._folder / self._rows[self._chosen]["picture"])


def _cells(row: dict) -> list[str]:
    padding = "failed" if row["problem"] else " x ".join(f"{one:g}" if one else "?" for one in row["zero_padding"])
    return [
        row["case"],
        row["description"],
        padding,
        *("" if row["problem"] else ANSWERS[row[name]] for name in _COLUMNS),
    ]
