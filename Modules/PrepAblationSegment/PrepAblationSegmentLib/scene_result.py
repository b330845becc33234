"""A result in the scene. All that is known of it hangs on its segmentation node, and is saved with the scene."""

import hashlib
import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import slicer

from SlicerPrepAblation.bridge import hierarchy, nodes, segments
from SlicerPrepAblation.bridge.nodes import Node
from SlicerPrepAblation.data import file_names
from SlicerPrepAblation.data.grid import Grid
from SlicerPrepAblation.data.labels import TARGETS, Region, Segment, Target
from SlicerPrepAblation.data.masks import Mask
from SlicerPrepAblation.data.sequences import Sequence
from SlicerPrepAblation.errors import InputError

STATE = "PrepAblation.Result"
STATE_VERSION = 1
_BRAIN = "PrepAblation.Brain"


class Origin(NamedTuple):
    """The command that made a result, without its output, and the address of the DICOM series that it lies on."""

    command: list[str]
    series: str


class SceneResult:
    def __init__(self, node: Node) -> None:
        self.node = node
        if self._state["format_version"] != STATE_VERSION:
            raise InputError("This result was saved by a later release. Upgrade PrepAblation.")

    @classmethod
    def load(cls, folder: Path, origin: Origin) -> "SceneResult":
        record = json.loads((folder / file_names.RESULT).read_bytes())
        case = record["case"]
        volumes = {
            s: nodes.load_volume(folder / file_names.aligned_scan(s), f"{case} {s.upper()}") for s in record["inputs"]
        }
        reference = volumes[record["mask_grid"]]
        node = nodes.load_segmentation(folder / file_names.SEGMENTATION, f"{case} mask", reference)
        node.GetDisplayNode().SetOpacity2DFill(0.2)
        for sequence, volume in volumes.items():
            node.SetNodeReferenceID(_role(sequence), volume.GetID())
        if (folder / file_names.BRAIN_MASK).exists():
            node.SetNodeReferenceID(_BRAIN, _load_brain(folder, case, reference).GetID())
        state = {
            "format_version": STATE_VERSION,
            "case": case,
            "folder": str(folder),
            "origin": origin,
            "regions": list(record["volumes_ml"]),
            "mask_grid": record["mask_grid"],
            "warnings": record["input_warnings"] + record["mask_warnings"],
            "sequences": list(record["inputs"]),
            "confidence": record["confidence"],
            "editing_seconds": 0.0,
            "ijk_to_lps": nodes.grid_of(reference).ijk_to_lps.tolist(),
            "scan": _digest(slicer.util.arrayFromVolume(reference)),
        }
        node.SetAttribute(STATE, json.dumps(state))
        result = cls(node)
        result.mark_saved(result.mask(), correction="")
        return result

    @property
    def _state(self) -> dict[str, Any]:
        return json.loads(self.node.GetAttribute(STATE))

    def _update(self, **changes: object) -> None:
        self.node.SetAttribute(STATE, json.dumps(self._state | changes))

    @property
    def case(self) -> str:
        return self._state["case"]

    @property
    def folder(self) -> Path:
        return Path(self._state["folder"])

    @property
    def origin(self) -> Origin:
        return Origin(*self._state["origin"])

    @property
    def warnings(self) -> list[str]:
        return self._state["warnings"]

    @property
    def confidence(self) -> float | None:
        return self._state.get("confidence")

    @property
    def sequences(self) -> list[Sequence]:
        """Those that the mask was made from."""
        return list(map(Sequence, self._state.get("sequences", Sequence)))

    @property
    def target(self) -> Target:
        return TARGETS[tuple(map(Region, self._state["regions"]))]

    @property
    def correction(self) -> str:
        """The folder name of the latest saved correction; empty if there is none."""
        return self._state["correction"]

    @property
    def editing_seconds(self) -> float:
        return self._state["editing_seconds"]

    def add_editing_time(self, seconds: float) -> None:
        self._update(editing_seconds=self.editing_seconds + seconds)

    def mark_saved(self, mask: Mask, correction: str) -> None:
        self._update(saved=_digest(mask.labels), correction=correction)

    def is_saved(self, mask: Mask) -> bool:
        return self._state["saved"] == _digest(mask.labels)

    @property
    def volumes(self) -> dict[Sequence, Node]:
        """The aligned scans that are still in the scene."""
        return {s: volume for s in Sequence if (volume := self.node.GetNodeReference(_role(s))) is not None}

    @property
    def reference_sequence(self) -> Sequence:
        return Sequence(self._state["mask_grid"])

    @property
    def reference(self) -> Node:
        sequence = self.reference_sequence
        if sequence not in self.volumes:
            raise InputError(f"This result's {sequence.name} was removed from the scene. Correct brings it back.")
        return self.volumes[sequence]

    @property
    def grid(self) -> Grid:
        return nodes.grid_of(self.reference)

    @property
    def patient_grid(self) -> Grid:
        """Where `grid`'s voxels lie in the patient, even if a transform has since been hardened into the scan."""
        if _digest(slicer.util.arrayFromVolume(self.reference)) != self._state["scan"]:
            raise InputError(
                f"This result's {self.reference_sequence.name} has been changed or resampled, so the mask can't be "
                "placed in the patient. Undo that, or export the mask from the Segmentations module."
            )
        return Grid.from_affine(self.grid.size, np.array(self._state["ijk_to_lps"]))

    def restore_reference(self) -> None:
        """Load the scan that gives the mask its grid again, if it was removed from the scene."""
        sequence = self.reference_sequence
        if sequence not in self.volumes:
            volume = nodes.load_volume(self.folder / file_names.aligned_scan(sequence), f"{self.case} {sequence.name}")
            self.node.SetNodeReferenceID(_role(sequence), volume.GetID())
            hierarchy.file_under(hierarchy.parent_of(self.node), [volume])

    @property
    def brain(self) -> Node:
        return self.node.GetNodeReference(_BRAIN)

    def all_nodes(self) -> list[Node]:
        return [node for node in (self.node, *self.volumes.values(), self.brain) if node is not None]

    def brain_mask(self) -> np.ndarray:
        inside = np.zeros(self.grid.shape, bool)
        for segment_id in nodes.segment_ids(self.brain):
            inside |= nodes.segment_array(self.brain, segment_id, self.reference)
        return inside

    def meanings(self) -> dict[str, Segment | None]:
        return segments.meanings(self.node, self.target)

    def segment_name(self, segment_id: str) -> str:
        return segments.name_of(self.node, segment_id)

    def mask(self) -> Mask:
        return segments.mask_of(self.node, self.reference, self.target)

    def erase(self, voxels: np.ndarray) -> None:
        for segment_id in (own for own, meaning in self.meanings().items() if meaning):
            nodes.erase_from_segment(self.node, segment_id, self.reference, voxels)


def _role(sequence: str) -> str:
    return f"PrepAblation.{sequence}"


def _digest(voxels: np.ndarray) -> str:
    return hashlib.sha256(voxels.data).hexdigest()


def _load_brain(folder: Path, case: str, reference: Node) -> Node:
    brain = nodes.load_segmentation(folder / file_names.BRAIN_MASK, f"{case} brain mask", reference)
    segment = brain.GetSegmentation().GetNthSegment(0)
    segment.SetName("Brain")
    segment.SetColor(*nodes.BRAIN_COLOUR)
    brain.GetDisplayNode().SetOpacity2DFill(0.1)
    brain.SetDisplayVisibility(False)
    return brain
