"""Places in the subject hierarchy."""

import slicer

from SlicerPrepAblation.bridge import database
from SlicerPrepAblation.bridge.nodes import Node


def _hierarchy() -> Node:
    return slicer.mrmlScene.GetSubjectHierarchyNode()


def _item(node: Node) -> int:
    hierarchy = _hierarchy()
    return hierarchy.GetItemByDataNode(node) or hierarchy.CreateItem(hierarchy.GetSceneItemID(), node)


def parent_of(node: Node) -> int:
    return _hierarchy().GetItemParent(_item(node))


def study_item(study_uid: str) -> int:
    """The item of a study in the database. It has the UIDs by which Slicer's DICOM loaders find it too."""
    hierarchy, names = _hierarchy(), slicer.vtkMRMLSubjectHierarchyConstants
    if item := hierarchy.GetItemByUID(names.GetDICOMUIDName(), study_uid):
        return item
    patient, study = database.patient_of(study_uid), database.study(study_uid)
    patient_uid = patient.patient_id or f"Patient-{study_uid}"
    if not (patient_item := hierarchy.GetItemByUID(names.GetDICOMUIDName(), patient_uid)):
        patient_item = hierarchy.CreateSubjectItem(hierarchy.GetSceneItemID(), f"{patient.name} ({patient.patient_id})")
        hierarchy.SetItemUID(patient_item, names.GetDICOMUIDName(), patient_uid)
        hierarchy.SetItemAttribute(patient_item, names.GetDICOMPatientIDAttributeName(), patient.patient_id)
    item = hierarchy.CreateStudyItem(patient_item, f"{study.description} ({study.date})")
    hierarchy.SetItemUID(item, names.GetDICOMUIDName(), study_uid)
    hierarchy.SetItemAttribute(item, names.GetDICOMStudyInstanceUIDAttributeName(), study_uid)
    return item


def new_study_item(name: str) -> int:
    hierarchy = _hierarchy()
    return hierarchy.CreateStudyItem(hierarchy.CreateSubjectItem(hierarchy.GetSceneItemID(), name), name)


def file_under(parent: int, nodes: list[Node]) -> None:
    for node in nodes:
        _hierarchy().SetItemParent(_item(node), parent)


def remove_with_subject(nodes: list[Node]) -> None:
    """Remove all the nodes of a study, then the study and its subject.

    One by one, as a recursive `RemoveItem` never returns if nothing else removes the nodes' items.
    """
    hierarchy, study = _hierarchy(), parent_of(nodes[0])
    for item in (*map(_item, nodes), study, hierarchy.GetItemParent(study)):
        hierarchy.RemoveItem(item, False, False)
    for node in nodes:
        slicer.mrmlScene.RemoveNode(node)
