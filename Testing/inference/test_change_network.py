"""The network that finds lesion change, as the package runs it."""

import numpy as np
import torch

from model_recipes.change.export import stored_network
from SlicerPrepAblation.inference.change import changed_voxels, lesion_change, network_input, packed, unpacked


def test_packing_is_torchs_pixel_unshuffle_of_each_slice():
    volumes = np.random.default_rng(0).random((2, 3, 4, 6), np.float32)
    expected = torch.pixel_unshuffle(torch.from_numpy(volumes).transpose(0, 1), 2).transpose(0, 1)
    assert np.array_equal(packed(volumes), expected)
    assert np.array_equal(unpacked(packed(volumes)), volumes)


def test_the_graph_is_the_stored_network_and_tells_a_gain_from_a_loss():
    before, after = 1 + np.random.default_rng(0).normal(0, 0.02, (2, 16, 40, 48)).astype(np.float32)
    after[6:9, 10:16, 10:16] += 0.4
    before[6:9, 24:30, 30:36] += 0.4
    change = lesion_change(before, after)
    with torch.no_grad():
        gained, lost = unpacked(
            stored_network()(torch.from_numpy(network_input(before, after))[None])[0].sigmoid().numpy()
        )
    assert np.allclose(change, gained - lost, atol=1e-3)
    assert change[7, [13, 27, 13], [13, 33, 33]].round().tolist() == [1, -1, 0]


def test_a_faint_change_counts_only_in_a_lesion_and_beside_a_sure_voxel():
    probability = np.array([[[0.2, 0.9, 0.2, 0, 0.6, 0, 0.6, 0.9]]])
    lesions = np.array([[[1, 1, 0, 0, 1, 0, 0, 0]]], bool)
    assert changed_voxels(probability, lesions).ravel().tolist() == [1, 1, 0, 0, 0, 0, 1, 1]
