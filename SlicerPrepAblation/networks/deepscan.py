"""DeepSCAN (McKinley et al. 2019): a shallow U-Net around densely connected, dilated units, on five slices."""

import torch
from torch import Tensor, nn
from torch.nn import functional


def _convolution(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, padding=1, padding_mode="replicate", bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


def _across_slices(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.ReplicationPad3d((1, 1, 1, 1, 0, 0)),
        nn.Conv3d(inputs, outputs, 3, bias=False),
        nn.BatchNorm3d(outputs),
        nn.ReLU(inplace=True),
    )


class DeepScan(nn.Module):
    """Gives logits [batch, region, y, x] for the middle of five slices [batch, channel, 5, y, x]."""

    def __init__(
        self, channels: int, regions: int, stem: int, width: int, growth: int, dilations: tuple[int, ...]
    ) -> None:
        super().__init__()
        self.stem = nn.Sequential(_across_slices(channels, stem), _across_slices(stem, stem))
        self.encoder = nn.Sequential(_convolution(stem, width), _convolution(width, width))
        self.dense = nn.ModuleList(
            nn.Sequential(
                nn.BatchNorm2d(width + unit * growth),
                nn.ReLU(inplace=True),
                nn.Conv2d(width + unit * growth, growth, 3, 1, dilation, dilation, padding_mode="replicate"),
            )
            for unit, dilation in enumerate(dilations)
        )
        self.up = _convolution(width + len(dilations) * growth, width)
        self.decoder = nn.Sequential(_convolution(2 * width, width), _convolution(width, width))
        self.output = nn.Conv2d(width, regions, 1)

    def forward(self, slabs: Tensor) -> Tensor:
        skip = self.encoder(self.stem(slabs)[:, :, 0].contiguous(memory_format=torch.channels_last))
        features = functional.max_pool2d(skip, 2)
        for unit in self.dense:
            features = torch.cat([features, unit(features)], dim=1)
        features = self.up(functional.interpolate(features, skip.shape[2:], mode="bilinear"))
        return self.output(self.decoder(torch.cat([skip, features], dim=1)))
