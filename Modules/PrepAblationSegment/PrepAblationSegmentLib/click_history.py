"""The clicks that a mask in the scene was made with. They follow Undo and Redo, and are saved with the scene."""

import base64
import hashlib
import json
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import numpy as np
import slicer
from slicer.i18n import tr as _

from SlicerPrepAblation.bridge import controls, scene
from SlicerPrepAblation.bridge.editor import EDITS
from SlicerPrepAblation.bridge.scene import Node
from SlicerPrepAblation.core.clicks import Click
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.grid import bounding_box
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.results.click_table import write_clicks
from SlicerPrepAblation.storage import file_names

ATTRIBUTE = "PrepAblation.Clicks"
FORMAT_VERSION = 1
FOLLOW_DELAY_MS = 120
# The state of so many earlier masks is remembered, which is more than any editor can undo.
REMEMBERED_MASKS = 200


class ClickHistory(slicer.util.VTKObservationMixin):
    """Keeps a node's attribute in step with its voxels, which `read_mask` gives.

    The attribute holds the clicks, and the labels as they would be without any edit by hand. When the mask becomes one
    that it was before, as after Undo, the attribute becomes what it was then. `edits` counts the node's edits.
    """

    def __init__(self, node: Node, read_mask: Callable[[], Mask]) -> None:
        super().__init__()
        self._node, self._read_mask = node, read_mask
        self.edits = 0
        self._states: dict[bytes, str] = {}
        self._soon = controls.timer(FOLLOW_DELAY_MS, self._follow_edit, once=True)
        for event in EDITS:
            self.addObserver(node.GetSegmentation(), getattr(slicer.vtkSegmentation, event), self._on_edit)

    def release(self) -> None:
        """Stop following the node."""
        self._soon.stop()
        self.removeObservers()

    def follow(self, mask: Mask) -> bool:
        """Take `mask` as the node's present one, and tell whether it was so before."""
        self._soon.stop()
        if (key := _digest(mask)) in self._states:
            self._node.SetAttribute(ATTRIBUTE, self._states[key])
            return True
        self._remember(key)
        return False

    def record(self, mask: Mask, clicks: Sequence[Click], unpainted: np.ndarray | None) -> None:
        """Note the clicks of the node's present `mask`, and its labels without the edits by hand, if they are known."""
        content = {"format_version": FORMAT_VERSION, "clicks": [*map(asdict, clicks)], "unpainted": None}
        if unpainted is not None:
            box = bounding_box(unpainted) if unpainted.any() else (slice(0, 1),) * 3
            packed = base64.b64encode(zlib.compress(unpainted[box].tobytes(), 1)).decode()
            corners = [[side.start, side.stop] for side in box]
            content["unpainted"] = {"shape": unpainted.shape, "box": corners, "labels": packed}
        self._soon.stop()
        self._node.SetAttribute(ATTRIBUTE, json.dumps(content))
        self._remember(_digest(mask))

    def _remember(self, key: bytes) -> None:
        self._states[key] = self._node.GetAttribute(ATTRIBUTE) or ""
        if len(self._states) > REMEMBERED_MASKS:
            del self._states[next(iter(self._states))]

    def _on_edit(self, *_arguments: object) -> None:
        self.edits += 1
        self._soon.start()

    def _follow_edit(self) -> None:
        with suppress(InputError):  # Its scan was removed, which the next click or save reports.
            if scene.is_present(self._node):
                self.follow(self._read_mask())


def clicks_of(node: Node) -> list[Click]:
    """The clicks that a node's mask was made with, in order."""
    return [Click(**click) for click in _content(node).get("clicks", ())]


def options_to_record(node: Node, scratch: Path) -> list[str]:
    """The options by which `correct` keeps a node's clicks in its record. Their table is written into `scratch`."""
    if not (clicks := clicks_of(node)):
        return []
    write_clicks(clicks, scratch / file_names.CLICK_TABLE)
    return [f"--record-clicks={scratch / file_names.CLICK_TABLE}"]


def unpainted_labels(node: Node, shape: tuple[int, ...]) -> np.ndarray | None:
    """A node's labels as they would be without any edit by hand, if a click has stored them for this shape."""
    if not (stored := _content(node).get("unpainted")) or tuple(stored["shape"]) != shape:
        return None
    labels = np.zeros(shape, np.uint8)
    part = labels[*(slice(*corners) for corners in stored["box"])]
    voxels = zlib.decompressobj().decompress(base64.b64decode(stored["labels"]), part.size)
    part[:] = np.frombuffer(voxels, np.uint8).reshape(part.shape)
    return labels


def _content(node: Node) -> dict:
    content = json.loads(node.GetAttribute(ATTRIBUTE) or "{}")
    if content.get("format_version", FORMAT_VERSION) != FORMAT_VERSION:
        raise InputError(_("This mask's clicks were saved by a later release. Upgrade PrepAblation."))
    return content


def _digest(mask: Mask) -> bytes:
    return hashlib.sha256(mask.labels.data).digest()
