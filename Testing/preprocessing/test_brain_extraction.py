"""The network that finds the brain, against its torch definition, the phantom's anatomy and published masks."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
import torch
from safetensors.torch import load_file
from scipy import ndimage
from support.images import dice
from support.motion import moved
from support.real_data import DATA, RAW_HEAD, needs_data

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.datasets.phantom import draw_phantom
from SlicerPrepAblation.networks.brain import BrainNet
from SlicerPrepAblation.preprocessing.brain_extraction import brain_logits
from SlicerPrepAblation.preprocessing.case_state import CaseState
from SlicerPrepAblation.preprocessing.checks.completeness import examine
from SlicerPrepAblation.preprocessing.scan import Scan
from SlicerPrepAblation.preprocessing.steps.align import Align
from SlicerPrepAblation.preprocessing.steps.strip import Strip

T1, T1CE, T2, FLAIR = Sequence
WEIGHTS = Path(__file__).parents[2] / "model_recipes" / "brain" / "weights.safetensors"
GRID = Grid.from_affine((100, 110, 90), np.diag([2, 2, 2, 1]))


@pytest.fixture(scope="module")
def phantom():
    return {sequence: sitk.Cast(image, sitk.sitkFloat32) for sequence, image in draw_phantom().scans.items()}


def inside_the_phantoms_skull(image):
    """The dark skull is closed, so it parts the brain from the scalp."""
    parts, _ = ndimage.label(sitk.GetArrayFromImage(image) > 300)
    grid = Grid.of(image)
    brain = parts == parts[tuple(grid.indices((-30, 0, 20)).round().astype(int)[::-1])]
    return ndimage.binary_fill_holes(ndimage.binary_closing(brain, iterations=2))


@pytest.mark.parametrize("shape", [(24, 40, 32), (56, 16, 24)])
def test_the_exported_graph_equals_the_torch_network_with_the_stored_weights(shape):
    network = BrainNet().eval()
    network.load_state_dict(load_file(WEIGHTS))
    voxels = ndimage.gaussian_filter(np.random.default_rng(0).exponential(1, shape), 1).astype(np.float32)
    with torch.no_grad():
        expected = network(torch.from_numpy(voxels)[None, None])[0, 0].numpy()
    assert expected.std() > 0.1
    np.testing.assert_allclose(brain_logits(voxels), expected, atol=1e-3)


def test_the_phantoms_brain_is_found_in_each_sequence(phantom):
    state = CaseState(phantom)
    Align().apply(state)
    grid, truth = Grid.of(phantom[T1CE]), inside_the_phantoms_skull(phantom[T1CE])
    for sequence, scan in state.scans.items():
        assert dice(state.to_working_grid(scan.brain, grid, sequence) > 0.5, truth) > 0.94


@pytest.mark.parametrize("degrees", [(35, 0, 0), (-20, 30, -40)])
def test_a_head_that_lies_askew_in_the_field_of_view_has_the_same_brain(phantom, degrees):
    grid = Grid.of(phantom[T1CE])
    truth = grid.image(inside_the_phantoms_skull(phantom[T1CE]).astype(np.float32))
    field = grid.with_spacing(2).cropped((slice(-10, 105), slice(-5, 120), slice(-10, 105)))
    head, truth = (field.sample(moved(one, degrees, (0, 0, 0))[0]) for one in (phantom[T1CE], truth))
    assert dice(field.sample(Scan(T1CE, field.image(head)).brain) > 0.5, truth > 0.5) > 0.94


@pytest.mark.parametrize("scale", [0.1, 0.5, 0.7, 1.5, 2])
def test_a_head_with_a_wrong_voxel_size_is_refused(phantom, scale):
    image = sitk.Image(phantom[T1CE])
    image.SetSpacing([scale * mm for mm in image.GetSpacing()])

    def strip_and_examine(state):
        Strip().apply(state)
        examine(state)

    with pytest.raises(InputError, match="voxel size"):
        strip_and_examine(CaseState({T1CE: image}))


@pytest.mark.parametrize("kind", ["blank", "noise", "texture", "limb", "bottle", "ball"])
def test_a_scan_without_a_brain_is_refused(kind):
    noise = np.random.default_rng(0).random(GRID.shape, np.float32)
    z, y, x = np.ogrid[-45:45, -55:55, -50:50]
    radius = np.hypot(y, x)
    voxels = {
        "blank": 0 * noise,
        "noise": noise,
        "texture": ndimage.gaussian_filter(noise, 3),
        "limb": np.select([radius < 7, radius < 10, radius < 30, radius < 35], [9, 0.5, 4, 9]) + noise,
        "bottle": ((radius < 33) & (np.abs(z) < 38)) * (50 + radius**2 / 30) + noise,
        "ball": (np.hypot(radius, z) < 36) * 20 + noise,
    }[kind]
    with pytest.raises(InputError, match="T1CE: no brain was found"):
        Strip().apply(CaseState({T1CE: GRID.image(voxels.astype(np.float32))}))


def test_the_default_recipe_and_the_checks_import_no_torch():
    code = """if True:
        import sys, SimpleITK as sitk
        from SlicerPrepAblation.datasets.phantom import draw_phantom
        from SlicerPrepAblation.preprocessing import case_state, named_recipes, recipe
        from SlicerPrepAblation.preprocessing.checks import completeness, contrasts, enhancement

        scans = list(draw_phantom().scans.items())[:2]
        state = case_state.CaseState({s: sitk.Cast(image, sitk.sitkFloat32) for s, image in scans})
        recipe.run_recipe(named_recipes.find_recipe("stripped", 2), state)
        completeness.examine(state)
        print(state.brain is not None, "torch" in sys.modules)
    """
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["True", "False"]


@needs_data
@pytest.mark.parametrize("head", [RAW_HEAD.name, "ms_ljubljana_12"])
def test_each_sequence_of_a_raw_head_agrees_with_an_independent_brain_mask(head):
    paths = {sequence: DATA / "heads" / head / f"{sequence}.nii.gz" for sequence in Sequence}
    state = CaseState({s: sitk.ReadImage(path, sitk.sitkFloat32) for s, path in paths.items() if path.exists()})
    reference = sitk.ReadImage(DATA / "heads" / "reference" / f"{head}_brain.nii.gz")
    grid, theirs = Grid.of(reference), sitk.GetArrayFromImage(reference) > 0

    Align().apply(state)
    findings = Strip().apply(state)

    assert not findings["already_stripped"]
    assert not state.warnings
    assert dice(state.brain_on(grid), theirs) > 0.955
    for sequence, scan in state.scans.items():
        assert dice(state.to_working_grid(scan.brain, grid, sequence) > 0.5, theirs) > 0.95
