"""Stacking a series' frames on a regular grid, by their positions in the patient and never by their numbers."""

import numpy as np

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.limits import check_extent, check_voxel_count
from SlicerPrepAblation.core.shear import SLIGHT_SHEAR, shear_of, squared
from SlicerPrepAblation.io.dicom.headers import Frame

ORIENTATION_TOLERANCE = 1e-3
SAME_SLICE_MM = 0.02
# Headers round positions, some to a tenth of a millimetre.
POSITION_TOLERANCE_MM = 0.11
_EXPORT_AGAIN = "Export the series again, or choose another."


def stack(frames: tuple[Frame, ...]) -> tuple[Grid, list[Frame]]:
    """Sort frames along their normal. Returns their grid, which is sheared if they are, and the sorted frames."""
    first = frames[0]
    if "MOSAIC" in first.protocol.image_type:
        raise InputError("it is a Siemens mosaic, as used for functional and diffusion scans. Choose another series.")
    is_complete = all((len(f.position_mm), len(f.orientation), len(f.pixel_mm)) == (3, 6, 2) for f in frames)
    if not (is_complete and np.isfinite([f.position_mm + f.orientation + f.pixel_mm for f in frames]).all()):
        raise InputError(f"a slice lacks its position, orientation or pixel size. {_EXPORT_AGAIN}")
    if np.ptp([frame.orientation for frame in frames], axis=0).max() > ORIENTATION_TOLERANCE:
        raise InputError(f"its slices have mixed orientations, so they are not one volume. {_EXPORT_AGAIN}")
    if len({f.shape for f in frames}) > 1 or not np.allclose([f.pixel_mm for f in frames], first.pixel_mm, rtol=1e-3):
        raise InputError(f"its slices differ in size, so they are not one volume. {_EXPORT_AGAIN}")
    size = (*first.shape[::-1], len(frames))
    check_voxel_count(size)

    along_row, along_column = np.reshape(first.orientation, (2, 3))
    axes = np.column_stack([along_row, along_column, np.cross(along_row, along_column)])
    if shear_of(axes) > SLIGHT_SHEAR:
        raise InputError(f"its rows and columns are not at right angles. {_EXPORT_AGAIN}")
    ordered = sorted(frames, key=lambda frame: float(axes[:, 2] @ frame.position_mm))
    offsets = (np.array([frame.position_mm for frame in ordered]) - ordered[0].position_mm) @ axes
    step_mm = _slice_step_mm(offsets) if len(frames) > 1 else first.thickness_mm or 1.0
    grid = Grid(size, (*first.pixel_mm[::-1], step_mm), ordered[0].position_mm, tuple(axes.ravel().tolist()))
    check_extent(grid)
    grid = squared(grid)
    if (slip_mm := _slip_mm(offsets)).any():
        affine = grid.ijk_to_lps
        affine[:3, 2] += axes[:, :2] @ slip_mm
        grid = Grid.from_affine(size, affine)
    return grid, ordered


def _slice_step_mm(offsets: np.ndarray) -> float:
    """The even step between sorted slices, from their offsets along the row, the column and the normal."""
    depths = offsets[:, 2]
    steps = np.diff(depths)
    if (repeats := np.flatnonzero(steps < SAME_SLICE_MM)).size:
        raise InputError(
            f"it has duplicated slices: {repeats.size} of {len(depths)} lie where another does, first at slice "
            f"{repeats[0] + 1}. It may hold several acquisitions. Export one of them, or choose another series."
        )
    step = float(steps.mean())
    if np.abs(depths - step * np.arange(len(depths))).max() > min(POSITION_TOLERANCE_MM, step / 5):
        usual = float(np.quantile(steps, 0.5, method="lower"))
        multiples = np.round(steps / usual)
        if multiples.min() == 1 and multiples.max() > 1 and np.abs(steps / usual - multiples).max() < 0.1:
            gap = int(np.argmax(multiples > 1))
            raise InputError(
                f"it has missing slices: {int(multiples.sum()) - len(steps)} in all, first after slice {gap + 1}, "
                f"where the gap is {steps[gap]:.3g} mm instead of {usual:.3g} mm. {_EXPORT_AGAIN}"
            )
        raise InputError(
            f"it has uneven slice spacing, from {steps.min():.3g} to {steps.max():.3g} mm. {_EXPORT_AGAIN}"
        )
    return step


def _slip_mm(offsets: np.ndarray) -> np.ndarray:
    """How far each sorted slice is shifted against the last, along the row and the column."""
    sideways = offsets[:, :2]
    if np.abs(sideways).max() <= 2 * POSITION_TOLERANCE_MM:
        return np.zeros(2)
    slip = sideways[-1] / (len(sideways) - 1)
    if (stray := np.abs(sideways - np.outer(np.arange(len(sideways)), slip)).max()) > 2 * POSITION_TOLERANCE_MM:
        raise InputError(f"its slices are shifted sideways unevenly, by up to {stray:.3g} mm. {_EXPORT_AGAIN}")
    return slip
