"""The rater's controls. They read only the raters' folder, so they can't reveal who made a mask."""

from functools import partial

from slicer.i18n import tr as _

from PrepAblationReviewLib.edits import Edits
from PrepAblationReviewLib.item_view import DIFFERENCE, ItemView
from PrepAblationReviewLib.rating_session import RatingSession
from SlicerPrepAblation.bridge import controls
from SlicerPrepAblation.bridge.editor import Editor
from SlicerPrepAblation.bridge.runner import JobRunner
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.research.reader_study.packet import CHOICES, WRONG_REFERENCE

# A key that was pressed while an item loaded arrives just after it, and must not rate what nobody has seen.
SETTLE_MS = 150
_MOST_CHOICES = max(map(len, CHOICES.values()))


class RatingSection:
    """Shows one item at a time, and takes the rater's answer, comment and correction."""

    def __init__(self, runner: JobRunner) -> None:
        self._runner = runner
        self._session: RatingSession | None = None
        self._view: ItemView | None = None
        self._edits: Edits | None = None
        self._is_settled = self._was_editing = False
        self._settling = controls.timer(SETTLE_MS, self._on_settled, once=True)
        self._editor = Editor("PrepAblationReview")
        self._build()
        self._update()

    def _build(self) -> None:
        button, on = self._runner.button, self._runner.on
        self._place, self._caption = controls.text_label("place"), controls.text_label("caption")
        self._place.setStyleSheet("font-weight: bold")
        self._sequence = controls.combo_box("shown_sequence", _("The sequence in the views"))
        self._masks = controls.combo_box("shown_mask", _("The mask in the views, which is also the one to correct"))
        self._overlay = controls.check_box(_("Mask"), "show_mask", _("Show the mask over the scan"), checked=True)
        self._comment = controls.text_box(
            "comment", _("Saved with the answer. Enter gives the keys back"), _("Comment (optional)")
        )
        on(self._sequence.activated, self._show)
        on(self._overlay.clicked, self._show)
        on(self._masks.activated, self._switch_mask)
        on(self._comment.returnPressed, self._save_comment)
        self._choices, self._keys = [], []
        for choice in range(1, _MOST_CHOICES + 1):
            give = partial(self._answer, choice)
            self._choices.append(
                button("", f"choice_{choice}", _("Record this and go on. Key: {choice}").format(choice=choice), give)
            )
            # The editor has the same keys, and gets them while these buttons are disabled.
            self._keys.append(controls.shortcut(self._choices[-1], str(choice)))
            on(self._keys[-1].activated, give)
        self._back = button(
            _("Back"), "back", _("Go to the one before, to look again or change it"), lambda: self._step(-1)
        )
        self._next = button(_("Next"), "next", _("Go to the one after, without answering"), lambda: self._step(1))
        self._correct = button("", "correct", _("Edit the mask in the Segment Editor, once it is rated"), self._edit)
        self._save = button(
            _("Save correction"), "save", _("Keep the edits beside the mask, and go on"), self._go_to_next_open
        )
        controls_above = controls.page(
            self._place,
            self._caption,
            controls.row(self._sequence, self._masks, self._overlay),
            self._comment,
            controls.row(*self._choices),
            controls.row(self._back, self._next, self._correct, self._save),
            self._editor.history,
        )
        self.widget = controls.column(controls_above)
        self.widget.layout().addWidget(self._editor.widget, 1)

    @property
    def session(self) -> RatingSession:
        assert self._session
        return self._session

    @property
    def rater(self) -> str:
        return self._session.rater if self._session else ""

    @property
    def view(self) -> ItemView:
        assert self._view
        return self._view

    def begin(self, session: RatingSession) -> None:
        """End any earlier session, and show this one's first item without an answer."""
        self.end()
        self._session = session
        controls.fill(self._sequence, [])
        for number, (widget, text) in enumerate(zip(self._choices, CHOICES[session.packet.kind], strict=False), 1):
            widget.setText(f"{number} {text.capitalize()}")
        self._go_to(session.position)

    def end(self, *, must: bool = False) -> None:
        """Save what is unsaved, and take the item out of the scene. Unless it `must` end, a failure prevents that."""
        try:
            self._leave(checked=not must)
            must = True
        finally:
            if must:
                self._clear()
                self._session = None
                self._update()

    def pause(self) -> None:
        """Save what is unsaved and stop the clock, as the user opens another module."""
        self._was_editing = self._editor.is_open
        self._editor.close()
        self._leave(checked=False)

    def resume(self) -> None:
        """Go on where `pause` left off."""
        if self._session and self._was_editing and self.view.has_mask:
            self._open_editor()
        elif self._session:
            self._go_to(self.session.position)

    def release(self) -> None:
        """Let go of the scene, for good."""
        self._editor.release()

    def _save_edits(self) -> None:
        self.session.set_comment(self._comment.property("text").strip())
        if self._edits and self._edits.save():
            self._runner.show_status(_("The correction is saved. The rating stays that of the mask as it came."))

    def _leave(self, *, checked: bool = True) -> None:
        if self._session and self._edits:
            if checked:
                self._edits.check()
            self.session.stop_clock()
            self._save_edits()

    def _clear(self) -> None:
        self._editor.close()
        self._forget_edits()
        if self._view:
            self._view.clear()
        self._view = None

    def _forget_edits(self) -> None:
        if self._edits:
            self._edits.removeObservers()
        self._edits = None

    def _go_to(self, position: int) -> None:
        self._runner.show_status("")
        self._leave()
        self._clear()
        session = self.session
        session.position, self._is_settled = position, False
        item = session.item
        self._comment.setText(session.comment)
        self._comment.clearFocus()
        usual = Sequence.FLAIR.value if session.packet.scheme.lists_lesions else ""
        sequences = [(sequence.upper(), sequence) for sequence in item.sequences]
        controls.fill(self._sequence, sequences, controls.chosen_key(self._sequence) or usual)
        masks = [("Both masks", DIFFERENCE)] * bool(item.difference) + list(item.masks.items())
        controls.fill(self._masks, masks + [(_("Reference"), item.reference)] * bool(item.reference))
        self._overlay.setChecked(True)
        self._view = ItemView(session.packet, item)
        try:
            self._load(controls.chosen_key(self._masks))
            self._show(centre=True)
            session.start_clock()
            self._settling.start()
        finally:
            self._update()

    def _load(self, mask: str, *, to_edit: bool = False) -> None:
        """Load a mask as it came, for rating, or with `to_edit` as the rater last corrected it."""
        earlier = self.session.packet.corrections(self.session.rater, mask)[-1:] if to_edit else []
        self._forget_edits()
        self.view.load_mask(mask, earlier[0].file if earlier else None)
        self._edits = Edits(self.session, self.view, earlier[0].seconds if earlier else 0)

    def _show(self, *, centre: bool = False) -> None:
        sequence = controls.chosen_key(self._sequence)
        self.view.show(sequence, with_mask=self._overlay.isChecked(), centre=centre)
        if self._editor.is_open:
            self._editor.set_target(self.view.mask, self.view.scan(sequence))

    def _switch_mask(self) -> None:
        self._save_edits()
        self._load(controls.chosen_key(self._masks))
        self._show()

    def _on_settled(self) -> None:
        self._is_settled = self._edits is not None
        self._update()

    def _save_comment(self) -> None:
        self.session.set_comment(self._comment.property("text").strip())
        self._comment.clearFocus()

    def _answer(self, choice: int) -> None:
        assert self._edits
        if self._edits.is_touched or not self.view.is_in_view():
            self._go_to(self.session.position)
            raise InputError(_("Not recorded: the views had changed. They now show the mask as it came; answer again."))
        self.session.record_answer(choice, self._comment.property("text").strip())
        if self.session.next_open(0) is None:
            self._update()
        else:
            self._go_to_next_open()

    def _go_to_next_open(self) -> None:
        following = self.session.next_open(self.session.position)
        self._go_to(self.session.position if following is None else following)

    def _step(self, by: int) -> None:
        self._go_to(self.session.position + by)

    def _to_correct(self) -> int | None:
        """The position that Correct opens: this item's if it is answered, else that of the last one answered."""
        return self.session.position if self.session.answer else self.session.last_answered

    def _edit(self) -> None:
        position = self._to_correct()
        assert position is not None
        if position != self.session.position:
            self._go_to(position)
        self._leave()
        if controls.chosen_key(self._masks) == DIFFERENCE:
            self._masks.setCurrentIndex(1)
        self._load(controls.chosen_key(self._masks), to_edit=True)
        self._open_editor()

    def _open_editor(self) -> None:
        self._overlay.setChecked(True)
        self._editor.open(self.view.mask, self.view.reference)
        self._show()
        assert self._edits
        self._edits.start_clock()
        self._update()

    def _update(self) -> None:
        self.widget.setVisible(self._session is not None)
        if (session := self._session) is None:
            return
        item, choices, is_editing = session.item, CHOICES[session.packet.kind], self._editor.is_open
        noun, count = _("Case") if item.difference else _("Mask"), len(session.order)
        given = f": {choices[session.answer.choice - 1]}" if session.answer else ""
        done = (
            _("All are done and saved.")
            if len(session.answers) == count
            else _("{answers} done.").format(answers=len(session.answers))
        )
        self._place.setText(
            _("{noun} {position} of {count}{given}. {done}").format(
                noun=noun, position=session.position + 1, count=count, given=given, done=done
            )
        )
        if item.difference:
            legend = _("Blue: only {0}. Orange: only {1}. Green: both. What is the cause?").format(*item.masks)
            self._caption.setText(f"{item.caption} {legend}")
        for widget in (self._caption, self._masks):
            widget.setVisible(bool(item.difference))
        self._masks.setEnabled(not is_editing)
        for number, widget in enumerate(self._choices, 1):
            is_possible = not (item.difference and number == WRONG_REFERENCE and not item.reference)
            widget.setVisible(number <= len(choices))
            widget.setEnabled(self._is_settled and is_possible and not is_editing)
        self._back.setEnabled(session.position > 0)
        self._next.setEnabled(session.position < count - 1)
        position = self._to_correct()
        is_earlier = position is not None and position != session.position
        self._correct.setText(
            _("Correct {lower} {position}").format(lower=noun.lower(), position=(position or 0) + 1)
            if is_earlier
            else _("Correct")
        )
        self._correct.setEnabled(position is not None)
        self._correct.setVisible(not is_editing)
        self._save.setVisible(is_editing)
        self._editor.history.setVisible(is_editing)
