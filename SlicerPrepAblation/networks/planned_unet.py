"""The plain and the residual-encoder U-Net that nnU-Net v2 builds from its plans, and an ensemble of its folds.

A 2D network is built as a 3D one whose kernels are one slice thick.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from SlicerPrepAblation.networks.network import Network

Triple = tuple[int, int, int]
_ONE: Triple = (1, 1, 1)


@dataclass(frozen=True)
class Layers:
    """What all of a network's convolutions share. `slope` is that of the leaky ReLU."""

    has_bias: bool
    norm: str
    norm_eps: float
    slope: float


class _Convolution(nn.Module):
    """A convolution and a normalisation, without an activation."""

    def __init__(self, inputs: int, outputs: int, kernel: Triple, stride: Triple, layers: Layers, bias: bool) -> None:
        super().__init__()
        self.conv = nn.Conv3d(
            inputs, outputs, kernel, stride, (kernel[0] // 2, kernel[1] // 2, kernel[2] // 2), bias=bias
        )
        norm = nn.BatchNorm3d if layers.norm == "batch" else nn.InstanceNorm3d
        self.norm = norm(outputs, layers.norm_eps, affine=True)

    def forward(self, features: Tensor) -> Tensor:
        return self.norm(self.conv(features))


class _PlainStage(nn.Module):
    """Convolutions in a row, of which the first has the stride."""

    def __init__(self, depth: int, inputs: int, width: int, kernel: Triple, stride: Triple, layers: Layers) -> None:
        super().__init__()
        starts = [(inputs, stride), *[(width, _ONE)] * (depth - 1)]
        self.convs = nn.ModuleList(_Convolution(n, width, kernel, step, layers, layers.has_bias) for n, step in starts)
        self.slope = layers.slope

    def forward(self, features: Tensor) -> Tensor:
        for convolution in self.convs:
            features = functional.leaky_relu(convolution(features), self.slope)
        return features


class _ResidualBlock(nn.Module):
    """Two convolutions, beside a shortcut that averages where they stride (He et al. 2019, ResNet-D)."""

    def __init__(self, inputs: int, width: int, kernel: Triple, stride: Triple, layers: Layers) -> None:
        super().__init__()
        self.conv1 = _Convolution(inputs, width, kernel, stride, layers, layers.has_bias)
        self.conv2 = _Convolution(width, width, kernel, _ONE, layers, layers.has_bias)
        self.skip, self.slope = nn.Sequential(), layers.slope
        if stride != _ONE:
            self.skip.append(nn.AvgPool3d(stride))
        if inputs != width:
            self.skip.append(_Convolution(inputs, width, _ONE, _ONE, layers, bias=False))

    def forward(self, features: Tensor) -> Tensor:
        change = self.conv2(functional.leaky_relu(self.conv1(features), self.slope))
        return functional.leaky_relu(change + self.skip(features), self.slope)


def _residual_stage(depth: int, inputs: int, width: int, kernel: Triple, stride: Triple, layers: Layers) -> nn.Module:
    starts = [(inputs, stride), *[(width, _ONE)] * (depth - 1)]
    stage = nn.Sequential()
    stage.add_module("blocks", nn.Sequential(*(_ResidualBlock(n, width, kernel, step, layers) for n, step in starts)))
    return stage


class PlannedUNet(nn.Module):
    """One fold's network. It gives nnU-Net's own outputs, as logits. Each sequence has an entry for each level."""

    def __init__(
        self,
        channels: int,
        outputs: int,
        widths: Sequence[int],
        kernels: Sequence[Triple],
        strides: Sequence[Triple],
        depths: Sequence[int],
        decoder_depths: Sequence[int],
        layers: Layers,
        *,
        is_residual: bool,
    ) -> None:
        super().__init__()
        self.stem = _PlainStage(1, channels, widths[0], kernels[0], _ONE, layers) if is_residual else nn.Identity()
        stage = _residual_stage if is_residual else _PlainStage
        inputs = [widths[0] if is_residual else channels, *widths[:-1]]
        levels = zip(depths, inputs, widths, kernels, strides, strict=True)
        self.encoder = nn.ModuleList(stage(*level, layers) for level in levels)
        upward = range(len(widths) - 2, -1, -1)
        self.upsampling = nn.ModuleList(
            nn.ConvTranspose3d(widths[n + 1], widths[n], strides[n + 1], strides[n + 1], bias=layers.has_bias)
            for n in upward
        )
        self.decoder = nn.ModuleList(
            _PlainStage(depth, 2 * widths[n], widths[n], kernels[n], _ONE, layers)
            for depth, n in zip(decoder_depths, upward, strict=True)
        )
        self.output = nn.Conv3d(widths[0], outputs, 1)

    def forward(self, images: Tensor) -> Tensor:
        features, skips = self.stem(images), []
        for stage in self.encoder:
            skips.append(features := stage(features))
        for upsample, stage, skip in zip(self.upsampling, self.decoder, reversed(skips[:-1]), strict=True):
            features = stage(torch.cat([upsample(features), skip], dim=1))
        return self.output(features)


class Folds(Network):
    """The networks of a model's folds, each of which is a stage of its own. They can be run, and not trained."""

    def __init__(self, folds: Mapping[str, PlannedUNet]) -> None:
        super().__init__()
        self.folds = nn.ModuleDict(folds)

    def last_layers(self) -> list[nn.Module]:
        return [fold.get_submodule("output") for fold in self.folds.values()]

    def stages(self) -> dict[str, Callable[..., Tensor]]:
        return dict(self.folds.items())

    def stage_inputs(self, images: Tensor) -> dict[str, tuple[Tensor, ...]]:
        return dict.fromkeys(self.folds, (images,))
