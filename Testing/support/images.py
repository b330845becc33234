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
