"""What a rater does to the mask in the views, in our editor or in any other module."""

import time

import numpy as np
import slicer
from slicer.i18n import tr as _

from PrepAblationReviewLib.sitting import Sitting
from PrepAblationReviewLib.stage import DIFFERENCE, Stage
from SlicerPrepAblation.bridge import nodes, segments
from SlicerPrepAblation.bridge.editor import EDITS, IDLE_SECONDS
from SlicerPrepAblation.core.errors import InputError


class Edits(slicer.util.VTKObservationMixin):
    """Follows the stage's present mask. `seconds` is the editing time that it has had before."""

    def __init__(self, sitting: Sitting, stage: Stage, seconds: float = 0.0) -> None:
        super().__init__()
        self._sitting, self._stage, self._seconds = sitting, stage, seconds
        self._last: float | None = None
        self.is_touched = False
        for event in EDITS:
            self.addObserver(stage.mask.GetSegmentation(), getattr(slicer.vtkSegmentation, event), self._on_edit)

    def start_clock(self) -> None:
        self._last = time.monotonic()

    def _on_edit(self, *_arguments: object) -> None:
        now = time.monotonic()
        self._seconds += min(now - (self._last or now), IDLE_SECONDS)
        self._last, self.is_touched = now, True

    def check(self) -> None:
        """Refuse to go on while something that was drawn would be left out."""
        stage, scheme = self._stage, self._sitting.packet.scheme
        for own, meaning in segments.meanings(stage.mask, scheme).items() if self._may_differ else ():
            if meaning is None and nodes.segment_array(stage.mask, own, stage.home).any():
                raise InputError(
                    _("'{own}' can't be saved. Name it {segments}, or remove it.").format(
                        own=segments.name_of(stage.mask, own),
                        segments=" or ".join(segment.key for segment in scheme.segments),
                    )
                )

    @property
    def _may_differ(self) -> bool:
        return self.is_touched and self._stage.has_mask and self._stage.mask_name != DIFFERENCE

    def save(self) -> bool:
        """Add a correction if any voxel differs from the file's, and say whether one does."""
        if not self._may_differ:
            return False
        stage, packet = self._stage, self._sitting.packet
        loaded = nodes.load_segmentation(stage.file, "Review", stage.home)
        try:
            mask, before = (segments.mask_of(node, stage.home, packet.scheme) for node in (stage.mask, loaded))
        finally:
            nodes.remove(loaded)
        if differs := not np.array_equal(mask.labels, before.labels):
            stage.check_unmoved()
            with packet.new_correction(self._sitting.rater, stage.mask_name, self._seconds) as file:
                nodes.save_mask(mask, file)
            stage.file = packet.corrections(self._sitting.rater, stage.mask_name)[-1].file
        return differs
