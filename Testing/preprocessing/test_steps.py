"""Each step against an answer that doesn't come from it."""

import itertools
import sys
from importlib import metadata

import numpy as np
import pytest
import SimpleITK as sitk
import torch
import torchio
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from support.images import dice, region_dice
from support.motion import error_mm, moved
from support.real_data import DATA, OTHER_SMALL_CASE, RAW_HEAD, SMALL_CASE, needs_data

from SlicerPrepAblation.core.choices import RECIPES
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.label_schemes import GLIOMA
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.datasets.phantom import draw_phantom
from SlicerPrepAblation.preprocessing.bias_field import log_bias_field
from SlicerPrepAblation.preprocessing.case_state import CaseState
from SlicerPrepAblation.preprocessing.fitting import fit_recipe
from SlicerPrepAblation.preprocessing.named_recipes import RecipeFile, find_recipe
from SlicerPrepAblation.preprocessing.recipe import run_recipe
from SlicerPrepAblation.preprocessing.steps.align import Align
from SlicerPrepAblation.preprocessing.steps.atlas import Atlas
from SlicerPrepAblation.preprocessing.steps.crop import Crop
from SlicerPrepAblation.preprocessing.steps.histogram import Histogram
from SlicerPrepAblation.preprocessing.steps.n4 import N4
from SlicerPrepAblation.preprocessing.steps.susan import susan
from SlicerPrepAblation.preprocessing.steps.zscore import ZScore
from SlicerPrepAblation.storage.schema import validated

T1, T1CE = Sequence.T1, Sequence.T1CE
ICBM152 = "nilearn/datasets/data/mni_icbm152_{}_tal_nlin_sym_09a_converted.nii.gz"


def read(path):
    return sitk.Cast(sitk.ReadImage(str(path)), sitk.sitkFloat32)


def icbm152(kind="t1"):
    return read(metadata.distribution("nilearn").locate_file(ICBM152.format(kind)))


@pytest.fixture(scope="module")
def oblique():
    """A whole head, tilted and stored in another axis order, with its off-centre tumour."""
    phantom = draw_phantom()
    image, labels = (
        sitk.DICOMOrient(moved(one, (12, -8, 15), (30, -20, 5))[0], "PIR")
        for one in (sitk.Cast(phantom.scans[T1CE], sitk.sitkFloat32), phantom.truth.image())
    )
    return image, Mask(sitk.GetArrayFromImage(labels), Grid.of(labels), GLIOMA)


OWN_RECIPES = {
    "deformable": [
        {"step": "strip"},
        {"step": "atlas", "transform": "deformable"},
        {"step": "resample", "spacing_mm": 1.5},
    ],
    "affine": [{"step": "atlas", "transform": "affine"}, {"step": "resample", "spacing_mm": 1.5}, {"step": "strip"}],
    "crops": [{"step": "crop", "size": [101, 200, 80], "around": "centre"}],
}


@pytest.mark.parametrize("name", [*RECIPES, *OWN_RECIPES])
def test_labels_travel_with_the_images_through_each_recipe_and_come_back(oblique, name):
    image, truth = oblique
    recipe = find_recipe(name, 1.5) if name in RECIPES else RecipeFile(recipe=OWN_RECIPES[name]).recipe
    state = CaseState({T1CE: image})
    run_recipe(fit_recipe(recipe, lambda _, step: [step.observe(CaseState({T1CE: image}))]), state)
    prepared = state.prepared()

    carried = prepared.to_working_grid(truth)
    back = prepared.to_patient_mask(np.stack(list(carried.regions().values())).astype(np.float32), GLIOMA)

    assert back.grid == truth.grid
    assert min(region_dice(back.labels, truth.labels)) > 0.93
    assert np.bincount(back.labels.ravel()) == pytest.approx(np.bincount(truth.labels.ravel()), rel=0.04)
    assert np.linalg.norm(back.positions_mm().mean(axis=0) - truth.positions_mm().mean(axis=0)) < 0.3
    rim, around = (prepared.channels[0][carried.labels == value] for value in (3, 2))
    assert np.percentile(rim, 10) > np.percentile(around, 90)


@given(st.permutations([1, 2, 3]), st.floats(0.6, 1.7))
def test_resampling_favours_no_label(values, spacing_mm):
    grid, labels = Grid.from_affine((12, 13, 14), np.eye(4)), np.random.default_rng(0).integers(4, size=(14, 13, 12))
    renumber = np.array([0, *values], np.uint8)
    plain, renumbered = (
        Mask(n[labels], grid, GLIOMA).on(grid.with_spacing(spacing_mm))
        for n in (np.arange(4, dtype=np.uint8), renumber)
    )
    assert np.array_equal(renumber[plain.labels], renumbered.labels)


@pytest.mark.parametrize("order", ["LPS", "RAI"])
def test_halving_the_resolution_does_not_shift_a_mask(oblique, order):
    image = sitk.DICOMOrient(oblique[1].image(), order)
    mask = Mask(sitk.GetArrayFromImage(image), Grid.of(image), GLIOMA)
    coarse = mask.on(mask.grid.with_spacing(2 * np.array(mask.grid.spacing_mm)))
    assert np.linalg.norm(coarse.positions_mm().mean(axis=0) - mask.positions_mm().mean(axis=0)) < 0.2
    assert 8 * np.bincount(coarse.labels.ravel()) == pytest.approx(np.bincount(mask.labels.ravel()), rel=0.05)


@pytest.mark.parametrize("transform", ["rigid", "affine"])
def test_a_known_pose_against_the_atlas_is_recovered_within_half_a_millimetre(transform):
    atlas = icbm152()
    image, motion = moved(sitk.Sqrt(atlas), (14, -9, 11), (20, -35, 12))
    if transform == "affine":
        motion = np.diag([0.9, 1.05, 0.95, 1])
        image = Grid.from_affine(atlas.GetSize(), motion @ Grid.of(atlas).ijk_to_lps).image(
            sitk.GetArrayFromImage(image)
        )
    state = CaseState({T1: image})
    Atlas(transform=transform).apply(state)
    points = Grid.of(atlas).positions_mm(np.argwhere(sitk.GetArrayFromImage(atlas) > 0)[:, ::-1])
    assert error_mm(state.warp.to_patient, motion, points) < 0.5


def test_a_known_deformation_is_mostly_undone_and_has_an_inverse():
    atlas = sitk.DICOMOrient(icbm152(), "LPS")
    grid = Grid.of(atlas).with_spacing(2)
    positions = grid.positions_mm(np.moveaxis(np.indices(grid.shape), 0, -1)[..., ::-1])
    field = sitk.GetImageFromArray(4 * np.sin(positions[..., [1, 2, 0]] / 22), isVector=True)
    field.CopyInformation(grid.image(np.zeros(grid.shape)))
    bend = sitk.DisplacementFieldTransform(field)
    image = grid.image(grid.sample(atlas, bend))
    points = positions[grid.sample(atlas) > 100][::500]

    errors = {}
    for transform in ("affine", "deformable"):
        state = CaseState({T1: image})
        Atlas(transform=transform).apply(state)
        there = [state.warp.to_patient.TransformPoint(point) for point in points.tolist()]
        errors[transform] = np.linalg.norm([bend.TransformPoint(p) for p in there] - points, axis=1).mean()
        assert np.linalg.norm([state.warp.from_patient.TransformPoint(p) for p in there] - points, axis=1).max() < 0.5
    assert errors["deformable"] < 0.6 * errors["affine"]


@needs_data
def test_a_whole_head_lands_on_the_atlas_without_a_skull():
    state = CaseState({T1CE: read(RAW_HEAD / "t1ce.nii.gz")})
    Atlas(transform="affine").apply(state)
    independent = read(DATA / "heads" / "reference" / f"{RAW_HEAD.name}_brain.nii.gz")
    assert dice(state.to_working_grid(independent, state.grid) > 0.5, state.grid.sample(icbm152()) > 0) > 0.93


@needs_data
def test_a_small_brain_that_lies_far_from_upright_finds_its_pose():
    """It was published pitched by over 45 degrees, where a rigid search alone stops short."""
    state = CaseState({T1: read(DATA / "glioma_2mm" / "BraTS-SSA-00051-000" / "t1.nii.gz")})
    findings = Atlas().apply(state)
    assert (findings["turn_degrees"][0] < -45, findings["brain_dice"] > 0.93) == (True, True)
    assert np.linalg.det(np.reshape(state.warp.to_patient.GetMatrix(), (3, 3))) == pytest.approx(1)


@pytest.mark.parametrize(("within", "unit"), [("tissue", 1), ("tissue", 1e-3), ("otsu", 1)])
def test_n4_removes_a_known_field_whatever_the_unit(within, unit):
    grid = Grid.of(sitk.DICOMOrient(icbm152(), "LPS")).with_spacing(2)
    grey, white = (grid.sample(icbm152(kind)) / 255 for kind in ("gm", "wm"))
    brain, rng = grey + white > 0.5, np.random.default_rng(0)
    clean = (np.where(white > grey, 500, 350) + rng.normal(0, 10, grid.shape)) * brain
    k, j, i = np.indices(grid.shape) / 50 - 1
    field = np.exp(0.25 * i - 0.2 * j**2 + 0.15 * k * i)
    state = CaseState({T1: grid.image((clean * field * unit).astype(np.float32))})

    N4(within=within).apply(state)

    assert np.corrcoef(grid.sample(state.bias_fields[T1])[brain], field[brain])[0, 1] > 0.99
    assert np.log(state.channel(T1)[brain] / clean[brain]).std() < 0.15 * np.log(field[brain]).std()


@needs_data
def test_n4_finds_the_same_field_however_tightly_the_scan_was_cropped():
    tight = read(SMALL_CASE / "flair.nii.gz")
    states = [CaseState({T1: image}) for image in (tight, sitk.ConstantPad(tight, (20, 12, 0), (20, 12, 0)))]
    for state in states:
        N4().apply(state)
    grid, brain = states[0].grid, states[0].foreground(T1)
    assert np.corrcoef([grid.sample(state.bias_fields[T1])[brain] for state in states])[0, 1] > 0.97


@pytest.mark.parametrize(("levels", "iterations"), [(1, 1), (3, 30)])
def test_n4_finds_the_field_that_itk_finds(levels, iterations):
    rng = np.random.default_rng(0)
    k, j, i = np.indices((15, 19, 17)) / 8 - 1
    tissue = rng.choice([120, 350, 500], k.shape) + rng.normal(0, 12, k.shape)
    voxels, inside = tissue * np.exp(0.2 * i - 0.15 * j**2 + 0.1 * k * i), k**2 + j**2 + i**2 < 1.2
    grid = Grid.from_affine((17, 19, 15), np.diag([7, 7, 7, 1]))
    itk = sitk.N4BiasFieldCorrectionImageFilter()
    itk.SetMaximumNumberOfIterations([iterations] * levels)
    itk.Execute(grid.image(voxels), grid.image(inside))
    expected = sitk.GetArrayFromImage(itk.GetLogBiasFieldAsImage(grid.image(voxels)))
    assert np.abs(log_bias_field(voxels, inside, levels, iterations) - expected).max() < 0.02 * expected.std()


def test_known_motion_of_the_phantom_is_recovered_within_half_a_millimetre(oblique):
    inverted = Grid.of(oblique[0]).image(np.abs(np.sin(sitk.GetArrayFromImage(oblique[0]) / 350)))
    image, motion = moved(inverted, (6, -9, 7), (-12, 8, 10))
    state = CaseState({T1CE: oblique[0], T1: image})
    Align().apply(state)
    assert error_mm(state.alignment[T1], motion, state.reference.brain_points_mm) < 0.5
    assert not state.warnings


def test_the_default_atlas_says_what_to_install_where_it_is_missing(oblique, monkeypatch):
    monkeypatch.setitem(sys.modules, "nilearn", None)
    with pytest.raises(InputError, match=r"needs nilearn.*\[research\]"):
        Atlas().apply(CaseState({T1CE: oblique[0]}))


def test_a_robust_z_score_is_the_same_however_dark_the_fluid_is():
    voxels = np.random.default_rng(0).normal(100, 10, (30, 30, 30)).round().astype(np.float32)
    found = []
    for fluid in (5, 40):
        voxels[:5] = fluid
        state = CaseState({T1: Grid.from_affine((30, 30, 30), np.diag([3, 3, 3, 1])).image(voxels)})
        state.set_brain(np.ones(voxels.shape, bool))
        ZScore(robust=True).apply(state)
        found.append(state.channel(T1))
    assert np.array_equal(found[0][5:], found[1][5:])
    assert np.percentile(found[0], (50, 90)) == pytest.approx([0, 1], abs=0.01)
    assert found[0].all()


def test_n4_refuses_z_scores():
    voxels = np.random.default_rng(0).standard_normal((60, 60, 60), np.float32)
    with pytest.raises(InputError, match="positive intensities"):
        N4().apply(CaseState({T1: Grid.from_affine((60, 60, 60), np.diag([3, 3, 3, 1])).image(voxels)}))


@given(st.integers(1, 2), st.sampled_from([0.5, 1.2]), st.sampled_from([30, 80, 400]), st.integers(0, 9))
def test_susan_equals_its_formula(radius, sigma, threshold, seed):
    rng = np.random.default_rng(seed)
    voxels = (rng.normal(300, 25, (8, 5, 4)) + 200 * (np.arange(4) > 1)).astype(np.float32)
    voxels[tuple(rng.integers(voxels.shape))] = np.nan
    padded = np.pad(voxels.astype(float), radius, constant_values=np.nan)
    above = below = 0
    for offset in itertools.product(range(-radius, radius + 1), repeat=3):
        other = padded[
            *(slice(radius + step, radius + step + side) for step, side in zip(offset, voxels.shape, strict=True))
        ]
        weight = any(offset) * np.exp(-np.dot(offset, offset) / (2 * sigma**2) - (other - voxels) ** 2 / threshold**2)
        above, below = above + np.nan_to_num(weight * other), below + np.nan_to_num(weight)
    expected = np.where(np.isnan(voxels), np.nan, above / np.maximum(below, 1e-300))
    assert susan(voxels, radius, sigma, threshold) == pytest.approx(expected, abs=0.01, nan_ok=True)


def test_susan_replaces_an_impulse_by_its_neighbours_median():
    voxels = np.random.default_rng(0).normal(100, 5, (5, 5, 5)).astype(np.float32)
    voxels[2, 2, 2] = 9000
    assert susan(voxels, 1, 0.5, 80)[2, 2, 2] == pytest.approx(np.median(np.sort(voxels[1:4, 1:4, 1:4], None)[:-1]))


@needs_data
def test_histogram_matching_equals_torchios():
    paths = [folder / "t1ce.nii.gz" for folder in (SMALL_CASE, OTHER_SMALL_CASE)]
    states = [CaseState({T1CE: read(path)}) for path in paths]

    def not_blank(tensor):
        return torch.from_numpy(ndimage.binary_fill_holes(tensor[0].numpy() != 0))[None]

    landmarks = torchio.HistogramStandardization.train(paths, masking_function=not_blank)
    step = Histogram().fitted([Histogram().observe(state) for state in states])
    assert step.landmarks[T1CE] == pytest.approx(np.delete(landmarks, [3, 9]), abs=1e-3)

    subject = torchio.Subject(t1ce=torchio.ScalarImage(paths[0]))
    theirs = torchio.HistogramStandardization({"t1ce": landmarks}, masking_method=not_blank)(subject).t1ce.numpy()[0].T
    step.apply(states[0])
    assert np.nanmax(np.abs(states[0].patient_grid.sample(states[0].processed[T1CE], nearest=True) - theirs)) < 0.01


def test_a_crop_has_its_size_keeps_the_brain_if_it_can_and_says_when_it_cannot(oblique):
    for size, lost in (((126, 152, 110), False), ((64, 300, 64), True)):
        state = CaseState({T1CE: oblique[0]})
        Crop(size=size).apply(state)
        assert state.prepared().channels.shape[:0:-1] == size
        assert any("Cropping left out" in warning for warning in state.warnings) == lost


@pytest.mark.parametrize(
    ("steps", "cause"),
    [
        (["zscore", "susan"], "'susan' must come before 'zscore'"),
        (["n4", "align"], "'align' must come before 'n4'"),
        (["resample", "atlas"], "'atlas' must come before 'resample'"),
        (["zscore", "zscore"], "twice"),
        (["denoise"], "does not match any of the expected tags"),
    ],
)
def test_a_recipe_that_would_mislead_is_refused(steps, cause):
    with pytest.raises(InputError, match=cause):
        validated(RecipeFile, {"recipe": [{"step": step} for step in steps]}, "It")
