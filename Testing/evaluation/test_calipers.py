"""RANO's diameters, on shapes whose diameters are known."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.label_schemes import GLIOMA, WITH_CAVITY
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.evaluation.calipers import calipers_of, lps_of
from SlicerPrepAblation.evaluation.measurements import measure, numbered_lesions


def space(spacing_mm=(1, 1, 1), axes=None):
    """A grid of 90 mm a side, and the coordinates of its voxels along its own axes, from its middle."""
    affine = np.eye(4)
    affine[:3, :3], affine[:3, 3] = (np.eye(3) if axes is None else axes) * spacing_mm, (-30, 7, 11)
    grid = Grid.from_affine(tuple(int(90 / mm) // 2 * 2 + 1 for mm in spacing_mm), affine)
    along = [(np.arange(n) - n // 2) * mm for n, mm in zip(grid.size, spacing_mm, strict=True)]
    return grid, *np.meshgrid(*along[::-1], indexing="ij", sparse=True)[::-1]


@pytest.mark.parametrize("spacing_mm", [(1, 1, 1), (0.45, 0.6, 5.5)])
@pytest.mark.parametrize(("long", "short", "degrees"), [(50, 30, 0), (44, 18, 33), (24, 22, 70), (14, 11, 120)])
def test_an_ellipsoid_has_its_axes_as_diameters(spacing_mm, long, short, degrees):
    grid, x, y, z = space(spacing_mm, Rotation.from_euler("xy", (20, 8), degrees=True).as_matrix())
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    inside = ((x * cos + y * sin) / long) ** 2 + ((y * cos - x * sin) / short) ** 2 + (z / 70) ** 2 <= 0.25

    found = calipers_of(inside, grid)

    assert (found.long_mm, found.short_mm, found.plane) == (
        pytest.approx(long, abs=1),
        pytest.approx(short, abs=1),
        "axial",
    )
    (a, b), (c, d) = lps_of(found.long_ras_mm), lps_of(found.short_ras_mm)
    assert np.linalg.norm([b - a, d - c], axis=1) == pytest.approx([found.long_mm, found.short_mm], abs=0.1)
    assert (b - a) @ (d - c) / found.product_mm2 == pytest.approx(0, abs=0.005)
    ijk = grid.indices([a, b, c, d])
    assert np.ptp(ijk[:, 2]) < 0.02
    assert inside[tuple(ijk[:2].round().astype(int).T[::-1])].all()


def test_thick_coronal_slices_are_measured_in_their_own_plane():
    grid, x, y, z = space((0.5, 5, 0.5))
    found = calipers_of((x / 20) ** 2 + (y / 60) ** 2 + (z / 36) ** 2 <= 0.25, grid)
    assert found.plane == "coronal"
    assert (found.long_mm, found.short_mm) == pytest.approx((36, 20), abs=0.6)


@pytest.mark.parametrize(("filling", "expected_mm"), [(1, (40, 40)), (4, (26.5, 7.9)), (2, (26.5, 7.9))])
def test_calipers_cross_necrosis_but_no_cavity_or_oedema(filling, expected_mm):
    grid, x, y, z = space((0.5, 0.5, 3))
    radius = np.hypot(x, y) + 100 * (np.abs(z) > 5)
    labels = np.select([radius < 15, radius <= 20, radius <= 25], [filling, 3, 2]).astype(np.uint8)

    (lesion,) = measure(Mask(labels, grid, WITH_CAVITY[GLIOMA])).lesions

    (part,) = lesion.enhancing
    # The longest chord of a ring touches its hole, and is 2 * sqrt(20^2 - 15^2) long.
    # The ring is widest across the chord's ends.
    assert (part.calipers.long_mm, part.calipers.short_mm) == pytest.approx(expected_mm, abs=1.2)
    assert part.calipers.is_measurable == (filling == 1)


def test_each_lesion_and_each_enhancing_part_is_measured_for_itself():
    grid, x, y, z = space()

    def ball(at_x, at_y, radius):
        return (x - at_x) ** 2 + (y - at_y) ** 2 + z**2 <= radius**2

    parts = [ball(-12, -10, 4), ball(10, -10, 8), ball(0, -10, 25), ball(0, 30, 6), ball(-38, -38, 2)]
    mask = Mask(np.select(parts, [3, 3, 2, 3, 2]).astype(np.uint8), grid, GLIOMA)

    lesions = measure(mask).lesions

    assert [[round(part.calipers.short_mm) for part in one.enhancing] for one in lesions] == [[16, 8], [12], []]
    assert [one.calipers and round(one.calipers.long_mm) for one in lesions] == [50, 12, None]
    assert lesions[0].enhancing[0].centre_ras_mm == (-25, -42, 56)
    assert lesions[0].volumes_ml["ET"] == np.count_nonzero(parts[0] | parts[1]) / 1000
    assert np.bincount(numbered_lesions(mask).ravel())[1:].tolist() == [round(one.volume_ml * 1000) for one in lesions]


def test_specks_in_a_core_that_does_not_enhance_are_not_measured_as_one_lesion():
    grid, x, y, z = space()
    specks = (np.abs(np.abs(x) - 12) < 2) & (np.abs(np.abs(y) - 12) < 2) & (np.abs(z) < 2)
    (lesion,) = measure(
        Mask(np.select([specks, x**2 + y**2 + z**2 < 900], [3, 1]).astype(np.uint8), grid, GLIOMA)
    ).lesions
    assert [part.calipers.is_measurable for part in lesion.enhancing] == [False] * 4


def test_without_a_t1ce_nothing_is_said_of_enhancement():
    grid, x, y, z = space((2, 2, 2))
    (lesion,) = measure(Mask(np.uint8(x**2 + y**2 + z**2 < 400), grid, GLIOMA), [Sequence.FLAIR]).lesions
    assert (lesion.enhancing, list(lesion.volumes_ml)) == ((), ["WT", "TC"])


@pytest.mark.parametrize(("shape", "expected_mm"), [((1, 1, 1), (0, 0)), ((1, 1, 6), (5, 0)), ((6, 1, 1), (0, 0))])
def test_a_point_and_a_line_have_no_width(shape, expected_mm):
    found = calipers_of(np.ones(shape, bool), Grid.from_affine(shape[::-1], np.eye(4)))
    assert (found.long_mm, found.short_mm) == expected_mm
