"""The synthetic head as DICOM studies of made-up patients."""

import numpy as np
import SimpleITK as sitk

from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.datasets.phantom import draw_phantom
from support.dicom_files import PROTOCOLS, make_series, save_series


def save_synthetic_patient(folder, name, patient_id, *, is_mirrored=False, scans=None):
    """Save the whole head, or else `scans`, and return the series' UIDs by sequence."""
    uids = {}
    for number, (sequence, image) in enumerate((scans or draw_phantom().scans).items(), 1):
        tags = {"PatientName": name, "PatientID": patient_id, "StudyDescription": "Brain"}
        voxels = np.ascontiguousarray(sitk.GetArrayFromImage(image).T[:: -1 if is_mirrored else 1])
        tags |= {"SeriesDescription": sequence.name, **PROTOCOLS[sequence]}
        slices = make_series(number, voxels, Grid.of(image).ijk_to_ras, visit=patient_id, **tags)
        save_series(folder, slices)
        uids[sequence.value] = str(slices[0].SeriesInstanceUID)
    return uids
