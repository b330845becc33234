"""Choosing a model, with its card in view, and a device to run it on."""

from collections.abc import Callable
from pathlib import Path

from SlicerPrepAblation.bridge import controls, preferences
from SlicerPrepAblation.bridge.cards import read_card
from SlicerPrepAblation.bridge.runner import JobRunner
from SlicerPrepAblation.errors import InputError
from SlicerPrepAblation.models.locations import DEFAULT_MODEL, bundled_models


class ModelSelector:
    def __init__(self, runner: JobRunner, on_change: Callable[[], None]) -> None:
        self._on_change = on_change
        self._box = controls.combo_box("model", "The model to segment with")
        self._device = controls.combo_box("device", "Automatic uses a CUDA GPU if there is one")
        self._headline, self._details = controls.text_label("model_headline"), controls.text_label("model_details")
        controls.fill(self._device, [("Automatic", "auto"), ("CPU", "cpu"), ("GPU", "cuda")])
        add = runner.button("Add…", "add_model", "Add the folder of a model that you trained or were given", self._add)
        self.widget, layout = controls.form()
        layout.addRow("Model:", controls.row(self._box, add, stretch_first=True))
        layout.addRow(self._headline)
        layout.addRow(controls.section("Model card", self._details, collapsed=True))
        layout.addRow("Device:", self._device)
        runner.on(self._box.currentIndexChanged, self._on_chosen)
        self._list(DEFAULT_MODEL)

    @property
    def model(self) -> str:
        return controls.chosen_key(self._box)

    @property
    def device(self) -> str:
        return controls.chosen_key(self._device)

    def _list(self, chosen: str) -> None:
        own = [(f"{Path(folder).name} ({Path(folder).parent})", folder) for folder in preferences.model_folders()]
        controls.fill(self._box, [(name, name) for name in bundled_models()] + own, chosen)
        self._show_card()

    def _show_card(self) -> None:
        try:
            card = read_card(self.model)
            headline, details = card.headline, card.details
        except InputError:
            headline = details = "This model is missing or damaged."
        self._headline.setText(headline)
        self._details.setText(details)

    def _on_chosen(self) -> None:
        self._show_card()
        self._on_change()

    def _add(self) -> None:
        if folder := controls.ask_for_folder(self.widget, "Choose a model folder", Path.home()):
            read_card(str(folder))
            preferences.add_model_folder(folder)
            self._list(str(folder))
            self._on_change()
