"""Shows one item of a review. Its nodes are named alike for every item, and leave the scene with it."""

from pathlib import Path

import slicer
from slicer.i18n import tr as _

from SlicerPrepAblation.bridge import hierarchy, nodes, schemes, views
from SlicerPrepAblation.bridge.scene import Node, is_present
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.research.reader_study.packet import BOTH, ONLY_FIRST, ONLY_SECOND, Item, Packet

DIFFERENCE = "difference"
_COLOURS = {BOTH: (0.0, 0.62, 0.45), ONLY_FIRST: (0.34, 0.71, 0.91), ONLY_SECOND: (0.9, 0.62, 0.0)}


class ItemView:
    """An item's scans and one of its masks in the views."""

    def __init__(self, packet: Packet, item: Item) -> None:
        self._packet, self._item = packet, item
        self._scans: dict[str, Node] = {}
        self._grids: dict[str, Grid] = {}
        self.mask: Node = None
        self.mask_name = ""
        self.file = Path()
        self._study = hierarchy.new_study_item("Review")

    def scan(self, sequence: str) -> Node:
        """The volume of a sequence. It is loaded when first asked for, so that an item doesn't wait for them all."""
        if not is_present(self._scans.get(sequence)):
            file = _checked(self._packet.scan_file(self._item.scans, sequence))
            self._scans[sequence] = nodes.load_volume(file, "Review")
            self._scans[sequence].SetName(f"Review {sequence.upper()}")
            hierarchy.file_under(self._study, [self._scans[sequence]])
            self._grids[sequence] = nodes.grid_of(self._scans[sequence])
        return self._scans[sequence]

    @property
    def reference(self) -> Node:
        """The scan that the masks lie on."""
        return self.scan(self._item.sequences[0])

    def check_unmoved(self) -> None:
        """Raise `InputError` if the scan that the masks lie on has been moved or resampled."""
        if not nodes.grid_of(self.reference).matches(self._grids[self._item.sequences[0]]):
            raise InputError(
                _(
                    "The scan has been moved or resampled, so the mask can't be placed in the patient. Undo that, or "
                    "remove the mask from the scene to go on without these edits."
                )
            )

    @property
    def has_mask(self) -> bool:
        return is_present(self.mask)

    def is_in_view(self) -> bool:
        """Whether the item's mask is in the scene, and the views show no other scans than its own."""
        scans = list(filter(is_present, self._scans.values()))
        return self.has_mask and bool(scans) and views.shows_only(scans)

    def load_mask(self, name: str, correction: Path | None = None) -> None:
        """Load a mask, or a correction of it, in place of the one before. `name` is its ID, or `DIFFERENCE`."""
        _remove(self.mask)
        own = self._packet.difference_file(self._item) if name == DIFFERENCE else self._packet.mask_file(name)
        self.mask_name, self.file = name, _checked(correction or own)
        self.mask = nodes.load_segmentation(self.file, "Review", self.reference)
        self.mask.SetName("Review mask")
        schemes.attach(self.mask, self._packet.scheme)
        hierarchy.file_under(self._study, [self.mask])
        self.mask.GetDisplayNode().SetOpacity2DFill(0.4 if name == DIFFERENCE else 0.2)
        if name == DIFFERENCE:
            first, second = self._item.masks
            names = {BOTH: "Both", ONLY_FIRST: f"Only {first}", ONLY_SECOND: f"Only {second}"}
            for segment in map(self.mask.GetSegmentation().GetSegment, nodes.segment_ids(self.mask)):
                segment.SetName(names[segment.GetLabelValue()])
                segment.SetColor(*_COLOURS[segment.GetLabelValue()])

    def show(self, sequence: str, *, with_mask: bool, centre: bool = False) -> None:
        """Put a sequence in the views, and with `centre` move them to the lesion."""
        slicer.util.setSliceViewerLayers(foreground=None, label=None)
        views.show(self.scan(sequence), [self.mask] if with_mask and self.has_mask else [], reset=centre)
        if centre:
            views.centre_on(self._item.centre_ras)

    def clear(self) -> None:
        """Remove the item's nodes from the scene."""
        for node in (self.mask, *self._scans.values()):
            _remove(node)
        hierarchy.remove_if_empty(self._study)


def _remove(node: Node) -> None:
    if is_present(node):
        nodes.remove(node)


def _checked(file: Path) -> Path:
    if not file.is_file():
        raise InputError(
            _("{name} is missing from the raters' folder. Reconnect its drive, or copy it again.").format(
                name=file.name
            )
        )
    return file
