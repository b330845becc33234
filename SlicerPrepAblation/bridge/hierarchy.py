"""Finds and makes patients and studies in Slicer's subject hierarchy. Items are integers, and 0 stands for none."""

import slicer
import vtk

from SlicerPrepAblation.bridge import database, scene
from SlicerPrepAblation.bridge.scene import Node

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
    """The item that a node is filed under."""
    return _hierarchy().GetItemParent(_item(node))


def study_item_of(node: Node) -> int:
    """The item of the study that a node is filed under, or else a segmentation's scan; 0 if there is none."""
    if study := study_above(_hierarchy().GetItemByDataNode(node)):
        return study
    scan = scene.scan_behind(node) if node.IsA("vtkMRMLSegmentationNode") else None
    return 0 if scan is None else study_item_of(scan)


def study_above(item: int) -> int:
    """The item itself if it is a study, else the study that holds it; 0 if there is none."""
    return _at_level(item, "Study")


def study_at(item: int) -> int:
    """The study that an item stands for: the one that it is or lies in, or a patient's only one. Otherwise 0."""
    studies = [child for child in _children(item) if study_above(child)]
    return study_above(item) or (studies[0] if len(studies) == 1 and _at_level(item, "Patient") else 0)


def patient_of(study: int) -> int:
    """The item of a study's patient. A study that is filed under no patient stands for its own."""
    return _at_level(study, "Patient") or study


def _at_level(item: int, level: str) -> int:
    hierarchy = _hierarchy()
    while item and item != hierarchy.GetSceneItemID():
        if hierarchy.GetItemLevel(item) == level:
            return item
        item = hierarchy.GetItemParent(item)
    return 0


def dicom_uid(study: int) -> str:
    """The Study Instance UID of a study's item; empty if it is not from DICOM."""
    return _hierarchy().GetItemUID(study, "DICOM") if study else ""


def loaded_study(study_uid: str) -> int:
    """The item of a study in the database, or 0 if nothing of it is in the scene."""
    return _hierarchy().GetItemByUID("DICOM", study_uid)


def study_item(study_uid: str) -> int:
    """Find or make the item of a study in the database, with the UIDs by which Slicer's DICOM loaders find it too."""
    hierarchy, names = _hierarchy(), slicer.vtkMRMLSubjectHierarchyConstants
    if item := loaded_study(study_uid):
        return item
    patient, study = database.patient_of(study_uid), database.study(study_uid)
    patient_uid = patient.patient_id or f"Patient-{study_uid}"
    if not (patient_item := hierarchy.GetItemByUID(names.GetDICOMUIDName(), patient_uid)):
        patient_item = hierarchy.CreateSubjectItem(hierarchy.GetSceneItemID(), patient.title)
        hierarchy.SetItemUID(patient_item, names.GetDICOMUIDName(), patient_uid)
        _copy_tags(patient_item, _PATIENT_TAGS, study_uid)
    item = hierarchy.CreateStudyItem(patient_item, study.title)
    hierarchy.SetItemUID(item, names.GetDICOMUIDName(), study_uid)
    _copy_tags(item, _STUDY_TAGS, study_uid)
    return item


def _copy_tags(item: int, tags: dict[str, str], study_uid: str) -> None:
    for keyword, tag in tags.items():
        name = getattr(slicer.vtkMRMLSubjectHierarchyConstants, f"GetDICOM{keyword}AttributeName")()
        _hierarchy().SetItemAttribute(item, name, database.tag_of(study_uid, tag))


def title_of(study: int) -> str:
    """The patient's name and the study's description, on two lines. It is for the screen only."""
    if database.has_study(uid := dicom_uid(study)):
        return f"{database.patient_of(uid).title}\n{database.study(uid).title}"
    return "\n".join(dict.fromkeys(_hierarchy().GetItemName(item) for item in (patient_of(study), study)))


def node_prefix(study: int) -> str:
    """The start of the names of a study's nodes. It has the ID, never the name, as Slicer makes file names of it."""
    hierarchy = _hierarchy()
    if not dicom_uid(study):
        return hierarchy.GetItemName(study)
    patient_id = hierarchy.GetItemAttribute(patient_of(study), "DICOM.PatientID")
    date = database.shown_date(hierarchy.GetItemAttribute(study, "DICOM.StudyDate"))
    return f"{patient_id} {date}".strip() or f"Study {dicom_uid(study)[-8:]}"


def new_study_item(name: str, parent: int = 0) -> int:
    """Make a subject with one study, both called `name`, and return the study's item."""
    hierarchy = _hierarchy()
    return hierarchy.CreateStudyItem(hierarchy.CreateSubjectItem(parent or hierarchy.GetSceneItemID(), name), name)


def gather(nodes: list[Node], study: int, name: str) -> int:
    """File those of the nodes that have no study under `study`, or if that is 0 under a new one, which is returned."""
    study = study or new_study_item(name, parent_of(nodes[0]))
    file_under(study, [node for node in nodes if not study_above(_item(node))])
    return study


def is_in_scene(item: int) -> bool:
    """Whether an item still exists."""
    return item in _children(_hierarchy().GetSceneItemID(), at_any_depth=True)


def file_under(parent: int, nodes: list[Node]) -> None:
    """Move nodes under an item."""
    for node in nodes:
        _hierarchy().SetItemParent(_item(node), parent)


def remove_with_subject(nodes: list[Node]) -> None:
    """Remove the nodes of a study, then the study and its subject if nothing else is under them."""
    study = study_item_of(nodes[0])
    for node in nodes:
        slicer.mrmlScene.RemoveNode(node)
    remove_if_empty(study)


def remove_if_empty(study: int) -> None:
    """Remove a study, and then its patient, if nothing is under them. The scene may have lost them already."""
    hierarchy = _hierarchy()
    if is_in_scene(study):
        for item in dict.fromkeys([study, patient_of(study)]):
            if not _children(item):
                hierarchy.RemoveItem(item, False, False)


def _children(item: int, *, at_any_depth: bool = False) -> list[int]:
    found = vtk.vtkIdList()
    _hierarchy().GetItemChildren(item, found, at_any_depth)
    return [found.GetId(number) for number in range(found.GetNumberOfIds())]
