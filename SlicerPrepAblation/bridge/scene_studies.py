"""Tells which study a node belongs to. Scans from plain files have no patient, so their folders and names decide."""

import functools
import hashlib
from pathlib import Path
from typing import NamedTuple

import slicer

from SlicerPrepAblation.bridge import hierarchy, scene
from SlicerPrepAblation.bridge.scene import Node

# Saving a scene moves its files into one folder, so what their places said is kept on the nodes.
_FILES = "PrepAblation.Files"
_SEEN_WITH = "PrepAblation.SeenWith"


class SceneStudy(NamedTuple):
    """A study in the scene, by its item in the subject hierarchy and its DICOM UID, either of which it may lack.

    Scans that are filed under no study are known by `files`, which is the same for the files of one case.
    """

    item: int = 0
    uid: str = ""
    files: str = ""

    @classmethod
    def at(cls, item: int) -> "SceneStudy":
        """The study with this item in the subject hierarchy."""
        return cls(item, hierarchy.dicom_uid(item))

    def is_of_another_patient(self, other: "SceneStudy") -> bool:
        """Whether the two studies are filed under different patients. It is false where that is unknown."""
        return bool(self.item and other.item) and hierarchy.patient_of(self.item) != hierarchy.patient_of(other.item)


def study_of(node: Node) -> SceneStudy:
    """The study that a node is filed under, or that the other files of its case are; else just those files."""
    if item := hierarchy.study_item_of(node):
        return SceneStudy.at(item)
    files = _files_of(node)
    others = [one for one in scene.scans() if one is not node and not scene.is_ours(one) and _files_of(one) == files]
    # A file that is loaded again may have been replaced by another patient's.
    if _file(node) is None or _file(node) not in (_file(one) for one in others if hierarchy.study_item_of(one)):
        for item in filter(None, map(hierarchy.study_item_of, others)):
            return SceneStudy.at(item)
    if node.IsA("vtkMRMLSegmentationNode") and not others:
        scan = scene.scan_behind(node) or node.GetNodeReference(_SEEN_WITH)
        return SceneStudy() if scan is None else study_of(scan)
    return SceneStudy(files=files)


def remember(scan_in_view: Node) -> None:
    """Store on each node which case its file belongs to, and tie each mask of no known study to the scan in view."""
    for node in slicer.util.getNodesByClass("vtkMRMLVolumeNode") + scene.segmentations():
        if _file(node) and not (node.GetAttribute(_FILES) or scene.is_ours(node)):
            node.SetAttribute(_FILES, _files_of(node))
    for mask in scene.segmentations() if scan_in_view is not None else ():
        if study_of(mask) == SceneStudy():
            mask.SetNodeReferenceID(_SEEN_WITH, scan_in_view.GetID())


def case_name(volume: Node) -> str:
    """The name of a volume's case, from the volume's name or else its folder."""
    file = _file(volume)
    return _case_in(_name(volume)) or (file.parent.name if file else volume.GetName())


def _file(node: Node) -> Path | None:
    storage = node.GetStorageNode()
    return Path(storage.GetFileName()) if storage is not None and storage.GetFileName() else None


def _name(node: Node) -> str:
    """A node's name without the number that Slicer adds to one that is taken: its file's, if it has a file."""
    if (file := _file(node)) is None:
        return node.GetName() or ""
    return Path(file.name.removesuffix(".gz")).stem


def _files_of(node: Node) -> str:
    place = (file.parent if (file := _file(node)) else None, _case_in(_name(node)))
    return node.GetAttribute(_FILES) or hashlib.sha256(repr(place).encode()).hexdigest()[:16]


@functools.cache
def _case_in(name: str) -> str:
    """A name without its words for a sequence or a mask, read as the command line reads a folder's."""
    from SlicerPrepAblation.datasets.layouts.names import read_names  # noqa: PLC0415 (not as Slicer starts)

    (reading,) = read_names([name])
    return f"{reading.owner} {reading.rest}".strip() if reading.is_scan or reading.mask is not None else name
