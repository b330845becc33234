"""Loads files with Slicer's own readers, and prints what they make of them. Run it in a process of its own."""

import json
import sys

import slicer
import vtk


def describe_volume(scene, path):
    node = scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode")
    storage = scene.AddNewNodeByClass("vtkMRMLVolumeArchetypeStorageNode")
    storage.SetFileName(path)
    if not storage.ReadData(node):
        return None
    matrix = vtk.vtkMatrix4x4()
    node.GetIJKToRASMatrix(matrix)
    return [[matrix.GetElement(row, column) for column in range(4)] for row in range(4)]


def describe_segmentation(scene, path):
    node = scene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    storage = scene.AddNewNodeByClass("vtkMRMLSegmentationStorageNode")
    storage.SetFileName(path)
    assert storage.ReadData(node)
    terminologies = slicer.vtkSlicerTerminologiesModuleLogic()
    segments = []
    for index in range(node.GetSegmentation().GetNumberOfSegments()):
        segment = node.GetSegmentation().GetNthSegment(index)
        entry = slicer.vtkSlicerTerminologyEntry()
        understood = terminologies.DeserializeTerminologyEntry(segment.GetTerminology(), entry)
        segments.append(
            {
                "name": segment.GetName(),
                "colour": [round(255 * channel) for channel in segment.GetColor()],
                "type": entry.GetTypeObject().GetCodeValue() if understood else None,
            }
        )
    storage.SetFileName(path.replace(".seg.nrrd", ".resaved.seg.nrrd"))
    assert storage.WriteData(node)
    return segments


if __name__ == "__main__":
    scene = slicer.vtkMRMLScene()
    found = [(describe_segmentation if ".seg." in path else describe_volume)(scene, path) for path in sys.argv[1:]]
    print(json.dumps(found))
