"""The records that release 0.1.0 stored."""

import tarfile
from pathlib import Path

VOXEL_ML = 6.5 * 6.5 * 8 / 1000


def unpack(folder):
    with tarfile.open(Path(__file__).parents[1] / "released" / "0.1.0.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder
