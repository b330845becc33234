"""NIfTI files, placed where Slicer places them.

nibabel reads them because ITK's reader accepts a truncated file, and makes up the missing voxels.
"""

from pathlib import Path

import nibabel
import numpy as np

from SlicerPrepAblation.data.grid import Grid
from SlicerPrepAblation.data.limits import MAX_SHEAR, NO_ORIENTATION, shear_of
from SlicerPrepAblation.errors import InputError

_ITK_SHEAR_TOLERANCE = 1e-4
_SCANNER_SPACE = 1
_MM_PER_UNIT = {"meter": 1000.0, "micron": 0.001}


def read_header(path: Path) -> tuple[Grid, int]:
    """The grid, and the number of volumes on it."""
    header = _open(path).header
    shape = (*map(int, header.get_data_shape()), 1, 1)
    scale = _MM_PER_UNIT.get(header.get_xyzt_units()[0], 1.0)
    ijk_to_lps = np.diag([-scale, -scale, scale, 1]) @ _ijk_to_ras(header)
    return Grid.from_affine(shape[:3], ijk_to_lps), int(np.prod(shape[3:]))


def read_voxels(path: Path) -> np.ndarray:
    """All volumes, as [volume, k, j, i]."""
    voxels = np.asanyarray(_open(path).dataobj)
    return voxels.T.reshape(-1, *(*voxels.shape, 1, 1)[2::-1])


def _open(path: Path) -> nibabel.Nifti1Image:
    image = nibabel.load(path, mmap=False)
    if not isinstance(image, nibabel.Nifti1Image):
        raise InputError("it is not a NIfTI volume. Export the image again.")
    return image


def _ijk_to_ras(header: nibabel.Nifti1Header) -> np.ndarray:
    """Of a header's two placements, the one that Slicer takes: the sform if it is rigid and either
    alone or in scanner space, else the qform.
    """
    (qform, _), (sform, sform_code) = header.get_qform(coded=True), header.get_sform(coded=True)
    if sform is None:
        if qform is None:
            raise InputError(NO_ORIENTATION)
        return qform

    spacing = np.linalg.norm(sform[:3, :3], axis=0)
    if not (np.isfinite(sform).all() and spacing.all()):
        raise InputError("its header has no usable voxel size or position. Export the image again.")
    if (shear := shear_of(sform[:3, :3] / spacing)) > MAX_SHEAR:
        return sform  # To be refused: the qform would only hide the shear.
    same_spacing = np.allclose(spacing, header["pixdim"][1:4], rtol=1e-2)
    if qform is not None and (sform_code != _SCANNER_SPACE or shear > _ITK_SHEAR_TOLERANCE or not same_spacing):
        return qform
    if not same_spacing:
        raise InputError(
            "its header gives two different voxel sizes (in pixdim and in the sform), so volumes would be a guess. "
            "Correct the header, or convert the image again from DICOM."
        )
    return sform
