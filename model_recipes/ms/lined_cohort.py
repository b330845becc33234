"""The painted cohort as later MS leaves it: with wider ventricles, and confluent lesions that line them.

Without these, a network takes whatever is bright and touches fluid for cortex.
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from model_recipes.derived_cases import Row, derived_cohort
from model_recipes.ms.painted_cohort import saved_with_lesions, write_painted_cohort
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.datasets.cases import Case
from SlicerPrepAblation.datasets.references import read_reference

VENTRICLE_DEPTH_MM = 22
WIDENING_MM = (0, 4)
LINING_MM = (-5, 6)  # Below 0, the ventricles have hardly any.
# As multiples of the cortex's FLAIR signal and of the brain's median T1 signal.
FLAIR_LEVEL = (1.08, 1.35)
T1_LEVEL = (0.7, 1.1)


def lesion_frequency(shapes: list[Path], grid: Grid) -> np.ndarray:
    """Map how often the masks in `shapes` have a lesion at each place, from 0 to 1."""
    counts = sum(
        (grid.sample(sitk.ReadImage(path, sitk.sitkFloat32)) for path in shapes), np.zeros(grid.shape, np.float32)
    )
    smooth = ndimage.gaussian_filter(counts + counts[..., ::-1], 4)
    return (2 * smooth / smooth.max()).clip(max=1)


def waves(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Draw smooth noise with a standard deviation of 1."""
    noise = ndimage.gaussian_filter(rng.standard_normal(shape, np.float32), 4)
    return noise / noise.std()


def blend(image: np.ndarray, level: np.ndarray | float, where: np.ndarray) -> np.ndarray:
    """Set an image to `level` inside `where`, with a soft edge."""
    return image + (level - image) * ndimage.gaussian_filter(where.astype(np.float32), 0.6)


def lined(
    t1: np.ndarray, flair: np.ndarray, lesions: np.ndarray, frequency: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Widen the ventricles and line them with lesions, and return the T1, the FLAIR and the mask."""
    brain = flair > 0
    (usual_flair, cortex), usual_t1 = np.percentile(flair[brain], (50, 90)), np.median(t1[brain])
    deep = ndimage.distance_transform_edt(ndimage.binary_fill_holes(brain)) > VENTRICLE_DEPTH_MM
    fluid = ndimage.gaussian_filter(flair, 1) < 0.7 * usual_flair
    if not (ventricles := fluid & deep & (frequency > 0.2)).any():
        return t1, flair, lesions
    beyond = ndimage.distance_transform_edt(~ventricles) - rng.uniform(*WIDENING_MM)
    lining = beyond < (rng.uniform(*LINING_MM) + 3 * waves(t1.shape, rng)) * frequency
    lesions = (lesions | lining & ~fluid) & (beyond > 0)
    texture = waves(t1.shape, rng)
    flair = blend(flair, np.maximum(flair, cortex * rng.uniform(*FLAIR_LEVEL) * (1 + 0.05 * texture)), lesions)
    t1 = blend(t1, np.minimum(t1, usual_t1 * rng.uniform(*T1_LEVEL) * (1 - 0.1 * texture)), lesions)
    darkest = (usual_t1 * rng.uniform(0.2, 0.5), usual_flair * rng.uniform(0.05, 0.4))
    t1, flair = (blend(image, level, beyond <= 0) * brain for image, level in zip((t1, flair), darkest, strict=True))
    return t1, flair, lesions


def write_lined_cohort(cases: list[Case], shapes: list[Path], output: Path) -> list[Row]:
    """Write a copy of each painted case with lined ventricles."""
    rows = []
    grid = Grid.of(read_reference(cases[0]).image())
    frequency = lesion_frequency(shapes, grid)
    for number, case in enumerate(cases):
        t1, flair = (grid.sample(image) for image in case.read((Sequence.T1, Sequence.FLAIR)).values())
        lesions, rng = read_reference(case).on(grid).labels > 0, np.random.default_rng([1, number])
        rows.append(saved_with_lesions(case.name, grid, lined(t1, flair, lesions, frequency, rng), output))
    return rows


def synthetic_cases(gliomas: list[Case], shapes: Path, work: Path, on_notice: Callable[[str], None]) -> list[Case]:
    """Return the synthetic MS cases in `work`, which are first painted and lined if it lacks them."""
    if not (masks := sorted(shapes.glob("*.nii.gz"))):
        raise InputError(f"{shapes} has no .nii.gz files. Give a folder of lesion masks in MNI space.")
    painted = derived_cohort(work / "painted", lambda folder: write_painted_cohort(gliomas, masks, folder, on_notice))
    return derived_cohort(work / "lined", lambda folder: write_lined_cohort(painted, masks, folder))
