import pytest
import torch

from SlicerPrepAblation.networks.monai_nets import ChannelsLastInstanceNorm


@pytest.mark.parametrize("shape", [(3, 4, 5, 6, 7), (1, 2, 48, 48, 48), (1, 2, 128, 128, 128)])
def test_it_gives_pytorchs_own_values_and_gradients(shape):
    generator = torch.Generator().manual_seed(0)
    features, upstream = (torch.randn(shape, generator=generator) * 2 + 3 for _ in range(2))
    found = []
    for kind, layout, dtype in (
        (ChannelsLastInstanceNorm, torch.channels_last_3d, torch.float32),
        (torch.nn.InstanceNorm3d, torch.contiguous_format, torch.float64),
    ):
        norm = kind(shape[1], affine=True).eval().to(dtype)
        norm.weight.data += torch.arange(shape[1])
        given = features.to(dtype, memory_format=layout, copy=True).requires_grad_()
        (output := norm(given)).backward(upstream.to(dtype))
        found.append([output.double(), given.grad.double()])
    torch.testing.assert_close(*found, atol=1e-4, rtol=1e-4)
