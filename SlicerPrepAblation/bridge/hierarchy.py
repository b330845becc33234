"""Places in the subject hierarchy."""

import slicer

from SlicerPrepAblation.bridge import database
from SlicerPrepAblation.bridge.nodes import Node

# Slicer's DICOM export reads these, and its loaders fill them in only on items that they create.
_PATIENT_TAGS = {
    "PatientName": "0010,0010",
    "PatientID": "0010,0020",
    "PatientBirthDate": "0010,0030",
    "PatientSex": "0010,0040",
    "PatientComments": "0010,4000",
}
_STUDY_TAGS = {
    "StudyInstanceUID": "0020,000D",
    "StudyID": "0020,0010",
    "StudyDescription": "0008,1030",
    "StudyDate": "0008,0020",
    "StudyTime": "0008,0030",
}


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
        _copy_tags(patient_item, _PATIENT_TAGS, study_uid)
    item = hierarchy.CreateStudyItem(patient_item, f"{study.description} ({study.date})")
    hierarchy.SetItemUID(item, names.GetDICOMUIDName(), study_uid)
    _copy_tags(item, _STUDY_TAGS, study_uid)
    return item


def _copy_tags(item: int, tags: dict[str, str], study_uid: str) -> None:
    for keyword, tag in tags.items():
        name = getattr(slicer.vtkMRMLSubjectHierarchyConstants, f"GetDICOM{keyword}AttributeName")()
        _hierarchy().SetItemAttribute(item, name, database.tag_of(study_uid, tag))


def owners_of(node: Node) -> list[str]:
    """The names of the patient and study above a node. They are for the screen only."""
    hierarchy, item = _hierarchy(), parent_of(node)
    names: list[str] = []
    while item and item != hierarchy.GetSceneItemID():
        names.insert(0, hierarchy.GetItemName(item))
        item = hierarchy.GetItemParent(item)
    return list(dict.fromkeys(names))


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
