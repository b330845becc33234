"""The bundled glioma network on a small, aligned part of the synthetic head, for tests of what is done with a mask."""

import functools
import json
import shutil

import SimpleITK as sitk

from SlicerPrepAblation.core.grid import Grid, bounding_box
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.datasets.phantom import draw_phantom
from SlicerPrepAblation.models.locations import BUNDLED

MARGIN_VOXELS = 22


@functools.cache
def tumour_scans():
    """The four sequences around the tumour, on one grid."""
    phantom = draw_phantom()
    grid = Grid.of(phantom.scans[Sequence.T1CE]).cropped(bounding_box(phantom.truth.labels > 0, MARGIN_VOXELS))
    return {sequence: grid.image(grid.sample(scan).astype("int16")) for sequence, scan in phantom.scans.items()}


def save_tumour_scans(folder):
    folder.mkdir()
    for sequence, image in tumour_scans().items():
        sitk.WriteImage(image, folder / f"{sequence}.nii")
    return folder


def save_quick_model(folder, **changes):
    """The glioma model with a recipe that neither aligns nor strips, and any other changes to its card."""
    card = shutil.copytree(BUNDLED / "glioma", folder) / "card.json"
    content = json.loads(card.read_text()) | changes
    content["recipe"] = [step for step in content["recipe"] if step["step"] not in ("align", "strip")]
    card.write_text(json.dumps(content))
    return folder
