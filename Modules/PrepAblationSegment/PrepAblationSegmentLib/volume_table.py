"""The table of volumes."""

from collections.abc import Collection

import numpy as np
import qt

from SlicerPrepAblation.bridge import controls
from SlicerPrepAblation.data.labels import NOT_ASSESSABLE, REGION_NAMES
from SlicerPrepAblation.data.masks import Mask
from SlicerPrepAblation.data.sequences import Sequence


class VolumeTable:
    """A line for each region. Labels in a form take just the height they need, which a table widget doesn't."""

    def __init__(self) -> None:
        self.widget, layout = controls.form()
        self._lines = {}
        for region, name in REGION_NAMES.items():
            title, value = qt.QLabel(f"{name}:"), controls.text_label(f"volume_{region}")
            value.setStyleSheet("font-weight: bold")
            layout.addRow(title, value)
            self._lines[region] = (title, value)

    def show(self, mask: Mask | None, sequences: Collection[Sequence] = ()) -> None:
        regions = mask.regions() if mask else {}
        for region, (title, value) in self._lines.items():
            for label in (title, value):
                label.setVisible(region in regions)
            if mask and region in regions:
                volume = f"{np.count_nonzero(regions[region]) * mask.grid.voxel_ml:.2f} mL"
                value.setText(NOT_ASSESSABLE if region in mask.not_assessable(sequences) else volume)
