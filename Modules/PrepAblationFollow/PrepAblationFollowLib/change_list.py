"""Stepping through a visit's changes, and accepting or rejecting each."""

import time
from collections.abc import Callable

from slicer.i18n import tr as _

from PrepAblationFollowLib.comparison import Comparison
from SlicerPrepAblation.bridge import controls, views
from SlicerPrepAblation.bridge.runner import JobRunner

_TABLE_HEIGHT, _CAPTION_HEIGHT = 150, 34
# A click that comes this soon after a decision must not decide on the next change.
_DOUBLE_CLICK_SECONDS = 0.3


class ChangeList:
    """The table of changes and its buttons. `on_decided` is called after each decision, and has to save it."""

    def __init__(self, runner: JobRunner, on_decided: Callable[[], None]) -> None:
        self._on_decided, self._decided_at = on_decided, 0.0
        self._comparison: Comparison | None = None
        self._position = 0
        self._table = controls.short_table("changes", _("Click a change to go to it"), _TABLE_HEIGHT)
        runner.on(self._table.cellClicked, lambda: self._go_to(self._table.currentRow()))
        self._caption = controls.text_label("change")
        self._outlines = controls.check_box(
            _("Outlines"), "outlines", _("Red is new, orange grown, and blue shrunk or gone. Key: M"), checked=True
        )
        runner.on(self._outlines.clicked, self.update)
        runner.on(controls.shortcut(self._outlines, "M").activated, self._toggle_outlines)
        buttons = []
        for text, name, tool_tip, key, action in (
            ("<", "previous_change", _("Go to the previous change. Key: P"), "P", lambda: self._step(-1)),
            (">", "next_change", _("Go to the next change. Key: N"), "N", lambda: self._step(1)),
            (_("Accept"), "accept", _("This change is real. Key: Y"), "Y", lambda: self._decide(True)),
            (_("Reject"), "reject", _("Leave this change out of the counts. Key: X"), "X", lambda: self._decide(False)),
        ):
            buttons.append(runner.button(text, name, tool_tip, action))
            runner.on(controls.shortcut(buttons[-1], key).activated, action)
        self._buttons = controls.row(self._outlines, *buttons, stretch_first=True)
        self.widget = controls.column(self._table, controls.scrolling(self._caption, _CAPTION_HEIGHT), self._buttons)

    def open(self, comparison: Comparison | None) -> None:
        """List a comparison's changes, and go to the first that is undecided."""
        self._comparison = comparison
        views.mark(None)
        if comparison and comparison.changes:
            undecided = (n for n, one in enumerate(comparison.changes) if not self._decision(one))
            self._go_to(next(undecided, 0), close_up=True)
        self.update()

    def update(self) -> None:
        """Show the decisions as they now are, in the table and in the views."""
        changes = self._comparison.changes if self._comparison else []
        rows = [[self._title(one), f"{one['volume_ml']:.2f}", self._decision(one), one["place"]] for one in changes]
        controls.fill_table(self._table, [_("Change"), _("mL"), _("Decision"), _("Place")], rows)
        self._buttons.setEnabled(bool(changes))
        self._caption.setText(self._describe(changes) if changes else _("No lesion was found to have changed."))
        if self._comparison and changes:
            self._table.selectRow(self._position)
            self._comparison.draw_outlines(changes[self._position]["region"], are_shown=self._outlines.isChecked())

    def _describe(self, changes: list[dict]) -> str:
        change, text = (
            changes[self._position],
            _("{title}. In the masks: {before_ml:.2f}, then {after_ml:.2f} mL. {note}"),
        )
        return f"{self._position + 1}/{len(changes)}: {text.format(title=self._title(change), **change)}".strip()

    def _title(self, change: dict) -> str:
        return self._comparison.followed.title_of(change) if self._comparison else ""

    def _decision(self, change: dict) -> str:
        return (self._comparison and self._comparison.followed.decision(self._comparison.case, change)) or ""

    def _step(self, by: int) -> None:
        self._go_to(self._position + by)

    def _go_to(self, position: int, *, close_up: bool = False) -> None:
        if self._comparison:
            self._position = position % len(self._comparison.changes)
            self._comparison.go_to(self._comparison.changes[self._position], close_up=close_up)
            self.update()

    def _decide(self, accepted: bool) -> None:
        if not (shown := self._comparison) or time.monotonic() < self._decided_at + _DOUBLE_CLICK_SECONDS:
            return
        shown.followed.decide(shown.case, shown.changes[self._position]["number"], accepted)
        self._go_to(min(self._position + 1, len(shown.changes) - 1))
        self._on_decided()
        self._decided_at = time.monotonic()

    def _toggle_outlines(self) -> None:
        self._outlines.setChecked(not self._outlines.isChecked())
        self.update()
