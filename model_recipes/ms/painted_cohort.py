"""A synthetic MS cohort: real lesion shapes, painted on the mirrored healthy halves of glioma patients."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy import ndimage, special

from model_recipes.derived_cases import Row, healthy_columns, saved
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.core.shapes import connected_components
from SlicerPrepAblation.datasets.cases import Case
from SlicerPrepAblation.datasets.references import read_reference
from SlicerPrepAblation.preprocessing.case_state import CaseState
from SlicerPrepAblation.preprocessing.steps.atlas import Atlas
from SlicerPrepAblation.training.splits import split_cases

# As shares of the brain's median signal.
FLAIR_GAIN = (0.25, 0.7)
T1_LOSS = (0.0, 0.4)
CORTEX_GAIN = (0.05, 0.35)
BRIGHTEST_WHITE_MATTER = 1.25
HEAVY_LOAD_SHARE = 0.4


def healthy_brain(case: Case) -> tuple[Grid, np.ndarray, np.ndarray] | None:
    """Return T1 and FLAIR in the atlas's space, with a healthy half mirrored onto the other; `None` if neither is."""
    state = CaseState(case.read((Sequence.T1, Sequence.FLAIR)))
    Atlas(transform="affine").apply(state)
    grid = state.grid
    middle = round(grid.indices(np.zeros(3))[0])
    tumour = read_reference(case).on(grid, state.warp and state.warp.to_patient).labels > 0
    if (columns := healthy_columns(tumour, middle, grid)) is None:
        return None
    brain = state.foreground(Sequence.FLAIR)
    t1, flair = ((np.nan_to_num(state.channel(s)) * brain)[..., columns] for s in state.scans)
    return grid, t1, flair


def like_thin_slices(t1: np.ndarray, flair: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Give a FLAIR the bright cortex, dark fluid and noise of a 3D sequence. The T1 says where the cortex is."""
    brain = flair > 0
    nearby = ndimage.gaussian_filter(t1, 12) / ndimage.gaussian_filter(brain.astype(np.float32), 12).clip(1e-3)
    even = ndimage.gaussian_filter(t1, 0.6) / nearby.clip(1e-3)
    grey, white = np.percentile(even[brain], (35, 75))
    flair = flair / np.median(flair[brain])
    flair = flair * special.expit((flair - 0.55) / 0.08) ** rng.uniform(0, 0.7)
    flair *= 1 + rng.uniform(*CORTEX_GAIN) * ((white - even) / (white - grey)).clip(0, 1)
    return np.abs(flair + rng.normal(0, rng.uniform(0, 0.06), flair.shape)) * brain


def painted(
    t1: np.ndarray, flair: np.ndarray, shapes: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Paint lesions where the shapes lie in neither fluid nor cortex, and return the T1, the FLAIR and the mask."""
    brain = flair > 0
    usual_t1, usual_flair = np.median(t1[brain]), np.median(flair[brain])
    tissue = (ndimage.gaussian_filter(t1, 1) > 0.93 * usual_t1) & (flair > 0.7 * usual_flair)
    flair = like_thin_slices(t1, np.where(tissue, flair.clip(max=BRIGHTEST_WHITE_MATTER * usual_flair), flair), rng)
    usual_flair = np.median(flair[brain])
    if rng.random() < HEAVY_LOAD_SHARE:
        shapes = shapes | (ndimage.gaussian_filter(shapes.astype(np.float32), 2) > 0.15)
    lesions = ndimage.gaussian_filter((shapes & tissue).astype(np.float32), 0.6) > 0.4
    parts, sizes = connected_components(lesions)
    texture = 1 + 4 * ndimage.gaussian_filter(rng.standard_normal(t1.shape, np.float32), 2.5)
    blur = rng.uniform(0.5, 1.1)

    def profile(strengths: tuple[float, float]) -> np.ndarray:
        own = rng.uniform(*strengths) * rng.uniform(0.7, 1.3, len(sizes)).astype(np.float32)
        return ndimage.gaussian_filter(own[parts] * lesions, blur) * texture * brain

    return t1 * (1 - profile(T1_LOSS).clip(max=0.7)), flair + usual_flair * profile(FLAIR_GAIN), lesions


def saved_with_lesions(case: str, grid: Grid, volumes: tuple[np.ndarray, ...], output: Path) -> Row:
    """Write a case's T1, FLAIR and lesion mask, and return its row in the cohort table."""
    return saved(case, grid, dict(zip(("t1", "flair", "seg"), volumes, strict=True)), "binary", output)


def write_painted_cohort(
    gliomas: list[Case], shapes: list[Path], output: Path, on_notice: Callable[[str], None]
) -> list[Row]:
    """Paint each lesion mask in `shapes` on the next training patient who has a healthy half."""
    rows: list[Row] = []
    for case in split_cases(gliomas)[0]:
        try:
            found = healthy_brain(case)
        except InputError as error:
            on_notice(f"{case.name} is left out: {error}")
            continue
        if found is None:
            continue
        (grid, t1, flair), rng = found, np.random.default_rng(len(rows))
        own = grid.sample(sitk.ReadImage(shapes[len(rows)], sitk.sitkFloat32)) > 0.5
        rows.append(
            saved_with_lesions(case.name, grid, painted(t1, flair, own[..., :: rng.choice([-1, 1])], rng), output)
        )
        if len(rows) == len(shapes):
            break
    if not rows:
        raise InputError("No training patient of the glioma cohort has a half without tumour. Give a larger cohort.")
    return rows
