"""Choosing a model, with its card in view, and a device to run it on."""

from collections.abc import Callable
from pathlib import Path

from slicer.i18n import tr as _

from SlicerPrepAblation.bridge import controls, preferences
from SlicerPrepAblation.bridge.cards import read_card
from SlicerPrepAblation.bridge.runner import JobRunner
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.grades import Grade
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.models.locations import DEFAULT_MODEL, TORCHSCRIPT_SUFFIXES, bundled_models


class ModelSelector:
    """The controls for a model. `widget` is for every user; `advanced` has the device, model files and the card."""

    def __init__(self, runner: JobRunner, on_change: Callable[[], None]) -> None:
        self._on_change = on_change
        self.sequences: tuple[Sequence, ...] = ()
        self.model_box = controls.combo_box("model", _("The model to segment with"))
        self.device_box = controls.combo_box(
            "device", _("Automatic uses a CUDA GPU if there is one and PyTorch is installed")
        )
        self.headline, self._details = controls.text_label("model_headline"), controls.text_label("model_details")
        controls.fill(self.device_box, [(_("Automatic"), "auto"), ("CPU", "cpu"), ("GPU", "cuda")])
        self._grade = controls.combo_box(
            "grade", _("This model uses the grade. If it isn't stated, the model does without")
        )
        controls.fill(
            self._grade,
            [(_("Grade not stated"), ""), (_("High grade"), Grade.HIGH.value), (_("Low grade"), Grade.LOW.value)],
        )
        add = runner.button(
            _("Add folder…"), "add_model", _("Add a model's folder, or a MONAI bundle's"), self._add_folder
        )
        add_file = runner.button(
            _("Add file…"),
            "add_torchscript",
            _("Add a TorchScript file with its card beside it. It can run code, so add only one that you trust"),
            self._add_file,
        )
        self.widget, layout = controls.form()
        layout.addRow(_("Model:"), controls.row(self.model_box, self._grade, stretch_first=True))
        self.advanced, layout = controls.form()
        layout.addRow(_("Device:"), self.device_box)
        layout.addRow(_("Own model:"), controls.row(add, add_file))
        layout.addRow(self._details)
        runner.on(self.model_box.currentIndexChanged, self._on_chosen)
        self._list(DEFAULT_MODEL)

    @property
    def model(self) -> str:
        return controls.chosen_key(self.model_box)

    @property
    def device(self) -> str:
        return controls.chosen_key(self.device_box)

    def take_grade(self) -> str:
        """The stated grade, which is then cleared so that it can't pass to the next patient."""
        grade = controls.chosen_key(self._grade) if read_card(self.model).uses_grade else ""
        self.forget_grade()
        return grade

    def forget_grade(self) -> None:
        """Set the grade back to not stated."""
        self._grade.setCurrentIndex(0)

    def refresh(self, chosen: str = "") -> None:
        """List the models anew, with those that other panels have added, and choose one."""
        self._list(chosen or self.model)

    def _list(self, chosen: str) -> None:
        own = [(f"{Path(path).name} ({Path(path).parent})", path) for path in preferences.own_models()]
        controls.fill(self.model_box, [(name, name) for name in bundled_models()] + own, chosen)
        self._show_card()

    def _show_card(self) -> None:
        try:
            card = read_card(self.model)
            headline, details, uses_grade = card.headline, card.details, card.uses_grade
            self.sequences = card.sequences
        except InputError:
            headline, details, uses_grade = _("This model is missing or damaged."), "", False
            self.sequences = ()
        self._grade.setVisible(uses_grade)
        self.headline.setText(headline)
        self._details.setText(details)

    def _on_chosen(self) -> None:
        self._show_card()
        self._on_change()

    def _add_folder(self) -> None:
        self._add(controls.ask_for_folder(self.widget, _("Choose a model folder"), Path.home()))

    def _add_file(self) -> None:
        self._add(
            controls.ask_for_file(self.widget, _("Choose a TorchScript file"), "TorchScript", TORCHSCRIPT_SUFFIXES)
        )

    def _add(self, path: Path | None) -> None:
        if path:
            read_card(str(path))
            preferences.add_model(path)
            self._list(str(path))
            self._on_change()
