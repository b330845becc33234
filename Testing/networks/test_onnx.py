"""Exported graphs, against the torch networks that they come from."""

import numpy as np
import onnx
import pytest
import torch
from torch import nn
from torch.nn import functional

from SlicerPrepAblation.networks.onnx_export import check_graph, export_graph
from SlicerPrepAblation.networks.onnx_session import open_session


class Mixed(nn.Module):
    """Has each layer that is rewritten in two dimensions, next to two convolutions that can't be."""

    def __init__(self):
        super().__init__()
        self.first, self.down = nn.Conv3d(2, 16, 3, padding=1), nn.Conv3d(16, 16, 3, 2, 1, bias=False)
        self.pointwise, self.last = nn.Conv3d(16, 16, 1), nn.Conv3d(32, 3, 3, padding=1)
        self.dilated, self.grouped = nn.Conv3d(16, 16, 3, 1, 2, 2), nn.Conv3d(16, 16, 3, padding=1, groups=4)

    def forward(self, images):
        skip = functional.leaky_relu(self.first(images), 0.2)
        low = self.down(skip).relu()
        near = skip + functional.interpolate(self.pointwise(low), scale_factor=2.0)
        smooth = functional.interpolate(self.grouped(low), scale_factor=2.0, mode="trilinear")
        return self.last(torch.cat([near, smooth + functional.interpolate(self.dilated(low), scale_factor=2.0)], 1))


def run(graph, images):
    return open_session(graph).run(None, {"input0": images.numpy()})[0]


@pytest.mark.parametrize("multiple", [1, 2, 8])
def test_a_graph_rewritten_in_two_dimensions_gives_torchs_output_at_any_size(multiple):
    torch.manual_seed(0)
    # An odd number of slices suits the plain chain of convolutions alone.
    network = Mixed() if multiple > 1 else nn.Sequential(nn.Conv3d(2, 4, 3, 2, 1), nn.ReLU(), nn.Conv3d(4, 2, 1, 2))
    graph = export_graph(network, network, *([torch.randn(1, 2, n * multiple, 4, 4)] for n in (2, 3)))

    model = onnx.load_from_string(graph)
    assert sum(len(weight.dims) == 5 for weight in model.graph.initializer) == (2 if multiple > 1 else 0)
    for shape in ((multiple, 2, 6), (5 * multiple, 10, 8)):
        images = torch.randn(1, 2, *shape)
        np.testing.assert_allclose(run(graph, images), network(images).detach().numpy(), atol=1e-5)


@pytest.mark.parametrize(
    "layer", [nn.GroupNorm(2, 4), nn.InstanceNorm3d(4, affine=True), nn.InstanceNorm3d(4)], ids=str
)
def test_normalisation_stays_precise_on_a_large_volume_with_blank_margins(layer):
    torch.manual_seed(0)
    for parameter in layer.parameters():
        nn.init.normal_(parameter)
    images = torch.full((1, 4, 100, 160, 160), 0.37)
    images[..., 30:70, 40:100, 40:100] += torch.randn(1, 4, 40, 60, 60).relu() * torch.arange(1, 5).view(4, 1, 1, 1)
    graph = export_graph(layer, layer, [torch.randn(1, 4, 2, 2, 2)], [images])
    assert np.abs(run(graph, images) - layer(images).detach().numpy()).max() < 1e-3


def test_a_trace_that_holds_for_its_example_alone_fails_the_check():
    def by_size(images):
        return images * int(images.shape[2])

    example, probe = [torch.ones(1, 1, 2, 2, 2)], [torch.ones(1, 1, 3, 2, 2)]
    graph = export_graph(nn.Identity(), by_size, example, probe)
    check_graph(graph, by_size, example)
    with pytest.raises(ValueError, match="does not give"):
        check_graph(graph, by_size, probe)


def test_a_graph_is_opened_once_and_cannot_take_weights_from_another_file(tmp_path, monkeypatch):
    layer, images = nn.Conv3d(2, 2, 1), [torch.ones(1, 2, 2, 2, 2)]
    graph = export_graph(layer, layer, images, images)
    assert open_session(graph) is open_session(bytes(bytearray(graph)))

    monkeypatch.chdir(tmp_path)
    onnx.save(onnx.load_from_string(graph), "split.onnx", save_as_external_data=True, location="w", size_threshold=0)
    with pytest.raises(Exception, match="ONNXRuntimeError"):
        open_session((tmp_path / "split.onnx").read_bytes())
