"""The work of `demo`: writing the built-in synthetic study as files, for `segment` to read."""

from pathlib import Path

from SlicerPrepAblation.datasets.cases import Case
from SlicerPrepAblation.datasets.phantom import draw_phantom
from SlicerPrepAblation.io.volumes import ImageFile, write_image
from SlicerPrepAblation.storage.atomic import replacing

DEMO_CASE = "synthetic-demo"


def write_demo_case(output: Path) -> Case:
    """Write the scans and the true mask to a folder in `output`. Files that are already there are left alone."""
    folder, phantom = output / f"{DEMO_CASE}-scans", draw_phantom()
    for name, image in [*phantom.scans.items(), ("seg", phantom.truth.image())]:
        if not (path := folder / f"synthetic_{name}.nii.gz").exists():
            with replacing(path) as draft:
                write_image(image, draft)
    scans = {sequence: ImageFile(folder / f"synthetic_{sequence}.nii.gz") for sequence in phantom.scans}
    return Case(DEMO_CASE, scans, folder / "synthetic_seg.nii.gz", "brats2023", synthetic=True)
