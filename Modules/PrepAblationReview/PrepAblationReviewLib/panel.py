"""The module's panel. A folder with a key shows the organiser's side, and a raters' folder only the rater's."""

from pathlib import Path

from slicer.i18n import tr as _

from PrepAblationReviewLib.rating_section import RatingSection
from PrepAblationReviewLib.rating_session import RatingSession
from PrepAblationReviewLib.result_section import ResultSection
from PrepAblationReviewLib.set_up import SetUpSection
from SlicerPrepAblation.bridge import controls, preferences
from SlicerPrepAblation.bridge.panel import BasePanel
from SlicerPrepAblation.bridge.parameters import Parameters
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.research.reader_study.packet import KEY, PACKET, QUEUE_SHARE, Packet


class Panel(BasePanel):
    """The controls of PrepAblation Review."""

    def __init__(self, parameters: Parameters) -> None:
        # Jobs name the sources, and a rater may be the next to open Slicer's log.
        super().__init__(logs=False)
        runner = self.runner
        self._packet: Packet | None = None
        self._name, self._rater = controls.text_label("folder"), controls.combo_box("rater", _("Your own name"))
        runner.on(self._rater.activated, self._begin)
        tip = _("Open the raters' folder to rate or to resume, or the key's folder for the results")
        self._close = runner.button(_("Stop"), "stop", _("Close this review. All that was done is saved"), self._stop)
        self._opening = controls.row(
            self._name, runner.button(_("Open…"), "open", tip, self._choose), self._close, stretch_first=True
        )
        self._rating, self._results, self._set_up = (
            RatingSection(runner),
            ResultSection(runner, parameters),
            SetUpSection(runner, parameters, self._open),
        )
        self._creating = controls.section(_("New review"), self._set_up.widget)
        self._parts = controls.page(self._opening, self._rater, self._creating, self._results.widget)
        self._parts.layout().insertWidget(2, self._rating.widget, 1000)
        self.widget = controls.column()
        self.widget.layout().addWidget(self._parts, 1)
        self.widget.layout().addWidget(runner.widget)
        self._stop()

    def enter(self) -> None:
        self._rating.resume()

    def exit(self) -> None:
        self._rating.pause()

    def cleanup(self) -> None:
        super().cleanup()
        with self.runner.reporting():
            self.on_scene_closing()
        self._rating.release()

    def on_scene_closing(self) -> None:
        self._rater.setCurrentIndex(0)
        self._rating.end(must=True)

    def update(self) -> None:
        self._parts.setEnabled(not self.runner.is_busy)

    def _stop(self) -> None:
        self._rating.end()
        self._results.present(None)
        self._show("To rate, open the folder that you were given.", None, is_open=False)

    def _show(self, name: str, packet: Packet | None, *, is_open: bool) -> None:
        self._packet = packet
        self._name.setText(name)
        self._close.setEnabled(is_open)
        self._creating.setVisible(not is_open)
        controls.fill(
            self._rater, [(_("Choose your name"), ""), *((one, one) for one in (packet.orders if packet else ()))]
        )
        self._rater.setVisible(packet is not None)

    def _choose(self) -> None:
        if folder := controls.ask_for_folder(self.widget, _("Choose a review's folder"), preferences.results_folder()):
            self._open(folder)

    def _open(self, folder: Path) -> None:
        self.runner.show_status("")
        self._stop()
        has_key = (folder / KEY).is_file()
        share = folder / QUEUE_SHARE if has_key else folder
        if not (has_key or (folder / PACKET).is_file()):
            raise InputError(
                _("{folder} holds no review. Choose the folder with {packet} to rate, or with {key}.").format(
                    folder=folder, packet=PACKET, key=KEY
                )
            )
        packet = Packet.read(share) if (share / PACKET).is_file() else None
        self._set_up.forget()
        self._results.present(folder if has_key else None)
        self._show(folder.name, packet if packet and packet.items else None, is_open=True)
        if self._packet and len(self._packet.orders) == 1:
            self._rater.setCurrentIndex(1)
            self._begin()

    def _begin(self) -> None:
        assert self._packet
        rater = controls.chosen_key(self._rater)
        # If the last rater's edits can't be saved, the session stays theirs, and so must the name.
        self._rater.setCurrentIndex(max(self._rater.findData(self._rating.rater), 0))
        self._rating.end()
        self._rater.setCurrentIndex(self._rater.findData(rater))
        if rater:
            self._rating.begin(RatingSession(self._packet, rater))
