"""The volumes, side by side in large figures, with the model's confidence."""

import numpy as np
from slicer.i18n import tr as _

from PrepAblationSegmentLib.scene_result import SceneResult
from SlicerPrepAblation.bridge import controls
from SlicerPrepAblation.bridge.controls import Widget
from SlicerPrepAblation.core.label_schemes import GLIOMA, LESIONS
from SlicerPrepAblation.core.labels import NOT_ASSESSABLE
from SlicerPrepAblation.core.masks import Mask

_HEIGHT = 42


class VolumeTable:
    def __init__(self) -> None:
        self._figures = {
            region: _figure(name, f"volume_{region}")
            for region, name in (GLIOMA.region_names | LESIONS.region_names).items()
        }
        confidence, self._confidence = _figure(_("Confidence"), "confidence")
        confidence.setToolTip(_("The Dice that the model expects of its own mask. The true one is usually lower"))
        self.widget = controls.row(*(column for column, _value in self._figures.values()), confidence)
        self.widget.setFixedHeight(_HEIGHT)

    def show(self, result: SceneResult, mask: Mask | None) -> None:
        """Without a mask, as when its scan was removed, there are no figures."""
        self._confidence.setText("" if result.confidence is None else f"{result.confidence:.2f}")
        for region, (column, value) in self._figures.items():
            column.setVisible(region in result.scheme.region_keys)
            value.setText("")
        if mask:
            part = mask.cropped()
            unseen = part.not_assessable(result.sequences)
            for region, voxels in part.regions().items():
                at_least = "≥ " * (region in result.lower_bounds)
                volume = f"{at_least}{np.count_nonzero(voxels) * mask.grid.voxel_ml:.2f} mL"
                self._figures[region][1].setText(NOT_ASSESSABLE if region in unseen else volume)


def _figure(title: str, name: str) -> tuple[Widget, Widget]:
    """A column with a caption over a value, and that value's label."""
    caption, value = controls.text_label(""), controls.text_label(name)
    caption.setText(title)
    value.setStyleSheet("font-weight: bold; font-size: 11pt")
    for label in (caption, value):
        label.setWordWrap(False)
        label.setMinimumWidth(0)
    column = controls.column(caption, value)
    column.layout().setSpacing(0)
    return column, value
