"""Small images that are asymmetric, anisotropic and oblique, so that no flip or swap can hide."""

import nibabel
import numpy as np
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

SHAPE = (20, 24, 12)


def oblique_affine():
    affine = np.eye(4)
    affine[:3, :3] = Rotation.from_euler("xyz", [10, -7, 15], degrees=True).as_matrix() * [2.0, 2.5, 4.0]
    affine[:3, 3] = [-21, 33, 8]
    return affine


def noise(seed=0, shape=SHAPE):
    return np.random.default_rng(seed).integers(1, 1000, shape).astype(np.int16)


def ramp(affine_ras):
    """Voxels [i, j, k] whose values tell where they lie."""
    ras = nibabel.affines.apply_affine(affine_ras, np.indices(SHAPE).transpose(1, 2, 3, 0))
    return (5000 + ras @ [10, 20, 30]).round().astype(np.int16)


def assert_is_ramp(image, affine_ras):
    """That `image` has right angles and the voxel volume of the affine, and holds all of its `ramp` in place."""
    axes = np.reshape(image.GetDirection(), (3, 3))
    assert np.allclose(axes.T @ axes, np.eye(3))
    assert np.isclose(np.prod(image.GetSpacing()), abs(np.linalg.det(affine_ras)), rtol=1e-4)
    for index in [(2, 2, 0), (3, 17, 5), (17, 21, 11), (17, 2, 11)]:
        position = nibabel.affines.apply_affine(affine_ras, index) * [-1, -1, 1]
        assert abs(image.EvaluateAtPhysicalPoint(position.tolist()) - ramp(affine_ras)[index]) < 1.5


def save_nifti(path, voxels=None, affine=None):
    """Write [i, j, k] voxels with nibabel."""
    path.parent.mkdir(parents=True, exist_ok=True)
    image = nibabel.Nifti1Image(noise() if voxels is None else voxels, oblique_affine() if affine is None else affine)
    image.to_filename(path)
    return path


def voxels_of(path):
    return sitk.GetArrayFromImage(sitk.ReadImage(str(path)))


def dice(first, second):
    return 2 * np.sum(first & second) / (np.sum(first) + np.sum(second))


def region_dice(first, second):
    """Dice of WT, TC and ET between two label maps in the BraTS 2023 convention."""
    return [dice(np.isin(first, values), np.isin(second, values)) for values in ((1, 2, 3), (1, 3), (3,))]
