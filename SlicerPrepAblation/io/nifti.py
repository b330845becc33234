"""NIfTI files, placed where Slicer places them, and FreeSurfer's MGH files.

nibabel reads them because ITK's reader accepts a truncated file, and makes up the missing voxels.
ISA-L unzips them, in under half of zlib's time.
"""

from io import BufferedIOBase
from pathlib import Path

import numpy as np
from isal import igzip, isal_zlib

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.limits import NO_ORIENTATION
from SlicerPrepAblation.core.shear import SLIGHT_SHEAR, shear_of
from SlicerPrepAblation.io.imports import hiding

# nibabel would import pydicom, which takes longer than nibabel itself, for a header extension that nothing here reads.
with hiding("pydicom"):
    import nibabel
    from nibabel.arrayproxy import ArrayProxy
    from nibabel.filebasedimages import ImageFileError
    from nibabel.spatialimages import HeaderDataError

# isal's type stubs declare its error as an instance.
ERRORS: tuple[type[Exception], ...] = (ImageFileError, HeaderDataError, isal_zlib.error)  # type: ignore[assignment]
_ITK_SHEAR_TOLERANCE = 1e-4
_SCANNER_SPACE = 1
_MM_PER_UNIT = {"meter": 1000.0, "micron": 0.001}
_MGH_ORIENTATION_FLAG = slice(28, 30)
_TRANSFORM_FIELDS = (
    *("qform_code", "quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
    *("sform_code", "srow_x", "srow_y", "srow_z"),
)


def read_header(path: Path) -> tuple[Grid, int]:
    """Read a file's grid, and the number of volumes on it."""
    image = _open(path)
    shape = (*map(int, image.shape), 1, 1)
    if isinstance(image, nibabel.MGHImage):
        scale, ijk_to_ras = 1.0, image.affine
    else:
        scale, ijk_to_ras = _MM_PER_UNIT.get(image.header.get_xyzt_units()[0], 1.0), _ijk_to_ras(image.header)
    return Grid.from_affine(shape[:3], np.diag([-scale, -scale, scale, 1]) @ ijk_to_ras), int(np.prod(shape[3:]))


def read_voxels(path: Path) -> np.ndarray:
    """Read all of a file's volumes, as [volume, k, j, i], with any slope and intercept applied."""
    stored = _open(path).dataobj
    assert isinstance(stored, ArrayProxy)
    with open_unzipped(Path(stored.file_like)) as file:
        layout = (stored.shape, stored.dtype, stored.offset, stored.slope, stored.inter)
        voxels = np.asanyarray(ArrayProxy(file, layout, mmap=False))
    return voxels.T.reshape(-1, *(*voxels.shape, 1, 1)[2::-1])


def rewrite_like(path: Path, voxels: np.ndarray, scan: Path) -> None:
    """Give the NIfTI file at `path` the qform and sform of `scan`, and `voxels` [k, j, i], which lie on its grid.

    Readers differ in which of the two they go by, so only a file with both lies on the scan in all of them.
    """
    header, theirs = nibabel.Nifti1Image.from_filename(path).header, _open(scan).header
    if not isinstance(theirs, nibabel.Nifti1Header):
        return
    is_same_handed = header["pixdim"][0] == theirs["pixdim"][0]
    if is_same_handed and all(np.allclose(header[key], theirs[key], rtol=0, atol=1e-6) for key in _TRANSFORM_FIELDS):
        return
    for field in _TRANSFORM_FIELDS:
        header[field] = theirs[field]
    header["pixdim"][:4] = theirs["pixdim"][:4]
    header.set_xyzt_units(theirs.get_xyzt_units()[0])
    content = nibabel.Nifti1Image(voxels.T, None, header).to_bytes()
    path.write_bytes(igzip.compress(content, 1, mtime=0) if path.suffix.lower() == ".gz" else content)


def open_unzipped(path: Path) -> BufferedIOBase:
    """Open a file for reading, through gzip if its name says that it is compressed."""
    return igzip.open(path) if path.suffix.lower() in (".gz", ".mgz") else path.open("rb")


def _open(path: Path) -> nibabel.Nifti1Pair | nibabel.MGHImage:
    image = nibabel.load(path, mmap=False)
    if isinstance(image, nibabel.Nifti1Pair):
        return image
    if isinstance(image, nibabel.MGHImage):
        with open_unzipped(path) as file:  # Without the flag, nibabel makes up an orientation.
            if any(file.read(_MGH_ORIENTATION_FLAG.stop)[_MGH_ORIENTATION_FLAG]):
                return image
    if isinstance(image, nibabel.AnalyzeImage | nibabel.MGHImage):
        raise InputError(NO_ORIENTATION)
    raise InputError("it is not a NIfTI volume. Export the image again.")


def _ijk_to_ras(header: nibabel.Nifti1Header) -> np.ndarray:
    """Choose between a header's qform and sform as Slicer does.

    That is the sform if it is rigid and either alone or in scanner space, and else the qform. Only an sform can hold a
    shear, so a sheared one is taken too.
    """
    (qform, _), (sform, sform_code) = header.get_qform(coded=True), header.get_sform(coded=True)
    if sform is None:
        if qform is None:
            raise InputError(NO_ORIENTATION)
        return qform

    spacing, stated = np.linalg.norm(sform[:3, :3], axis=0), header["pixdim"][1:4]
    if not (np.isfinite(sform).all() and spacing.all()):
        raise InputError("its header has no usable voxel size or position. Export the image again.")
    shear = shear_of(sform[:3, :3] / spacing)
    same_spacing = np.allclose(spacing, stated, rtol=1e-2)
    # An sform that also changes the voxels' size is a registration to an atlas, and would give the atlas's volumes.
    same_volume = np.isclose(abs(np.linalg.det(sform[:3, :3])), stated.prod(), rtol=1e-2)
    if shear > SLIGHT_SHEAR and (same_spacing or same_volume):
        return sform
    if qform is not None and (sform_code != _SCANNER_SPACE or shear > _ITK_SHEAR_TOLERANCE or not same_spacing):
        return qform
    if not same_spacing:
        raise InputError(
            "its header gives two different voxel sizes (in pixdim and in the sform), so volumes would be a guess. "
            "Correct the header, or convert the image again from DICOM."
        )
    return sform
