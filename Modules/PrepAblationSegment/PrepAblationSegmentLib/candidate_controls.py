"""Offering the parts that the model was too unsure of to keep, to be accepted one by one."""

import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from slicer.i18n import tr as _

from PrepAblationSegmentLib.lesion_controls import DOUBLE_CLICK_SECONDS
from PrepAblationSegmentLib.lesions import Lesions
from PrepAblationSegmentLib.scene_result import SceneResult
from SlicerPrepAblation.bridge import controls, nodes, views
from SlicerPrepAblation.bridge.runner import JobRunner
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.storage import file_names


class CandidateControls:
    """The candidates' caption and buttons. `add` puts labels into the mask, and has to call `show` afterwards."""

    def __init__(self, runner: JobRunner, add: Callable[[np.ndarray], None]) -> None:
        self._add, self._accepted_at = add, 0.0
        self._result: SceneResult | None = None
        self._labels: np.ndarray | None = None
        self._parts: Lesions | None = None
        self._label = controls.text_label("candidate")
        self._label.setWordWrap(False)
        self._label.setToolTip(_("Parts that the model found, but was too unsure of to put into the mask"))
        steps = [
            runner.button("<", "previous_candidate", _("Go to the previous candidate"), lambda: self._step(-1)),
            runner.button(">", "next_candidate", _("Go to the next candidate"), lambda: self._step(1)),
        ]
        for button in steps:
            button.setFixedWidth(30)
        self._accept = runner.button(
            _("Accept"), "accept_candidate", _("Add this candidate to the mask, and go to the next"), self._on_accept
        )
        self.widget = controls.row(self._label, *steps, self._accept, stretch_first=True)

    def open(self, result: SceneResult) -> None:
        """Read a result's candidates, if it has any."""
        has_any = (result.folder / file_names.CANDIDATES).is_file()
        self._result, self._labels = result, result.labels_in(file_names.CANDIDATES) if has_any else None
        self._parts = None
        self.widget.setVisible(has_any)

    def forget(self) -> None:
        """Let go of the result."""
        self._result = self._labels = self._parts = None

    def show(self, mask: Mask | None) -> None:
        """Offer the candidates that the mask does not touch."""
        anchor, self._parts = self._parts.anchor if self._parts is not None else None, None
        if mask and self._labels is not None and self._labels.shape == mask.labels.shape:
            self._parts = Lesions(replace(mask, labels=self._labels), anchor, apart_from=mask.labels)
        self._describe()

    def _step(self, by: int) -> None:
        if self._parts is not None:
            self._parts.step(by)
            self._go_to_current()

    def _on_accept(self) -> None:
        if time.monotonic() > self._accepted_at + DOUBLE_CLICK_SECONDS and self._parts and self._parts.anchor:
            position = self._parts.position or 0
            self._add(self._labels * self._parts.voxels)
            self._parts.go_to(position)
            self._go_to_current()
            self._accepted_at = time.monotonic()

    def _go_to_current(self) -> None:
        place = None
        if self._result and self._parts and self._parts.anchor:
            views.go_to(place := nodes.world_position(self._result.reference, self._parts.anchor))
        views.mark(place)
        self._describe()

    def _describe(self) -> None:
        parts = self._parts
        self._accept.setEnabled(parts is not None and parts.position is not None)
        if parts is not None and parts.position is not None:
            text = _("Candidate {number} of {count}: {volume:.2f} mL")
            self._label.setText(text.format(number=parts.position + 1, count=len(parts), volume=parts.volume_ml))
        else:
            self._label.setText(_("Unsure candidates: {count}").format(count=len(parts or ())))
