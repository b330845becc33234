"""A result in the scene. Its state is an attribute of its segmentation node, and so is saved with the scene."""

import hashlib
import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import slicer
from slicer.i18n import tr as _

from SlicerPrepAblation.bridge import hierarchy, nodes, scene, schemes, segments
from SlicerPrepAblation.bridge.scene import Node
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.label_schemes import stored_scheme
from SlicerPrepAblation.core.labels import LabelScheme, Segment
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.core.sequences import Sequence, in_order
from SlicerPrepAblation.results.warnings import REVIEW, ranked
from SlicerPrepAblation.storage import file_names

STATE = "PrepAblation.Result"
STATE_VERSION = 1
_BRAIN = "PrepAblation.Brain"


class Origin(NamedTuple):
    """The command that made a result, without its output, and the address of the DICOM series that it lies on."""

    command: list[str]
    series: str


class SceneResult:
    """A mask's segmentation node, with its aligned scans, its folder and what of it has been saved."""

    def __init__(self, node: Node) -> None:
        self.node = node
        if self._state["format_version"] != STATE_VERSION:
            raise InputError(_("This result was saved by a later release. Upgrade PrepAblation."))

    @classmethod
    def create(cls, node: Node, volumes: dict[str, Node], folder: Path, origin: Origin, record: dict) -> "SceneResult":
        """Make a loaded mask a result, given its aligned scans by sequence and the content of `result.json`."""
        reference = volumes[record["mask_grid"]]
        for sequence, volume in volumes.items():
            node.SetNodeReferenceID(_role(sequence), volume.GetID())
        state = {
            "format_version": STATE_VERSION,
            "case": record["case"],
            "folder": str(folder),
            "origin": origin,
            "regions": list(record["volumes_ml"]),
            "mask_grid": record["mask_grid"],
            "warnings": _warnings_in(record),
            "sequences": list(record["inputs"]),
            "confidence": record["confidence"],
            "editing_seconds": 0.0,
            "ijk_to_lps": nodes.grid_of(reference).ijk_to_lps.tolist(),
            "scan": _digest(slicer.util.arrayFromVolume(reference)),
        }
        schemes.attach(node, schemes.scheme_of_record(record["volumes_ml"], record))
        node.SetAttribute(STATE, json.dumps(state))
        result = cls(node)
        result.mark_saved(result.mask(), "", record["lower_bounds"])
        return result

    @property
    def _state(self) -> dict[str, Any]:
        return json.loads(self.node.GetAttribute(STATE))

    def _update(self, **changes: object) -> None:
        self.node.SetAttribute(STATE, json.dumps(self._state | changes))

    @property
    def study(self) -> int:
        """The item of its study in the subject hierarchy."""
        return hierarchy.study_item_of(self.node)

    @property
    def folder(self) -> Path:
        return Path(self._state["folder"])

    @property
    def origin(self) -> Origin:
        return Origin(*self._state["origin"])

    @property
    def warnings(self) -> list[str]:
        return self._state["warnings"]

    def read_warnings(self) -> None:
        """Take the warnings from the record again, which gains one if no DICOM SEG could be written."""
        with suppress(OSError):
            self._update(warnings=_warnings_in(json.loads((self.folder / file_names.RESULT).read_bytes())))

    @property
    def confidence(self) -> float | None:
        return self._state.get("confidence")

    @property
    def lower_bounds(self) -> list[str]:
        """The regions of the latest saved mask that may go on where the scans show nothing."""
        return self._state.get("lower_bounds", [])

    @property
    def sequences(self) -> list[Sequence]:
        """The sequences that the mask was made from."""
        return list(map(Sequence, self._state.get("sequences", Sequence)))

    @property
    def scheme(self) -> LabelScheme:
        """The label scheme of the automatic mask. `mask` may have a cavity besides."""
        return stored_scheme(self._state["regions"], schemes.custom_scheme_of(self.node))

    @property
    def correction(self) -> str:
        """The folder name of the latest saved correction; empty if there is none."""
        return self._state["correction"]

    @property
    def saved_folder(self) -> Path:
        """The folder of the latest correction, or of the automatic mask if there is none."""
        return check_folder(self.folder / file_names.CORRECTIONS / self.correction if self.correction else self.folder)

    @property
    def editing_seconds(self) -> float:
        return self._state["editing_seconds"]

    def add_editing_time(self, seconds: float) -> None:
        self._update(editing_seconds=self.editing_seconds + seconds)

    def mark_saved(self, mask: Mask, correction: str, lower_bounds: list[str]) -> None:
        """Note that `mask` is now the latest saved one, in the folder named `correction`."""
        self._update(saved=_digest(mask.labels), correction=correction, lower_bounds=lower_bounds)

    def is_saved(self, mask: Mask) -> bool:
        """Whether `mask` has the same voxels as the latest saved one."""
        return self._state["saved"] == _digest(mask.labels)

    @property
    def volumes(self) -> dict[Sequence, Node]:
        """The aligned scans that are still in the scene."""
        known = in_order({*Sequence, *self.sequences})
        return {s: volume for s in known if (volume := self.node.GetNodeReference(_role(s))) is not None}

    @property
    def reference_sequence(self) -> Sequence:
        return Sequence(self._state["mask_grid"])

    @property
    def reference(self) -> Node:
        """The aligned scan that gives the mask its grid. Raises `InputError` if it was removed."""
        sequence = self.reference_sequence
        if sequence not in self.volumes:
            raise InputError(
                _("This result's {name} was removed from the scene. Correct brings it back.").format(name=sequence.name)
            )
        return self.volumes[sequence]

    @property
    def grid(self) -> Grid:
        return nodes.grid_of(self.reference)

    @property
    def patient_grid(self) -> Grid:
        """Where `grid`'s voxels lie in the patient, even if a transform has since been hardened into the scan."""
        if _digest(slicer.util.arrayFromVolume(self.reference)) != self._state["scan"]:
            raise InputError(
                _(
                    "This result's {name} has been changed or resampled, so the mask can't be placed in the patient."
                    " Undo that, or export the mask from the Segmentations module."
                ).format(name=self.reference_sequence.name)
            )
        return Grid.from_affine(self.grid.size, np.array(self._state["ijk_to_lps"]))

    def restore_reference(self) -> None:
        """Load the scan that gives the mask its grid again, if it was removed from the scene."""
        sequence = self.reference_sequence
        if sequence not in self.volumes:
            name = f"{hierarchy.node_prefix(self.study)} {sequence.name}"
            volume = nodes.load_volume(self.folder / file_names.aligned_scan(sequence), name)
            self.node.SetNodeReferenceID(_role(sequence), volume.GetID())
            self.node.SetNodeReferenceID(self.node.GetReferenceImageGeometryReferenceRole(), volume.GetID())
            hierarchy.file_under(self.study, [volume])

    @property
    def has_brain(self) -> bool:
        return self.brain is not None or (self.folder / file_names.BRAIN_MASK).exists()

    def load_brain(self) -> Node:
        """The brain mask, which comes into the scene when it is first asked for."""
        if self.brain is None:
            name = f"{hierarchy.node_prefix(self.study)} brain mask"
            brain = nodes.load_segmentation(self.folder / file_names.BRAIN_MASK, name, self.reference)
            segment = brain.GetSegmentation().GetNthSegment(0)
            segment.SetName("Brain")
            segment.SetColor(*nodes.BRAIN_COLOUR)
            brain.GetDisplayNode().SetOpacity2DFill(0.1)
            brain.SetAndObserveTransformNodeID(self.reference.GetTransformNodeID())
            hierarchy.file_under(self.study, [brain])
            self.node.SetNodeReferenceID(_BRAIN, brain.GetID())
        return self.brain

    @property
    def brain(self) -> Node:
        return self.node.GetNodeReference(_BRAIN)

    def all_nodes(self) -> list[Node]:
        """The mask, the aligned scans and the brain mask, as far as they are in the scene."""
        return [node for node in (self.node, *self.volumes.values(), self.brain) if node is not None]

    def brain_mask(self) -> np.ndarray:
        """The brain mask as it now is, on `grid`."""
        inside = np.zeros(self.grid.shape, bool)
        for segment_id in nodes.segment_ids(self.load_brain()):
            inside |= nodes.segment_array(self.brain, segment_id, self.reference)
        return inside

    def segments_by_id(self) -> dict[str, Segment | None]:
        """The segment of the label scheme that each of the node's counts as, or `None`."""
        return segments.segments_by_id(self.node, schemes.editable(self.scheme))

    def segment_name(self, segment_id: str) -> str:
        return segments.name_of(self.node, segment_id)

    def mask(self) -> Mask:
        """The mask as it now is. Its scheme has a cavity if the model's has one, or if one was drawn."""
        scheme = schemes.editable(self.scheme)
        mask = segments.mask_of(self.node, self.reference, scheme)
        added = (one.value for one in scheme.segments if one not in self.scheme.segments)
        return mask if any((mask.labels == value).any() for value in added) else replace(mask, scheme=self.scheme)

    def labels_in(self, name: str) -> np.ndarray:
        """Read a label map of the result's folder onto `grid`."""
        try:
            image = nodes.read_image(check_folder(self.folder) / name)
        except RuntimeError as error:
            raise InputError(_("The result's {name} could not be read. Segment again.").format(name=name)) from error
        grid = Grid.from_affine(self.grid.size, np.array(self._state["ijk_to_lps"]))
        return grid.sample(image, nearest=True).astype(np.uint8, copy=False)

    def erase(self, voxels: np.ndarray) -> None:
        """Erase these voxels of `grid` from every segment that counts."""
        for segment_id in (own for own, meaning in self.segments_by_id().items() if meaning):
            nodes.erase_from_segment(self.node, segment_id, self.reference, voxels)


def check_folder(folder: Path) -> Path:
    """Return a result's folder, or raise `InputError` if it is no longer there."""
    if not (folder / file_names.RESULT).is_file():
        raise InputError(
            _(
                "The result's folder, {folder}, is not there. Put it back or reconnect its drive. Your edits are"
                " still in the scene, and Slicer's Save keeps them."
            ).format(folder=folder)
        )
    return folder


def results_of(study: int) -> list[SceneResult]:
    """The results under an item of the subject hierarchy, the latest first."""
    return [SceneResult(node) for node in reversed(_result_nodes()) if study and hierarchy.study_item_of(node) == study]


def file_results_under_studies() -> None:
    """Give a study to each result that has none, as in a scene whose results were made from plain files."""
    for node in _result_nodes():
        if not hierarchy.study_item_of(node):
            hierarchy.gather(SceneResult(node).all_nodes(), 0, node.GetName().removesuffix(" mask"))


def _result_nodes() -> list[Node]:
    return [node for node in scene.segmentations() if node.GetAttribute(STATE)]


def _warnings_in(record: dict) -> list[str]:
    clinical, technical = ranked(record["input_warnings"] + record["mask_warnings"])
    if clinical and record.get("needs_review"):
        clinical[0] = f"{REVIEW.strip(': ')}. {clinical[0]}"
    return clinical + technical


def _role(sequence: str) -> str:
    return f"PrepAblation.{sequence}"


def _digest(voxels: np.ndarray) -> str:
    return hashlib.sha256(voxels.data).hexdigest()
