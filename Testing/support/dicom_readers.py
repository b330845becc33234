"""Readers of the objects that we export, which share no code with the writers."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pydicom
import pytest
from skimage.draw import polygon

needs_dciodvfy = pytest.mark.skipif(not shutil.which("dciodvfy"), reason="dicom3tools is not installed")


def iod_errors(path):
    said = subprocess.run(["dciodvfy", path], capture_output=True, text=True, errors="replace", check=False).stderr
    return {line for line in said.splitlines() if line.startswith(("Error", "Abort"))}


def structure_voxels(path, ijk_to_lps, shape):
    """Each structure's [k, j, i] voxels: those whose centres lie in any of its polygons."""
    structure_set, found = pydicom.dcmread(path), {}
    names = {one.ROINumber: one.ROIName for one in structure_set.StructureSetROISequence}
    for roi in structure_set.ROIContourSequence:
        inside = found[names[roi.ReferencedROINumber]] = np.zeros(shape, bool)
        for contour in roi.get("ContourSequence", []):
            points = np.reshape(contour.ContourData, (contour.NumberOfContourPoints, 3)).astype(float)
            i, j, k = np.linalg.solve(ijk_to_lps[:3, :3], (points - ijk_to_lps[:3, 3]).T)
            assert np.abs(k - round(k[0])).max() < 0.05
            inside[round(k[0])][polygon(j, i, shape[1:])] = True
    return found


def measurement_groups(path: Path):
    """Each group of a measurement report by its name, with its items' values by their names."""
    (container,) = (one for one in pydicom.dcmread(path).ContentSequence if _name(one) == "Imaging Measurements")
    groups = [{_name(one): _value(one) for one in group.ContentSequence} for group in container.ContentSequence]
    return {group["Tracking Identifier"]: group for group in groups}


def position_of(group, dicom):
    """The LPS position of a group's point, by the header of the image in the folder `dicom` that it lies on."""
    uid, (column, row) = group["Image Region"]
    image = pydicom.dcmread(next(dicom.rglob(uid[-12:])))
    steps = np.reshape(image.ImageOrientationPatient, (2, 3)) * np.reshape(image.PixelSpacing[::-1], (2, 1))
    return np.array([column - 0.5, row - 0.5]) @ steps + image.ImagePositionPatient


def _name(item):
    return item.ConceptNameCodeSequence[0].CodeMeaning


def _value(item):
    if item.ValueType == "NUM":
        return float(item.MeasuredValueSequence[0].NumericValue)
    if item.ValueType == "SCOORD":
        return item.ContentSequence[0].ReferencedSOPSequence[0].ReferencedSOPInstanceUID, item.GraphicData
    return item.get("TextValue") or item.get("UID") or item.get("ReferencedSOPSequence")
