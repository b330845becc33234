"""A simulated copy of the 2 mm cohort, in which each patient has other voxel sizes and another pose.

python -m benchmarks.varied_cohort OUTPUT
"""

import sys
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy import ndimage
from scipy.spatial.transform import Rotation
from support.real_data import DATA

from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.datasets.inputs import find_cases
from SlicerPrepAblation.datasets.references import read_reference
from SlicerPrepAblation.io.tables import write_table

IN_PLANE_MM = (1.5, 3.0)
SLICE_MM = (2.0, 6.0)
MAX_DEGREES = 20
FIELD_MM = (180, 220, 180)


def acquired(image, grid, pose):
    """The image as a scanner would take it on `grid`, with the head in `pose`."""
    own = Grid.of(image)
    voxels = sitk.GetArrayFromImage(image)
    blur = np.sqrt(np.maximum((np.array(grid.spacing_mm) / own.spacing_mm) ** 2 - 1, 0) / 12)[::-1]
    return grid.sample(own.image(ndimage.gaussian_filter(voxels, blur)), pose)


def main(output):
    rows = []
    for number, case in enumerate(find_cases(DATA / "glioma_2mm" / "cohort.csv")):
        rng, images, mask = np.random.default_rng(number), case.read(tuple(Sequence)), read_reference(case)
        spacing = np.array([*[rng.uniform(*IN_PLANE_MM)] * 2, rng.uniform(*SLICE_MM)])
        size = np.ceil(FIELD_MM / spacing).astype(int)
        centre = mask.grid.positions_mm((np.array(mask.grid.size) - 1) / 2)
        grid = Grid(
            tuple(size.tolist()), tuple(spacing), tuple(centre - (size - 1) * spacing / 2), (1, 0, 0, 0, 1, 0, 0, 0, 1)
        )
        turn = Rotation.from_euler("xyz", rng.uniform(-MAX_DEGREES, MAX_DEGREES, 3), degrees=True)
        pose = sitk.AffineTransform(turn.as_matrix().ravel().tolist(), (0, 0, 0), centre.tolist())
        # One brain mask for all sequences, as the originals have.
        brain = (
            grid.sample(mask.grid.image((mask.grid.sample(images[Sequence.T1CE]) > 0).astype(np.float32)), pose) > 0.5
        )
        volumes = {sequence: acquired(image, grid, pose) * brain for sequence, image in images.items()}
        (output / case.name).mkdir(parents=True)
        for name, voxels in (volumes | {"seg": mask.on(grid, pose).labels}).items():
            sitk.WriteImage(grid.image(voxels), str(output / case.name / f"{name}.nii.gz"), True, 1)
        files = {name: f"{case.name}/{name}.nii.gz" for name in (*Sequence, "seg")}
        rows.append({"case": case.name, **files, "labels": "brats2023", **case.columns})
    write_table(output / "cohort.csv", list(rows[0]), rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
