"""The two-dimensional U-Net of Li et al. (arXiv 1802.05203)."""

import itertools

import torch
from torch import Tensor, nn
from torch.nn import functional


def _level(inputs: int, outputs: int, kernel: int, dropout: float) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2),
        nn.ReLU(inplace=True),
        nn.Conv2d(outputs, outputs, kernel, padding=kernel // 2),
        nn.ReLU(inplace=True),
        nn.Dropout2d(dropout),
    )


class LiNet(nn.Module):
    """A two-dimensional U-Net without normalisation layers, which takes neighbouring slices as further channels."""

    def __init__(self, channels: int, regions: int, widths: tuple[int, ...], neighbours: int, dropout: float) -> None:
        super().__init__()
        down = itertools.pairwise([channels * (2 * neighbours + 1), *widths])
        self.encoder = nn.ModuleList(
            _level(inputs, width, 3 if depth else 5, dropout if depth else 0)
            for depth, (inputs, width) in enumerate(down)
        )
        self.decoder = nn.ModuleList(
            _level(deep + shallow, shallow, 3, 0) for deep, shallow in itertools.pairwise(reversed(widths))
        )
        self.output = nn.Conv2d(widths[0], regions, 1)
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d) and layer is not self.output:
                nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")

    def forward(self, slabs: Tensor) -> Tensor:
        features, skips = slabs.flatten(1, 2).contiguous(memory_format=torch.channels_last), []
        for depth, level in enumerate(self.encoder):
            features = level(functional.max_pool2d(features, 2) if depth else features)
            skips.append(features)
        for level, skip in zip(self.decoder, reversed(skips[:-1]), strict=True):
            features = level(torch.cat([skip, functional.interpolate(features, skip.shape[2:])], dim=1))
        return self.output(features)
