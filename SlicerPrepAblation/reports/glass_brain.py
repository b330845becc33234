"""The 3D view: a mask's shaded surfaces inside a see-through brain."""

from collections.abc import Mapping

import numpy as np
import SimpleITK as sitk
from PIL import Image
from scipy import ndimage

from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.reports.pictures import SliceRenderer
from SlicerPrepAblation.reports.slices import PIXELS, Canvas, Picture

_CELLS, _BRAIN_CELLS = 192, 64
# With more lesions than this, each is numbered in only one of the views.
_UNCROWDED = 30
_OUTER_OPACITY = 0.45
_LIGHT = np.array([-0.35, -0.45, 0.82])
# For each plane: where the viewer stands, and how a [k, j, i] array in LPS order becomes [depth, row, column].
_VIEWS = {
    "axial": ("from below", lambda voxels: voxels),
    "coronal": ("from the front", lambda voxels: voxels[::-1].transpose(1, 0, 2)),
    "sagittal": ("from the left", lambda voxels: voxels[::-1, :, ::-1].transpose(2, 0, 1)),
}


def glass_views(renderer: SliceRenderer, mask: Mask, numbered: sitk.Image, names: Mapping[int, str]) -> list[Picture]:
    """Draw three views of a cropped mask. `names` has the label of each value of `numbered`, its lesions' image."""
    cube, scheme = _cube(renderer, _CELLS), mask.scheme
    box = cube.box_holding(mask.grid)
    labels = cube.cropped(box).sample(mask.image(), nearest=True)
    solids = [(segment, inside) for segment in scheme.outermost_first if (inside := labels == segment.value).any()]
    has_brain = renderer.state.brain is not None
    brain = renderer.state.brain_on(_cube(renderer, _BRAIN_CELLS)) & has_brain
    voxels = ndimage.value_indices(sitk.GetArrayViewFromImage(numbered), ignore_value=0)
    points = {int(value): Grid.of(numbered).positions_mm(_central(kji)) for value, kji in voxels.items()}

    pictures = []
    for turn, (plane, (whence, turned)) in enumerate(_VIEWS.items()):
        grid = renderer.slice(plane, renderer.centre_mm)
        canvas = Canvas(grid, _glass(turned(brain)), (0, 1))
        corners, half = grid.indices(cube.cropped(box).corners_mm())[:, :2], (PIXELS // _CELLS) / 2
        (left, top), (right, bottom) = np.round(
            [corners.min(axis=0) - half + 0.5, corners.max(axis=0) + half + 0.5]
        ).astype(int)
        area = canvas.pixels[top:bottom, left:right]
        nearest = np.full(area.shape[:2], np.inf)
        for segment, inside in solids:
            is_outer = any(scheme.surrounds(segment, other) for other, _ in solids)
            cover, depth, shade = (_enlarged(one, area.shape[1::-1]) for one in _surface(turned(inside)))
            opacity = ((cover - 0.25) * 2).clip(0, 1) * (_OUTER_OPACITY if is_outer else depth <= nearest + 1)
            area[:] = area * (1 - opacity[..., None]) + (opacity * shade)[..., None] * segment.colour
            nearest = nearest if is_outer else np.where(cover > 0.5, np.minimum(nearest, depth), nearest)
        canvas.cover(canvas.pixels[..., 0] != canvas.pixels[..., 2])
        for value, point in points.items():
            if len(points) <= _UNCROWDED or (value - 1) % len(_VIEWS) == turn:
                canvas.label(names[value], point)
        pictures.append(canvas.picture(f"3D, {whence}", plane))
    return pictures


def _cube(renderer: SliceRenderer, cells: int) -> Grid:
    """A grid in LPS order whose faces are the renderer's slices."""
    cell_mm, affine = renderer.side_mm / cells, np.eye(4)
    affine[:3, :3] = renderer.axes * cell_mm
    affine[:3, 3] = renderer.centre_mm - affine[:3, :3].sum(axis=1) * (cells - 1) / 2
    return Grid.from_affine((cells,) * 3, affine)


def _central(kji: tuple[np.ndarray, ...]) -> np.ndarray:
    """The (i, j, k) index of that one of some voxels which is nearest to their centre."""
    ijk = np.transpose([axis[:: len(axis) // 2000 + 1] for axis in kji[::-1]])
    return ijk[np.linalg.norm(ijk - ijk.mean(axis=0), axis=1).argmin()]


def _surface(inside: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Where a solid is seen along the first axis, how far away it is there, and how brightly it is lit."""
    cover = np.asarray(inside.any(axis=0), np.float32)
    depth = np.where(cover, inside.argmax(axis=0), 0).astype(np.float32)
    smooth = ndimage.gaussian_filter(depth, 1.3) / ndimage.gaussian_filter(cover, 1.3).clip(1e-3)
    rounded = smooth - 5 * ndimage.gaussian_filter(cover, 1.3)
    down, across = (ndimage.correlate1d(rounded, [-0.5, 0, 0.5], axis) for axis in (0, 1))
    lit = (across * _LIGHT[0] + down * _LIGHT[1] + _LIGHT[2]) / np.sqrt(across**2 + down**2 + 1)
    return cover, smooth, 0.4 + 0.6 * lit.clip(0)


def _glass(brain: np.ndarray) -> np.ndarray:
    """The brightness of a see-through brain, which is greatest where its surface is seen edge on."""
    thickness = _enlarged(ndimage.gaussian_filter(brain.mean(axis=0, dtype=np.float32), 1.0), (PIXELS, PIXELS))
    return (0.3 * thickness + 16 * np.hypot(*np.gradient(thickness))).clip(0, 0.5)


def _enlarged(pixels: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    return np.asarray(Image.fromarray(pixels.astype(np.float32)).resize((size[0], size[1]), Image.Resampling.BICUBIC))
