"""Lesions' numbers over time, the changes of masks, and RANO's thresholds, on shapes whose answers are known."""

import numpy as np
import pytest

from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.label_schemes import GLIOMA
from SlicerPrepAblation.core.labels import LabelScheme, Region, Segment
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.evaluation import rano
from SlicerPrepAblation.evaluation.changes import MaskPair, Points, scans_differ
from SlicerPrepAblation.evaluation.measurements import measure
from SlicerPrepAblation.evaluation.tracking import Shapes, Tracker

GRID = Grid((70, 60, 24), (1.0, 1.0, 2.0), (5.0, -3.0, 8.0), (1, 0, 0, 0, 1, 0, 0, 0, 1))
OWN = LabelScheme(
    (Segment("cyst", 1, "Cyst", (0, 0, 0)), Segment("scar", 7, "Scar", (0, 0, 0))),
    (Region("cyst", "Cyst", ("cyst",)), Region("scar", "Scar", ("scar",))),
)


def blocks(*boxes, scheme=GLIOMA):
    """A mask of square blocks, 10 mm high, each given by its label, its first corner and its side in mm."""
    labels = np.zeros(GRID.shape, np.uint8)
    for value, corner, side in boxes:
        labels[8:13, corner : corner + side, corner : corner + side] = value
    return Mask(labels, GRID, scheme)


def line(start, stop):
    return np.arange(start, stop)[:, None] * [1.0, 0, 0]


def test_lesions_keep_their_numbers_through_motion_a_missed_visit_a_merger_and_a_split():
    tracker = Tracker()

    def visit(*lesions):
        return list(tracker.visit(Shapes(dict(enumerate(lesions, 1))), 1.8).values())

    assert visit(line(0, 20), line(25, 30), line(50, 53)) == [1, 2, 3]
    tracker.move(np.eye(4) + 100 * np.eye(4, k=3))
    assert visit(line(170, 220), line(100, 130)) == [4, 1]
    assert visit(line(150, 153), line(126, 130), line(100, 119), line(170, 180), line(190, 220)) == [3, 2, 1, 5, 4]


def changes(earlier, later, differs):
    points = tuple(Points.of(mask, np.ones(np.count_nonzero(mask.labels), bool)) for mask in (earlier, later))
    everywhere, regions = np.ones(GRID.shape, bool), later.scheme.region_keys
    return MaskPair(earlier, later, points, regions, everywhere).changed_lesions(list(regions), differs, ~everywhere)[0]


def test_a_difference_of_masks_counts_only_in_the_lesion_whose_scans_differ():
    earlier, later = blocks((2, 5, 20), (2, 40, 10)), blocks((2, 5, 24), (2, 40, 14))
    (found,) = changes(earlier, later, differs=blocks((1, 0, 35)).labels > 0)
    assert (found.is_gain, found.is_whole, len(found.voxels)) == (True, False, 5 * (24**2 - 20**2))
    assert found.change_ml == pytest.approx({"WT": (24**2 - 20**2) / 100, "TC": 0, "ET": 0})


def test_a_difference_within_the_masks_repeatability_is_no_change():
    assert not changes(blocks((2, 5, 30)), blocks((2, 5, 31)), differs=np.ones(GRID.shape, bool))


def test_a_lesion_that_was_only_pushed_aside_has_not_changed():
    assert not changes(blocks((2, 5, 20)), blocks((2, 8, 20)), differs=np.ones(GRID.shape, bool))


def test_a_users_own_structures_are_followed_each_for_itself():
    found = changes(blocks((1, 5, 10), scheme=OWN), blocks((7, 40, 6), scheme=OWN), np.ones(GRID.shape, bool))
    assert [(one.region, one.is_gain, one.is_whole) for one in found] == [("cyst", False, True), ("scar", True, True)]


def test_scans_differ_where_a_lesion_came_and_not_by_noise_or_at_a_slightly_shifted_edge():
    before, after = 1 + np.random.default_rng(0).normal(0, 0.04, (2, *GRID.shape))
    before[..., :10] = after[..., :10] = 2
    after[..., 10] = 1.5
    after += 0.4 * (came := blocks((1, 30, 10)).labels)
    differs = scans_differ(before, after, GRID.spacing_mm)
    assert differs[came > 0].mean() > 0.9
    assert not differs[..., :25].any()


def timepoints(*visits):
    measured = (measure(visit) if isinstance(visit, Mask) else visit for visit in visits)
    return [rano.Timepoint(one, f"v{n}", np.eye(4)) for n, one in enumerate(measured)]


def crossed(*visits):
    """Each crossing as a word for its measure, whether it is a rise, and the visit that it is measured against."""
    words = ("products", "volume of enhancing", "whole", "not measurable")
    found = rano.crossed(timepoints(*visits))
    return {(next(word for word in words if word in one.text).split()[-1], one.is_rise, one.since) for one in found}


def glioma(*sides):
    """Oedema with an enhancing block of each side, in mm."""
    return blocks((2, 2, 55), *((3, corner, side) for corner, side in zip((4, 35), sides, strict=False)))


def test_response_is_measured_from_the_baseline_and_progression_from_the_smallest():
    response = {("products", False, 0), ("enhancing", False, 0)}
    assert crossed(glioma(30), glioma(13)) == response
    assert crossed(glioma(30), glioma(13), glioma(16)) == response | {("products", True, 1), ("enhancing", True, 1)}
    assert crossed(glioma(16), glioma(13)) == set()


@pytest.mark.parametrize(("side", "expected"), [(23, set()), (24, {("whole", True, 0)})])
def test_only_a_tumour_without_enhancement_is_judged_by_its_whole_volume(side, expected):
    assert crossed(blocks((2, 5, 20)), blocks((2, 5, side))) == expected
    assert crossed(blocks((2, 5, 20), (3, 6, 12)), blocks((2, 5, side), (3, 6, 12))) == set()


def test_a_target_that_falls_below_10_mm_still_counts_and_specks_cross_nothing():
    assert crossed(glioma(9), glioma(7)) == crossed(glioma(3), glioma(6)) == set()
    assert 0 < rano.sums_of_products(timepoints(glioma(20), glioma(5)))[1] < 50


def test_a_recurrence_after_none_is_a_rise_however_slowly_it_came():
    assert crossed(glioma(20), glioma(), glioma(4), glioma(25)) == {("products", True, 1), ("enhancing", True, 1)}
    assert crossed(glioma(), glioma(4), glioma(20)) == {("enhancing", True, 0), ("measurable", True, 0)}


def test_there_is_no_response_without_measurable_disease_at_the_baseline():
    assert all(is_rise for _, is_rise, _ in crossed(glioma(5), glioma(28), glioma(12)))


def test_targets_are_followed_in_their_places_even_when_the_head_has_moved():
    assert crossed(glioma(20, 5), glioma(5, 20)) == {("products", False, 0), ("measurable", True, 0)}
    first, moved = timepoints(glioma(20), glioma(0, 20))
    back = np.eye(4)
    back[:2, 3] = 31
    assert not rano.crossed([first, rano.Timepoint(moved.measurements, "v1", back)])


def test_a_visit_without_contrast_is_no_response_and_says_so():
    visits = glioma(30), measure(glioma(), [Sequence.FLAIR])
    assert (crossed(*visits), "no T1CE" in rano.limits(timepoints(*visits))) == (set(), True)
