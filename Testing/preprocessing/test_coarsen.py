import numpy as np
import SimpleITK as sitk

from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.preprocessing.case_state import CaseState
from SlicerPrepAblation.preprocessing.steps.coarsen import Coarsen


def test_each_voxel_is_the_mean_of_its_block_and_lies_at_its_centre():
    voxels = np.random.default_rng(0).uniform(1, 9, (5, 8, 12)).astype(np.float32)
    image = sitk.GetImageFromArray(voxels)
    image.SetSpacing((0.5, 1, 5))
    image.SetOrigin((10, -20, 30))
    image.SetDirection(sitk.Euler3DTransform((0, 0, 0), 0.1, 0.2, -0.1).GetMatrix())
    state = CaseState({Sequence.FLAIR: image})

    Coarsen(block=(4, 2, 1)).apply(state)

    prepared = state.prepared()
    assert np.allclose(prepared.channels[0], voxels.reshape(5, 4, 2, 3, 4).mean((2, 4)), atol=1e-5)
    assert np.allclose(prepared.grid.spacing_mm, (2, 2, 5))
    assert np.allclose(prepared.grid.origin_mm, image.TransformContinuousIndexToPhysicalPoint((1.5, 0.5, 0)))
