"""The networks that MONAI implements."""

from collections.abc import Mapping

import torch
from monai.networks import nets
from torch import Tensor, nn
from torch.nn import functional

from SlicerPrepAblation.networks.network import Network

# Over more voxels, the sums of a batch normalisation in the channels-last layout lose precision: 0.1% at 128 a side.
MAX_PATCH_VOXELS = 48**3


class ChannelsLastInstanceNorm(nn.InstanceNorm3d):
    """Instance normalisation as a batch normalisation of each patch, which on a CPU is up to three times as fast.

    PyTorch's own copies the features out of the channels-last layout, and the next convolution copies them back.
    """

    def forward(self, features: Tensor) -> Tensor:
        if torch.jit.is_tracing() or not features.is_cpu or features.shape[2:].numel() > MAX_PATCH_VOXELS:
            return super().forward(features)
        patches = [
            functional.batch_norm(patch, None, None, self.weight, self.bias, training=True, eps=self.eps)
            for patch in features.split(1)
        ]
        return torch.cat(patches) if len(patches) > 1 else patches[0]


def _use_channels_last_norms(net: nn.Module) -> None:
    for parent in list(net.modules()):
        for name, layer in list(parent.named_children()):
            if isinstance(layer, nn.InstanceNorm3d):
                setattr(parent, name, ChannelsLastInstanceNorm(layer.num_features, layer.eps, affine=layer.affine))


class NnUNet(Network):
    """nnU-Net's U-Net (Isensee et al. 2021)."""

    def __init__(self, channels: int, regions: int, widths: tuple[int, ...], norm: str, deep_supervision: bool) -> None:
        super().__init__()
        strides = [1] + [2] * (len(widths) - 1)
        self.net = nets.DynUNet(
            3,
            channels,
            regions,
            [3] * len(widths),
            strides,
            strides[1:],
            widths,
            norm_name=(norm.upper(), {"affine": True}),
            deep_supervision=deep_supervision,
            deep_supr_num=min(2, len(widths) - 2),
        )
        _use_channels_last_norms(self.net)

    def last_layers(self) -> list[nn.Module]:
        return [self.net.output_block]

    def training_logits(self, patches: Tensor) -> list[Tensor]:
        logits = self.net(patches)
        return list(logits.unbind(1)) if logits.dim() > patches.dim() else [logits]

    def forward(self, images: Tensor) -> Tensor:
        return self.training_logits(images)[0]


class Unetr(Network):
    """UNETR (Hatamizadeh et al. 2022). It takes only cubes of `side` voxels."""

    def __init__(self, channels: int, regions: int, side: int, width: int, hidden: int, heads: int) -> None:
        super().__init__()
        self.net = nets.UNETR(channels, regions, (side,) * 3, width, hidden, 4 * hidden, heads)
        _use_channels_last_norms(self.net)

    def last_layers(self) -> list[nn.Module]:
        return [self.net.out]

    def forward(self, images: Tensor) -> Tensor:
        return self.net(images)


def bundle_network(architecture: str, arguments: Mapping[str, object]) -> nn.Module:
    """Build one of MONAI's architectures by name, with a bundle's arguments."""
    return getattr(nets, architecture)(**arguments)
