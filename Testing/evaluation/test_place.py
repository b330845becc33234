"""Placing lesions, in heads that are drawn from the atlas's tissues and in a real one."""

import numpy as np
import pytest
import SimpleITK as sitk
from benchmarks.place import MIRROR, copy_of, moved, places, stripped, turn
from scipy import ndimage
from support.real_data import DATA, needs_data

from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.datasets.inputs import find_cases
from SlicerPrepAblation.evaluation import atlas
from SlicerPrepAblation.evaluation.place import Place

# MNI coordinates that lie well inside known structures.
LANDMARKS = {
    (-48, 20, 12): "left frontal",  # Broca's area
    (38, -16, 58): "right frontal",  # The motor hand area
    (42, -52, 46): "right parietal",
    (-26, -18, -18): "left temporal",  # The hippocampus
    (58, -30, -6): "right temporal",
    (-14, -90, 2): "left occipital",
    (38, 6, 0): "right insular",
    (-12, -18, 6): "left deep nuclei",  # The thalamus
    (0, 26, 8): "midline corpus callosum",
    (0, -26, -32): "midline brainstem",
    (30, -64, -38): "right cerebellar",
}
MNI = np.moveaxis(np.indices(atlas.SHAPE), 0, -1) * atlas.SPACING_MM + atlas.ORIGIN_MM


def ball(centre, radius_mm):
    return np.linalg.norm(MNI - centre, axis=-1) <= radius_mm


def head(lesions, fluid=None):
    """The previews, brain mask and numbered lesions of a head that is smaller and narrower than the atlas."""
    affine = np.diag([-0.86 * 2, -0.95 * 2, 0.9 * 2, 1])
    affine[:3, 3] = (100, 60, -200)  # Far from the origin, so that no coordinate's sign gives the side away.
    grid, tissues, rng = Grid.from_affine(atlas.SHAPE, affine), atlas.maps()["tissues"] / 255, np.random.default_rng(0)
    if fluid is not None:
        tissues[:, fluid] = [[0], [0], [1]]
    numbered = np.select(lesions, range(1, len(lesions) + 1)).astype(np.int32)
    previews, bias = {}, 1 + MNI[..., 1] / 800
    for sequence, levels, lesion in ((Sequence.T1, (120, 180, 30), 110), (Sequence.FLAIR, (140, 110, 15), 210)):
        voxels = np.where(numbered, lesion, np.tensordot(levels, tissues, 1)) * bias + rng.normal(0, 4, atlas.SHAPE)
        previews[sequence] = grid.image(voxels.T.clip(0, 255).astype(np.uint8))
    return previews, grid.image(tissues.sum(axis=0).T > 0.5), grid.image(numbered.T)


@pytest.fixture(scope="module")
def with_landmarks():
    return head([ball(centre, 3) for centre in LANDMARKS])


@pytest.mark.parametrize("linear", [None, turn(35, 15, -25), MIRROR, MIRROR @ turn(-30, -10, 30)])
def test_landmarks_are_named_in_any_pose_and_change_sides_in_a_mirror(with_landmarks, linear):
    expected = list(LANDMARKS.values())
    if linear is not None and np.linalg.det(linear) < 0:
        expected = [n.replace("left", "right") if "left" in n else n.replace("right", "left") for n in expected]
    assert [str(place) for place in places(*copy_of(*with_landmarks, linear)).values()] == expected


@pytest.mark.parametrize("degrees", [(0, 0, 180), (0, 180, 0), (0, 0, 90), (90, 0, 0)])
def test_a_head_whose_header_has_it_in_an_impossible_pose_gets_no_place(with_landmarks, degrees):
    assert copy_of(*with_landmarks, turn(*degrees))[0] is None


@pytest.mark.parametrize("slices", [slice(40, 48), slice(0, 6)])
def test_a_few_slices_get_no_place(with_landmarks, slices):
    previews, brain, numbered = with_landmarks
    assert copy_of({s: image[:, :, slices] for s, image in previews.items()}, brain[:, :, slices], numbered)[0] is None


@pytest.mark.parametrize(
    ("centre", "side", "crosses"), [(-24, "left", False), (-10, "left", True), (1, "both", True), (19, "right", False)]
)
def test_a_tumour_crosses_the_midline_only_if_it_reaches_well_past_it(centre, side, crosses):
    (place,) = places(*copy_of(*head([ball((centre, 36, 22), 22)]), turn(10, 10, 20))).values()
    assert (place.side, place.lobes[0], place.crosses_midline) == (side, "frontal", crosses)


def test_a_piece_of_a_mass_is_not_placed_beyond_the_midline_or_tentorium_that_it_may_have_pushed():
    pieces = [(-30, -30, -12), (-10, -30, -14), (10, 30, 30), (34, 30, 20)]
    anatomy, numbered = copy_of(*head([ball(centre, 3) for centre in pieces]))
    whole = Place(side="left", lobes=("temporal", "frontal"), crosses_midline=True)
    voxels = sitk.GetArrayViewFromImage(numbered)
    found = [anatomy.place_of(voxels == number, Grid.of(numbered), part_of=whole) for number in (1, 2, 3, 4)]
    assert [place and str(place) for place in found] == ["left temporal", None, None, "right frontal"]


def test_a_rough_fit_gives_only_the_side_of_what_lies_far_from_the_midline():
    anatomy, numbered = copy_of(*head([ball((-30, 20, 20), 8), ball((8, -40, 40), 4)]))
    anatomy.fit = anatomy.fit.model_copy(update={"is_rough": True})
    assert places(anatomy, numbered, with_zone=True) == {
        1: Place(side="left", lobes=(), crosses_midline=False),
        2: None,
    }


def test_a_lesion_outside_the_brain_has_no_place():
    assert places(*copy_of(*head([ball((70, 70, -50), 4)]))) == {1: None}


def test_zones_follow_the_patients_own_ventricles():
    centres = [(-17, -8, 30), (26, -12, 34), (-12, 58, 20), (16, -42, -36)]
    lesions = [ball(centre, 3.5) for centre in centres]
    ventricles = (atlas.maps()["tissues"][atlas.FLUID] > 128) & atlas.maps()["ventricular"]
    enlarged = ndimage.distance_transform_edt(~ventricles, atlas.SPACING_MM) <= 9

    def zones(fluid):
        return [place.zone for place in places(*copy_of(*head(lesions, fluid)), with_zone=True).values()]

    assert zones(None) == ["periventricular", "deep", "juxtacortical", "infratentorial"]
    assert zones(enlarged)[:2] == ["periventricular", "periventricular"]


@needs_data
def test_landmarks_are_named_in_a_real_head_that_lay_in_mni_space_before_it_was_turned():
    (case,) = (case for case in find_cases(DATA / "ms" / "cohort.csv") if case.name == "ljubljana_patient07")
    grid = Grid.from_affine(atlas.SHAPE, np.array([[-2, 0, 0, 84], [0, -2, 0, 118], [0, 0, 2, -78], [0, 0, 0, 1.0]]))
    numbered = grid.image(np.select([ball(centre, 3) for centre in LANDMARKS], range(1, 12)).T.astype(np.int32))
    anatomy, _ = copy_of(*stripped(case), sitk.Image(numbered), linear := turn(20, -12, 25))
    found = places(anatomy, moved(numbered, linear)).values()
    assert [f"{place.side} {place.lobes[0]}" for place in found] == list(LANDMARKS.values())
