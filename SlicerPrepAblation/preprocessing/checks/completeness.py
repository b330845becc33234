"""Whether a case's scans show one whole brain. Where they don't, a mask looks right and its volume is wrong."""

from typing import NamedTuple

import numpy as np
import scipy
import SimpleITK as sitk
from scipy import ndimage

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.grid import Grid, bounding_box
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.core.shapes import dilated, eroded, filled, largest_component, outline
from SlicerPrepAblation.datasets.coverage import Coverage, Cut
from SlicerPrepAblation.preprocessing.case_state import CaseState
from SlicerPrepAblation.preprocessing.scan import Scan

STEP_MM = 2
# A brain mask may stop this far short of a scan's end.
REACH_VOXELS = 3
# A slice is blank if it has this little of the signal on either side of it, where that is a real part of the head.
BLANK_SIGNAL, HEAD_SIGNAL = 0.15, 0.1
MIN_HOLE_ML = 1
# A brain's own surface tapers: its last slice has a far smaller share of the area three slices further in.
# In a head the limit can be lower, as a scan that ends next to the brain is itself a sign.
ABRUPT_IF_STRIPPED, ABRUPT_IN_A_HEAD = 0.6, 0.35
MIN_CUT_CM2 = 3
# A ball that is cut at this share of its widest section has lost a seventh of its volume.
PARTIAL_SECTION = 0.72
# Past this share of the widest section, a cut accounts for a brain that seems small.
SHORTENING_SECTION = 0.4
# Volume in mL, then width, length and height in mm.
POSSIBLE_SIZE = ((720, 2200), (95, 185), (105, 225), (97, 182))
USUAL_SIZE = ((850, 2050), (105, 170), (115, 205), (105, 168))
MAX_LESION_SHARE, MAX_GLIOMA_ML = 0.35, 450


class Completeness(NamedTuple):
    """Which parts of the brain the scans cover, any reasons to review the result, and the brain's volume."""

    coverage: Coverage
    doubts: list[str]
    brain_ml: float | None = None


def check_slices(scan: Scan) -> None:
    """Refuse a scan with blank slices inside the head. Slices of NaN have been read as zeros."""
    voxels = sitk.GetArrayViewFromImage(scan.image)
    for axis, plane in enumerate(("axial", "coronal", "sagittal")):
        slices = np.moveaxis(voxels, axis, 0)[:, ::4, ::4]
        signal = np.abs(slices - scan.background).mean(axis=(1, 2)) * (np.ptp(slices, axis=(1, 2)) > 0)
        flanks = np.minimum(np.maximum.accumulate(signal), np.maximum.accumulate(signal[::-1])[::-1])
        if blank := np.count_nonzero((signal < BLANK_SIGNAL * flanks) & (flanks > HEAD_SIGNAL * signal.max())):
            raise InputError(
                f"{scan.sequence.name}: {blank} {plane} slice(s) inside the head are blank or NaN, so any volume would "
                "be wrong. Export the scan again, or do without it by listing the others after --sequences."
            )


def examine(state: CaseState) -> Completeness:
    """Find what the scans lack of the brain, for a case in patient space. A brain of impossible size is refused."""
    if state.brain is None and not state.reference.has_found_brain:
        return Completeness(Coverage(), [])
    whole = state.reference.grid.with_spacing(STEP_MM)
    brain = state.estimated_brain(whole)
    grid, brain = whole.cropped(box := bounding_box(brain, REACH_VOXELS + 1)), brain[box]
    closed = dilated(np.pad(filled(brain), 4), 3)
    core = eroded(closed, 6)[4:-4, 4:-4, 4:-4]

    doubts, cuts, is_partial, ends_inside = [], [], False, False
    # The mask ends where the reference does, and its outline is told by the FLAIR or else the T2.
    outlining = [sequence for sequence in (Sequence.FLAIR, Sequence.T2) if sequence in state.scans][:1]
    for sequence, scan in state.scans.items():
        if (hole_ml := _hole_ml(state, scan, grid, core)) >= MIN_HOLE_ML:
            doubts.append(
                f"{hole_ml:.0f} mL inside the brain are blank or NaN in the {sequence.name}. Export it again."
            )
            is_partial = True
        if scan is state.reference or sequence in outlining:
            found = _cuts(state, scan, grid, brain)
            cuts += [cut for cut, _ in found]
            if any(section >= PARTIAL_SECTION for _, section in found):
                doubts.append(f"the {sequence.name} ends well inside the brain. A lesion in the rest would be missed.")
                is_partial = True
            ends_inside |= scan is state.reference and any(section >= SHORTENING_SECTION for _, section in found)
    # A stripped scan's own mask may hold much fluid and dura, so the size is always that of the estimate.
    estimate = largest_component(whole.sample(state.reference.brain) > 0.5)
    doubts += _check_size(estimate, ends_inside, is_partial=is_partial, is_given=state.given_brain is not None)
    return Completeness(
        Coverage(cuts=tuple(cuts), is_partial=is_partial), doubts, np.count_nonzero(estimate) * grid.voxel_ml
    )


def check_lesion_size(mask: Mask, brain_ml: float | None) -> None:
    """Refuse an impossibly large lesion, which a network may outline in a kind of image that it has never seen."""
    lesion_ml = np.count_nonzero(mask.main_region()) * mask.grid.voxel_ml
    if brain_ml and lesion_ml > max(MAX_LESION_SHARE * brain_ml, MAX_GLIOMA_ML):
        raise InputError(
            f"the model took {lesion_ml:,.0f} of {brain_ml:,.0f} mL for a lesion, which no brain has. "
            "Check that the scans are of a head, and that each is the sequence that it was given as."
        )


def _hole_ml(state: CaseState, scan: Scan, grid: Grid, core: np.ndarray) -> float:
    """The volume of the largest blank hole deep in the brain, with signal on both sides of it.

    Fluid can be as dark, but it fades into the tissue around it, and so does not count.
    """
    voxels = state.to_working_grid(scan.image, grid, scan.sequence, nearest=True, outside=np.nan)
    blank = (voxels == scan.background) | (voxels == 0)
    deep = blank & core
    if np.count_nonzero(deep) * grid.voxel_ml >= MIN_HOLE_ML:
        deep &= np.any([_between(~blank & ~np.isnan(voxels), axis) for axis in range(3)], axis=0)
        # Where the background lies amid the tissue's values, scattered voxels equal it by chance.
        deep = np.any([ndimage.binary_opening(deep, np.ones(np.roll((1, 3, 3), axis))) for axis in range(3)], axis=0)
    if np.count_nonzero(deep) * grid.voxel_ml < MIN_HOLE_ML:
        return 0.0
    hole = largest_component(deep)
    around = voxels[dilated(hole) & ~blank]
    low, usual = np.nanpercentile(np.append(voxels[core & ~blank], scan.background), (0, 50))
    is_abrupt = not around.size or np.nanpercentile(around, 25) - low > 0.5 * (usual - low)
    return np.count_nonzero(hole) * grid.voxel_ml if is_abrupt else 0.0


def _between(inside: np.ndarray, axis: int) -> np.ndarray:
    """The voxels that have some of `inside` both before and after them along an axis."""
    onwards = np.logical_or.accumulate(inside, axis)
    return onwards & np.flip(np.logical_or.accumulate(np.flip(inside, axis), axis), axis)


def _cuts(state: CaseState, scan: Scan, grid: Grid, brain: np.ndarray) -> list[tuple[Cut, float]]:
    """The planes at which a scan ends inside the brain, each with its share of the brain's widest parallel section."""
    shown = state.foreground(scan.sequence, grid)
    seen = brain & shown
    surface = outline(seen)
    ends = surface & outline(shown, REACH_VOXELS)
    if np.count_nonzero(ends) * STEP_MM**2 < 100 * MIN_CUT_CM2:
        return []
    is_stripped = np.count_nonzero(ends) > 0.5 * np.count_nonzero(surface)
    inside, at_ends = (grid.positions_mm(np.argwhere(voxels)[:, ::-1]) for voxels in (seen, ends))
    moved = state.alignment.get(scan.sequence)
    axes = np.reshape((scan.grid.moved(moved.GetInverse()) if moved else scan.grid).direction, (3, 3)).T

    cuts: list[tuple[Cut, float]] = []
    for outwards in (*axes, *-axes, *_flattest_sides(at_ends)):
        thickness = STEP_MM * np.ceil(np.abs(axes @ outwards) @ scan.grid.spacing_mm / STEP_MM - 0.01)
        heights = inside @ outwards
        top = heights.max() + 0.01
        slab = thickness if is_stripped else max(thickness, REACH_VOXELS * STEP_MM)
        sections = np.bincount(((top - heights) / slab).astype(int), minlength=4)
        area_cm2 = np.count_nonzero(at_ends @ outwards > top - slab) * STEP_MM**2 / 100
        is_abrupt = sections[0] > (ABRUPT_IF_STRIPPED if is_stripped else ABRUPT_IN_A_HEAD) * sections[3]
        if area_cm2 >= MIN_CUT_CM2 and is_abrupt and all(outwards @ cut.outwards < 0.98 for cut, _ in cuts):
            cut = Cut(outwards=outwards.round(4).tolist(), from_mm=round(top - thickness - STEP_MM / 2, 1))
            cuts.append((cut, sections[: max(2, int(10 // slab))].max() / sections.max()))
    return cuts


def _flattest_sides(points: np.ndarray) -> np.ndarray:
    """The normals of the largest facets of the points' convex hull.

    They find the cut in a scan that was resampled, which ends along none of its own axes.
    """
    hull = scipy.spatial.ConvexHull(points, qhull_options="QJ")
    first, second, third = np.moveaxis(points[hull.simplices], 1, 0)
    return hull.equations[np.argsort(-np.linalg.norm(np.cross(second - first, third - first), axis=1))[:4], :3]


def _check_size(brain: np.ndarray, ends_inside: bool, *, is_partial: bool, is_given: bool) -> list[str]:
    """Refuse a brain of impossible size, and return a doubt about an unusual one.

    A wrong voxel size scales every volume. Whoever gives a brain mask has seen the brain, and is only warned.
    """
    volume_ml = np.count_nonzero(brain) * STEP_MM**3 / 1000
    spans = [STEP_MM * (side.stop - side.start) for side in bounding_box(brain)[::-1]]
    size = f"the brain has {volume_ml:,.0f} mL and spans {' x '.join(map(str, spans))} mm"
    step = "Check the voxel size and orientation in the header, and that the scan has the whole brain."

    def is_within(limits: tuple[tuple[int, int], ...], *, may_be_smaller: bool = ends_inside) -> bool:
        pairs = zip((volume_ml, *spans), limits, strict=True)
        return all(value <= high and (may_be_smaller or value >= low) for value, (low, high) in pairs)

    if not is_given and not (is_within(POSSIBLE_SIZE) and volume_ml >= POSSIBLE_SIZE[0][0]):
        raise InputError(f"{size}, as no adult's whole brain does. {step} If all is right, give a --brain-mask.")
    # Too small a slice step also makes a scan seem to end abruptly, so a slight cut does not excuse a tiny brain.
    if not (is_within(USUAL_SIZE) and is_within(POSSIBLE_SIZE, may_be_smaller=is_partial)):
        return [f"{size}, which is unusual in an adult. {step}"]
    return []
