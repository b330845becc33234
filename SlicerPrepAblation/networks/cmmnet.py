"""CMM-Net (Al-masni and Kim 2021) in three dimensions: dilated convolutions, and pyramid pooling in the encoder."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from SlicerPrepAblation.networks.network import Network

DROPOUT_LEVEL, DROPOUT = 1, 0.2


def _normalised(*convolutions: nn.Conv3d) -> nn.Sequential:
    return nn.Sequential(*convolutions, nn.BatchNorm3d(convolutions[-1].out_channels), nn.ReLU(inplace=True))


def _block(inputs: int, outputs: int, dilation: int, separable: bool) -> nn.Sequential:
    def convolution(width: int) -> nn.Sequential:
        if not separable:
            return _normalised(nn.Conv3d(width, outputs, 3, 1, dilation, dilation, bias=False))
        depthwise = nn.Conv3d(width, width, 3, 1, dilation, dilation, groups=width, bias=False)
        return _normalised(depthwise, nn.Conv3d(width, outputs, 1, bias=False))

    return nn.Sequential(convolution(inputs), convolution(outputs))


class _Pyramid(nn.Module):
    """Pyramid pooling: for each grid, appends `width` channels made from the features' means over its cells."""

    def __init__(self, inputs: int, width: int, grids: tuple[int, ...]) -> None:
        super().__init__()
        self.branches = nn.ModuleList(
            nn.Sequential(nn.AdaptiveAvgPool3d(cells), _normalised(nn.Conv3d(inputs, width, 1, bias=False)))
            for cells in grids
        )

    def forward(self, features: Tensor) -> Tensor:
        pooled = [functional.interpolate(branch(features), features.shape[2:]) for branch in self.branches]
        return torch.cat([features, *pooled], dim=1).contiguous(memory_format=torch.channels_last_3d)


class CmmNet(Network):
    """A U-Net with pyramid pooling after each encoder level. `widths` and `dilations` end with the bridge's."""

    def __init__(
        self,
        channels: int,
        regions: int,
        widths: tuple[int, ...],
        dilations: tuple[int, ...],
        pyramid: tuple[int, ...],
        pyramid_width: int,
        separable: bool,
    ) -> None:
        super().__init__()
        added = pyramid_width * len(pyramid)
        inputs = [channels, *(width + added for width in widths)]
        levels = range(len(widths) - 1)
        self.encoder = nn.ModuleList(
            nn.Sequential(
                _block(inputs[n], widths[n], dilations[n], separable),
                nn.Dropout(DROPOUT if n == DROPOUT_LEVEL else 0),
                _Pyramid(widths[n], pyramid_width, pyramid),
            )
            for n in levels
        )
        self.bridge = _block(inputs[-2], widths[-1], dilations[-1], separable)
        self.decoder = nn.ModuleList(
            _block(widths[n + 1] + inputs[n + 1], widths[n], dilations[n], separable) for n in reversed(levels)
        )
        self.output = nn.Conv3d(widths[0], regions, 3, padding=1)

    def last_layers(self) -> list[nn.Module]:
        return [self.output]

    def forward(self, images: Tensor) -> Tensor:
        features, skips = images, []
        for level in self.encoder:
            skips.append(level(features))
            features = functional.avg_pool3d(skips[-1].float(), 2)
        features = self.bridge(features)
        for level, skip in zip(self.decoder, reversed(skips), strict=True):
            features = level(torch.cat([skip, functional.interpolate(features, scale_factor=2.0)], dim=1))
        return self.output(features)
