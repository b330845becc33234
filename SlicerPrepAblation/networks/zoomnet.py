"""The bundled network: a U-Net that finds lesions at half resolution, and a thin head that outlines them at full."""

import copy
import itertools
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval

from SlicerPrepAblation.networks.network import SURELY_NOT, Network

HEAD_WIDTH = 16
# Where no coarse logit is above this, there is no lesion, whatever the head would say.
CANDIDATE_LOGIT = -4.0


def _convolution(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv3d(inputs, outputs, 3, stride, padding=1, bias=False), nn.BatchNorm3d(outputs), nn.ReLU(inplace=True)
    )


def _without_rim(tensor: Tensor, rim: int) -> Tensor:
    return tensor[:, :, rim:-rim, rim:-rim, rim:-rim] if rim else tensor


class _Pointwise(nn.Conv3d):
    """A convolution of single voxels. On one thread, PyTorch's own leaves the channels-last layout, which slows every
    layer around it.
    """

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 1)

    def forward(self, features: Tensor) -> Tensor:
        return functional.linear(features.permute(0, 2, 3, 4, 1), self.weight.flatten(1), self.bias).permute(
            0, 4, 1, 2, 3
        )


class ZoomNet(Network):
    """Gives a logit per region. Nearly all of the work is in `locate`, on an eighth of the voxels;
    `refine` needs to run only where `locate` found something.
    """

    def __init__(self, channels: int, regions: int, widths: tuple[int, ...]) -> None:
        super().__init__()
        self.regions = regions
        self.side_multiple = 2 ** len(widths)
        self.encoder = nn.ModuleList(
            nn.Sequential(_convolution(inputs, width, 2 if level else 1), _convolution(width, width))
            for level, (inputs, width) in enumerate(itertools.pairwise([channels, *widths]))
        )
        upward = list(itertools.pairwise(reversed(widths)))
        self.narrow = nn.ModuleList(_Pointwise(deep, shallow) for deep, shallow in upward)
        self.decoder = nn.ModuleList(_convolution(shallow, shallow) for _, shallow in upward)
        self.summary = _Pointwise(widths[0], HEAD_WIDTH - channels)
        self.head = nn.Sequential(
            _convolution(HEAD_WIDTH, HEAD_WIDTH),
            _convolution(HEAD_WIDTH, HEAD_WIDTH),
            _Pointwise(HEAD_WIDTH, regions),
        )

    def last_layers(self) -> list[nn.Module]:
        return [self.summary, self.head[-1]]

    @torch.no_grad()
    def take_inputs_from(self, other: "ZoomNet", channels: list[int]) -> None:
        """Treat each input as `other` treats one of its `channels`, and ignore the features that it doesn't have."""
        first, head = "encoder.0.0.0.weight", "head.0.0.weight"
        self.get_parameter(first).copy_(other.get_parameter(first)[:, channels])
        features = other.summary.out_channels
        for name in ("summary.weight", "summary.bias"):
            self.get_parameter(name)[:features] = other.get_parameter(name)
        own, learnt = self.get_parameter(head).zero_(), other.get_parameter(head)
        own[:, : len(channels)] = learnt[:, channels]
        own[:, len(channels) : len(channels) + features] = learnt[:, -features:]
        own[:, len(channels) + self.regions : len(channels) + other.regions] = 0

    def folded(self) -> Self:
        """A copy for prediction, with each normalisation folded into the convolution before it."""
        network = copy.deepcopy(self).eval()
        for block in [module for module in network.modules() if isinstance(module, nn.Sequential)]:
            if isinstance(block[1], nn.BatchNorm3d):
                block[0], block[1] = fuse_conv_bn_eval(block[0], block[1]), nn.Identity()  # type: ignore[type-var]
        return network

    def locate(self, half_resolution: Tensor) -> Tensor:
        """Features at half resolution, of which the first `regions` channels are coarse logits."""
        features, skips = half_resolution, []
        for level in self.encoder:
            features = level(features)
            skips.append(features)
        for narrow, level, skip in zip(self.narrow, self.decoder, reversed(skips[:-1]), strict=True):
            features = level(skip + functional.interpolate(narrow(features), scale_factor=2.0))
        return self.summary(features)

    def refine(self, images: Tensor, features: Tensor, rim: int = 0) -> Tensor:
        """Logits for a full-resolution window, from its images and the same window of `locate`'s features.

        The features may have a `rim` of further voxels all round, which makes their interpolation exact at the edge.
        """
        coarse = functional.interpolate(features[:, : self.regions].float(), scale_factor=2.0, mode="trilinear")
        coarse, features = _without_rim(coarse, 2 * rim), _without_rim(features, rim)
        context = functional.interpolate(features[:, self.regions :], scale_factor=2.0)
        stacked = torch.cat([images.to(context.dtype), (coarse / 4).tanh().to(context.dtype), context], dim=1)
        return coarse + self.head(stacked.contiguous(memory_format=torch.channels_last_3d))

    def forward(self, images: Tensor) -> Tensor:
        """Logits for every voxel. Each side of `images` must be a multiple of `side_multiple`."""
        features = self.locate(functional.avg_pool3d(images, 2))
        likeliest = functional.interpolate(features[:, : self.regions].amax(1, keepdim=True), scale_factor=2.0)
        return self.refine(images, features).masked_fill(likeliest <= CANDIDATE_LOGIT, SURELY_NOT)
