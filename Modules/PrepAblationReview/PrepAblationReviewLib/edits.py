"""Tracks and saves a rater's edits to the mask in the views, whether made in our editor or in another module."""

import time

import numpy as np
import slicer
from slicer.i18n import tr as _

from PrepAblationReviewLib.item_view import DIFFERENCE, ItemView
from PrepAblationReviewLib.rating_session import RatingSession
from SlicerPrepAblation.bridge import nodes, segments
from SlicerPrepAblation.bridge.editor import EDITS, IDLE_SECONDS
from SlicerPrepAblation.core.errors import InputError


class Edits(slicer.util.VTKObservationMixin):
    """Observes the mask that `view` now shows. `seconds` is the editing time of its earlier corrections."""

    def __init__(self, session: RatingSession, view: ItemView, seconds: float = 0.0) -> None:
        super().__init__()
        self._session, self._view, self._seconds = session, view, seconds
        self._last: float | None = None
        self.is_touched = False
        for event in EDITS:
            self.addObserver(view.mask.GetSegmentation(), getattr(slicer.vtkSegmentation, event), self._on_edit)

    def start_clock(self) -> None:
        """Count the editing time from now."""
        self._last = time.monotonic()

    def _on_edit(self, *_arguments: object) -> None:
        now = time.monotonic()
        self._seconds += min(now - (self._last or now), IDLE_SECONDS)
        self._last, self.is_touched = now, True

    def check(self) -> None:
        """Refuse to go on while something that was drawn would be left out."""
        view, scheme = self._view, self._session.packet.scheme
        for own, meaning in segments.segments_by_id(view.mask, scheme).items() if self._may_differ else ():
            if meaning is None and nodes.segment_array(view.mask, own, view.reference).any():
                raise InputError(
                    _("'{own}' can't be saved. Name it {segments}, or remove it.").format(
                        own=segments.name_of(view.mask, own),
                        segments=" or ".join(segment.key for segment in scheme.segments),
                    )
                )

    @property
    def _may_differ(self) -> bool:
        return self.is_touched and self._view.has_mask and self._view.mask_name != DIFFERENCE

    def save(self) -> bool:
        """Add a correction if any voxel differs from the file's, and say whether one does."""
        if not self._may_differ:
            return False
        view, packet = self._view, self._session.packet
        loaded = nodes.load_segmentation(view.file, "Review", view.reference)
        try:
            mask, before = (segments.mask_of(node, view.reference, packet.scheme) for node in (view.mask, loaded))
        finally:
            nodes.remove(loaded)
        if differs := not np.array_equal(mask.labels, before.labels):
            view.check_unmoved()
            with packet.new_correction(self._session.rater, view.mask_name, self._seconds) as file:
                nodes.save_mask(mask, file)
            view.file = packet.corrections(self._session.rater, view.mask_name)[-1].file
        return differs
