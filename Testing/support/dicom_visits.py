"""Two DICOM studies of one made-up patient with lesions, of which one is new and one has grown at the second."""

import numpy as np
import SimpleITK as sitk

from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.datasets.phantom import draw_phantom
from support.dicom_files import FLAIR, make_series, save_series

# LPS positions in the white matter of the synthetic head.
STAYS, GROWS, COMES = (-30, -30, 20), (-30, 25, 22), (28, 35, 20)
RADII_MM = {"20230301": {STAYS: 5, GROWS: 4}, "20240415": {STAYS: 5, GROWS: 8, COMES: 5}}


def save_two_visits(folder, name="Synthetic^Visits", patient_id="DEMO-2"):
    grid = Grid.of(flair := draw_phantom().scans[Sequence.FLAIR])
    positions = grid.positions_mm(np.moveaxis(np.indices(grid.shape)[::-1], 0, -1))
    for date, radii in RADII_MM.items():
        voxels = sitk.GetArrayFromImage(flair).astype(float)
        for centre, radius in radii.items():
            inside = np.linalg.norm(positions - centre, axis=-1) < radius
            voxels[inside] = 0.3 * voxels[inside] + 480
        voxels = np.abs(voxels + np.random.default_rng(int(date)).normal(0, 6, grid.shape)).astype(np.int16)
        tags = {"PatientName": name, "PatientID": patient_id, "StudyDate": date, "StudyDescription": "Brain"}
        save_series(folder / date, make_series(1, voxels.T, grid.ijk_to_ras, patient_id + date, **FLAIR, **tags))
