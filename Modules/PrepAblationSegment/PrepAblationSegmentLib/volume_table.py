"""The volume of each region, side by side in large figures, with the model's confidence."""

import numpy as np
from slicer.i18n import tr as _

from PrepAblationSegmentLib.scene_result import SceneResult
from SlicerPrepAblation.bridge import controls
from SlicerPrepAblation.bridge.controls import Widget
from SlicerPrepAblation.core.labels import NOT_ASSESSABLE
from SlicerPrepAblation.core.masks import Mask

_ROW_HEIGHT = 42
_FIGURES_IN_A_ROW = 5
# Beside more regions than this, or longer names, there is room only for their keys.
_MAX_NAMED_REGIONS, _MAX_NAME_LENGTH = 3, 18


class VolumeTable:
    """Rows of figures, which are added as a label scheme needs them."""

    def __init__(self) -> None:
        self._rows: list[Widget] = []
        self._figures: list[_Figure] = []
        self.widget = controls.column()

    def show(self, result: SceneResult, mask: Mask | None) -> None:
        """Show a mask's volumes. Without a mask, as when its scan was removed, the figures are blank."""
        regions, volumes = (mask or result).scheme.regions, _volumes(result, mask) if mask else {}
        names_fit = len(regions) <= _MAX_NAMED_REGIONS and all(len(one.name) <= _MAX_NAME_LENGTH for one in regions)
        contents = [
            (f"volume_{one.key}", one.name if names_fit else one.key, one.name, volumes.get(one.key, ""))
            for one in regions
        ]
        meaning = _("The Dice that the model expects of its own mask. The true one is usually lower")
        confidence = "" if result.confidence is None else f"{result.confidence:.2f}"
        contents.append(("confidence", _("Confidence"), meaning, confidence))
        while len(self._figures) < len(contents):
            self._add_row()
        for number, figure in enumerate(self._figures):
            figure.show(*contents[number] if number < len(contents) else ("", "", "", ""))
        for number, row in enumerate(self._rows):
            row.setVisible(number * _FIGURES_IN_A_ROW < len(contents))

    def _add_row(self) -> None:
        figures = [_Figure() for _position in range(_FIGURES_IN_A_ROW)]
        self._figures += figures
        self._rows.append(row := controls.row(*(figure.widget for figure in figures)))
        row.setFixedHeight(_ROW_HEIGHT)
        self.widget.layout().addWidget(row)


class _Figure:
    """A caption over a value. It is hidden while it has no name."""

    def __init__(self) -> None:
        self._caption, self._value = controls.text_label(""), controls.text_label("")
        self._value.setStyleSheet("font-weight: bold; font-size: 11pt")
        for label in (self._caption, self._value):
            label.setWordWrap(False)
            label.setMinimumWidth(0)
        self.widget = controls.column(self._caption, self._value)
        self.widget.layout().setSpacing(0)

    def show(self, name: str, caption: str, tool_tip: str, value: str) -> None:
        self._value.setObjectName(name)
        self._value.setText(value)
        self._caption.setText(caption)
        self.widget.setToolTip(controls.plain_tool_tip(tool_tip))
        self.widget.setVisible(bool(name))


def _volumes(result: SceneResult, mask: Mask) -> dict[str, str]:
    part, texts = mask.cropped(), {}
    for region, voxels in part.regions().items():
        at_least = "≥ " * (region in result.lower_bounds)
        texts[region] = f"{at_least}{np.count_nonzero(voxels) * mask.grid.voxel_ml:.2f} mL"
    return texts | dict.fromkeys(part.not_assessable(result.sequences), NOT_ASSESSABLE)
