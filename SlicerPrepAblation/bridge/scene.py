"""Finds nodes in the scene. Unlike `nodes`, this is light enough to import as Slicer starts."""

from typing import Any

import slicer

Node = Any
# Marks the nodes that we loaded, so that they are not taken for a new case's scans.
OURS = "PrepAblation.Loaded"
# The Segment Editor effect that corrects by clicks, and the attribute of an editor's node that makes its clicks remove.
CLICK_EFFECT = "PrepAblation clicks"
CLICKS_REMOVE = "PrepAblation.ClicksRemove"


def is_present(node: Node) -> bool:
    """Whether a node, which may be `None`, is still in the scene."""
    return node is not None and bool(slicer.mrmlScene.IsNodePresent(node))


def is_ours(node: Node) -> bool:
    """Whether one of our modules loaded a node."""
    return bool(node.GetAttribute(OURS))


def scans() -> list[Node]:
    """The scalar volumes, without label maps."""
    kind = "vtkMRMLScalarVolumeNode"
    return [node for node in slicer.util.getNodesByClass(kind) if node.GetClassName() == kind]


def segmentations() -> list[Node]:
    """All of the scene's segmentation nodes."""
    return slicer.util.getNodesByClass("vtkMRMLSegmentationNode")


def scan_behind(segmentation: Node) -> Node:
    """The volume that gives a segmentation its grid, if it is in the scene."""
    return segmentation.GetNodeReference(segmentation.GetReferenceImageGeometryReferenceRole())


def editor_settings(module_name: str) -> Node:
    """The node that holds what a module's Segment Editor works on. It is made if there is none."""
    node = slicer.mrmlScene.GetSingletonNode(module_name, "vtkMRMLSegmentEditorNode")
    if node is None:
        node = slicer.vtkMRMLSegmentEditorNode()
        node.SetSingletonTag(module_name)
        node = slicer.mrmlScene.AddNode(node)
    return node
