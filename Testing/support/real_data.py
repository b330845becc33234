"""The public scans beside the checkout."""

from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parents[2]
DATA = REPOSITORY.parent / "shared" / "data"
SEQUENCES = ("t1", "t1ce", "t2", "flair")
RAW_HEAD = DATA / "heads" / "glioma_tcga_fg_6692"
SMALL_CASE = DATA / "glioma_2mm" / "Brats18_TCIA02_606_1"
OTHER_SMALL_CASE = DATA / "glioma_2mm" / "Brats18_CBICA_AQO_1"
NEMA = DATA / "dicom" / "nema_enhanced_tumour_study"

needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="the real scans in ../shared/data are absent")


def files_of(folder):
    return {sequence: folder / f"{sequence}.nii.gz" for sequence in SEQUENCES}


def flags(files):
    return [word for sequence, path in files.items() for word in (f"--{sequence}", path)]
