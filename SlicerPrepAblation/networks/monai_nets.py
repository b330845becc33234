"""The networks that MONAI implements."""

from collections.abc import Mapping

from monai.networks import nets
from torch import Tensor, nn

from SlicerPrepAblation.networks.network import Network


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

    def last_layers(self) -> list[nn.Module]:
        return [self.net.out]

    def forward(self, images: Tensor) -> Tensor:
        return self.net(images)


def bundle_network(architecture: str, arguments: Mapping[str, object]) -> nn.Module:
    """Build one of MONAI's architectures by name, with a bundle's arguments."""
    return getattr(nets, architecture)(**arguments)
