"""A second visit made from a first: the same head, turned by 5 degrees, with new noise and another bias field."""

import numpy as np
import SimpleITK as sitk

from SlicerPrepAblation.core.grid import Grid

DEGREES, SHIFT_MM = 5, 3
# As shares of the head's median signal.
NOISE, BIAS = 0.03, 0.15


def motion_of(image, rng):
    """A rigid transform from positions in the new scan to those in `image`, about a random axis."""
    axis, shift = (vector / np.linalg.norm(vector) for vector in rng.normal(size=(2, 3)))
    motion = sitk.VersorRigid3DTransform()
    motion.SetCenter(Grid.of(image).corners_mm().mean(axis=0).tolist())
    motion.SetRotation(axis.tolist(), np.radians(DEGREES))
    motion.SetTranslation((SHIFT_MM * shift).tolist())
    return motion


def rescanned(image, motion, rng):
    grid = Grid.of(image)
    voxels = grid.sample(sitk.Cast(image, sitk.sitkFloat32), motion)
    k, j, i = np.ix_(*(np.linspace(-1, 1, side, dtype=np.float32) for side in grid.shape))
    a, b, c, d = BIAS * rng.uniform(-1, 1, 4).astype(np.float32)
    usual = np.median(voxels[voxels > voxels.mean()])
    noise = NOISE * usual * rng.standard_normal(grid.shape, np.float32) * (voxels != 0)
    return grid.image(np.abs(voxels * np.exp(a * k + b * j + c * i + d * (i * i + j * j)) + noise))


def write_rescan(scans, folder, seed):
    """Write a new visit of the images in the files `scans`, by sequence, and return its files."""
    folder.mkdir(parents=True)
    rng, images = np.random.default_rng(seed), {name: sitk.ReadImage(path) for name, path in scans.items()}
    motion = motion_of(next(iter(images.values())), rng)
    for name, image in images.items():
        sitk.WriteImage(rescanned(image, motion, rng), folder / f"{name}.nii")
    return {name: folder / f"{name}.nii" for name in scans}


def write_visits(path, visits):
    """Write a cohort table from rows of a patient, a case, a date and the files of its scans."""
    sequences = sorted({name for *_, scans in visits for name in scans})
    lines = [[*names, *(str(scans.get(name, "")) for name in sequences)] for *names, scans in visits]
    path.write_text("\n".join(map(",".join, [["patient", "case", "date", *sequences], *lines])), encoding="utf-8")
    return path


def swollen(image, centre_mm, radius_mm, factor):
    """The image with all that lies within `radius_mm` of a point enlarged by `factor`, and the rest pushed aside."""
    grid = Grid.of(image)
    coarse = grid.with_spacing(4)
    offsets = coarse.positions_mm(np.moveaxis(np.indices(coarse.shape)[::-1], 0, -1)) - centre_mm
    fading = np.interp(np.linalg.norm(offsets, axis=-1), (factor * radius_mm, factor * radius_mm + 25), (1, 0))
    field = sitk.GetImageFromArray(offsets * (fading * (1 / factor - 1))[..., None], isVector=True)
    field.CopyInformation(coarse.image(fading))
    return grid.image(grid.sample(image, sitk.DisplacementFieldTransform(field)))
