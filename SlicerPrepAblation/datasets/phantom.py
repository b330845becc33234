"""A synthetic head with a ring-enhancing tumour, drawn from formulas. It shows no patient."""

from typing import NamedTuple

import numpy as np
import SimpleITK as sitk
from scipy import ndimage
from scipy.spatial.transform import Rotation

from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.label_schemes import ENHANCING, GLIOMA, NECROSIS, OEDEMA
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.core.sequences import Sequence

_GRID = Grid((128, 152, 124), (1.5, 1.5, 1.5), (-95.0, -113.0, -98.0), (1, 0, 0, 0, 1, 0, 0, 0, 1))
_TUMOUR_MM = (30, -22, 24)
_SIGNAL = {  # T1, T1CE, T2, FLAIR
    "scalp": (850, 950, 520, 560),
    "bone": (60, 70, 40, 40),
    "fluid": (150, 160, 1000, 90),
    "grey": (400, 430, 480, 440),
    "white": (540, 550, 340, 350),
    "oedema": (400, 420, 720, 700),
    "enhancing": (370, 950, 600, 590),
    "necrosis": (260, 290, 880, 520),
}
# Each sequence's voxel size in mm, and how the head had turned (degrees) and moved (mm) when it was taken.
_ACQUISITIONS = {
    Sequence.T1: ((1.2, 1.2, 2.0), (0, 0, 3), (2, -1, 1)),
    Sequence.T1CE: ((1.2, 1.2, 1.5), (0, 0, 0), (0, 0, 0)),
    Sequence.T2: ((1.0, 1.0, 4.0), (-3, 1, 0), (-1, 2, 3)),
    Sequence.FLAIR: ((1.0, 1.0, 4.0), (2, -2, -4), (3, 1, -2)),
}


class Phantom(NamedTuple):
    """The scans of a synthetic case, and its true mask."""

    scans: dict[Sequence, sitk.Image]
    truth: Mask


def draw_phantom() -> Phantom:
    """Draw four unaligned scans of a whole head, and the true mask on the T1CE's grid."""
    rng = np.random.default_rng(0)
    tissues = _tissues(rng)
    scans = {}
    for column, (sequence, (spacing_mm, degrees, shift_mm)) in enumerate(_ACQUISITIONS.items()):
        signal = np.zeros(_GRID.shape, np.float32)
        for name, inside in tissues.items():
            signal[inside] = _SIGNAL[name][column]
        signal *= 1 + 0.035 * _noise(rng, 3)
        blurred = ndimage.gaussian_filter(signal, np.maximum(np.array(spacing_mm[::-1]) / 4.5, 0.6))
        motion = sitk.Euler3DTransform()
        motion.SetMatrix(Rotation.from_euler("xyz", degrees, degrees=True).as_matrix().ravel().tolist())
        motion.SetTranslation(shift_mm)
        grid = _GRID.with_spacing(spacing_mm)
        voxels = np.hypot(grid.sample(_GRID.image(blurred), motion) + rng.normal(0, 14, grid.shape), 10)
        scans[sequence] = grid.image(voxels.astype(np.int16))

    labels = np.zeros(_GRID.shape, np.uint8)
    for segment in (OEDEMA, ENHANCING, NECROSIS):
        labels[tissues[segment.key]] = segment.value
    return Phantom(scans, Mask(labels, _GRID, GLIOMA).on(Grid.of(scans[Sequence.T1CE])))


def _noise(rng: np.random.Generator, scale_mm: float) -> np.ndarray:
    field = ndimage.gaussian_filter(rng.standard_normal(_GRID.shape, np.float32), scale_mm / 1.5, mode="wrap")
    return field / field.std()


def _tissues(rng: np.random.Generator) -> dict[str, np.ndarray]:
    """A mask for each tissue; later ones are painted over earlier ones."""
    z, y, x = np.ix_(*(_GRID.origin_mm[axis] + 1.5 * np.arange(_GRID.size[axis]) for axis in (2, 1, 0)))

    def ellipsoid(centre: tuple[float, ...], radii: tuple[float, ...]) -> np.ndarray:
        offsets = (np.square((along - at) / radius) for along, at, radius in zip((x, y, z), centre, radii, strict=True))
        return np.sqrt(np.asarray(sum(offsets)))

    cerebrum = (ellipsoid((0, 0, 8), (67, 85, 62)) < 1) & (z > -28 - 0.25 * np.minimum(y + 20, 0))
    inside_skull = cerebrum | (ellipsoid((0, 42, -36), (46, 32, 24)) < 1) | (ellipsoid((0, 8, -38), (14, 14, 30)) < 1)
    depth_mm = 1.5 * (ndimage.distance_transform_edt(inside_skull) - ndimage.distance_transform_edt(~inside_skull))
    face = (ellipsoid((0, -30, -55), (62, 66, 60)) < 1) | (ellipsoid((0, 20, -90), (56, 58, 70)) < 1)
    folds = np.abs(_noise(rng, 5))
    brain = depth_mm > 2
    ventricles = np.minimum(*(ellipsoid((side * 10, 2, 14), (6, 32, 9)) for side in (-1, 1))) < 1
    fissure = (np.abs(x) < 1) & ((z > 28) | (np.abs(y) > 42)) & cerebrum
    distance = ellipsoid(_TUMOUR_MM, (17, 20, 16)) + 0.09 * _noise(rng, 5)
    return {
        "scalp": (depth_mm > -13) | face,
        "bone": depth_mm > -7,
        "grey": brain,
        "white": (depth_mm > 5) & ((folds > 0.45) | (depth_mm > 22)),
        "fluid": (inside_skull & ~brain) | (brain & (folds < 0.1) & (depth_mm < 17)) | ventricles | fissure,
        "oedema": brain & ~ventricles & (distance + 0.14 * _noise(rng, 4) < 1.5) | (distance < 1),
        "enhancing": distance < 1,
        "necrosis": distance + 0.07 * _noise(rng, 3) < 0.65,
    }
