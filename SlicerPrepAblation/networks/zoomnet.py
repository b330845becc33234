"""The bundled network: a U-Net that finds lesions at half resolution, and a thin head that outlines them at full."""

import copy
import functools
import itertools
from collections.abc import Callable
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval

from SlicerPrepAblation.networks.logits import CANDIDATE_LOGIT
from SlicerPrepAblation.networks.network import NEW_REGION_LOGIT, SURELY_NOT, Network, rearrange_outputs

HEAD_WIDTH = 16


def _convolution(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv3d(inputs, outputs, 3, stride, padding=1, bias=False), nn.BatchNorm3d(outputs), nn.ReLU(inplace=True)
    )


def _without_rim(tensor: Tensor, rim: int) -> Tensor:
    return tensor[:, :, rim:-rim, rim:-rim, rim:-rim] if rim else tensor


class Pointwise(nn.Conv3d):
    """A 1x1x1 convolution, computed as a linear layer.

    On one thread, torch's own convolution leaves the channels-last layout, which slows every layer around it.
    """

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 1)

    def forward(self, features: Tensor) -> Tensor:
        if torch.jit.is_tracing() and torch.onnx.is_in_onnx_export():
            return super().forward(features)
        return functional.linear(features.permute(0, 2, 3, 4, 1), self.weight.flatten(1), self.bias).permute(
            0, 4, 1, 2, 3
        )


class ZoomNet(Network):
    """A coarse-to-fine network that gives a logit per region.

    `locate` is a U-Net on an eighth of the voxels, and `refine` needs to run only where that found something.
    """

    def __init__(self, channels: int, regions: int, widths: tuple[int, ...], head_width: int = HEAD_WIDTH) -> None:
        super().__init__()
        self.regions = regions
        self.encoder = nn.ModuleList(
            nn.Sequential(_convolution(inputs, width, 2 if level else 1), _convolution(width, width))
            for level, (inputs, width) in enumerate(itertools.pairwise([channels, *widths]))
        )
        upward = list(itertools.pairwise(reversed(widths)))
        self.narrow = nn.ModuleList(Pointwise(deep, shallow) for deep, shallow in upward)
        self.decoder = nn.ModuleList(_convolution(shallow, shallow) for _, shallow in upward)
        self.summary = Pointwise(widths[0], head_width - channels)
        self.head = nn.Sequential(
            _convolution(head_width, head_width),
            _convolution(head_width, head_width),
            Pointwise(head_width, regions),
        )

    def last_layers(self) -> list[nn.Module]:
        return [self.summary, self.head[-1]]

    @torch.no_grad()
    def take_inputs_from(self, other: Self, channels: list[int | None]) -> None:
        """Give each input the weights of one of `other`'s `channels`. A new input, or feature, starts without effect.

        More inputs leave the head less room for features, so it loses those that it uses least.
        """
        first, head = "encoder.0.0.0.weight", "head.0.0.weight"
        for name in (first, head):
            own, learnt = self.get_parameter(name).zero_(), other.get_parameter(name)
            for position, channel in enumerate(channels):
                own[:, position] = 0 if channel is None else learnt[:, channel]
        context = [feature for feature in other._features_by_use() if feature >= other.regions]
        kept = sorted([*range(other.regions), *context][: self.summary.out_channels])
        for name in ("summary.weight", "summary.bias"):
            self.get_parameter(name)[: len(kept)] = other.get_parameter(name)[kept]
        own[:, len(channels) : len(channels) + len(kept)] = learnt[:, -other.summary.out_channels :][:, kept]

    def _features_by_use(self) -> list[int]:
        """List the channels of `locate`'s output, beginning with the one that the head relies on most."""
        mixing = self.get_parameter("head.0.0.weight")[:, -self.summary.out_channels :]
        use = mixing.transpose(0, 1).flatten(1).norm(dim=1) * self.summary.weight.flatten(1).norm(dim=1)
        return use.argsort(descending=True).tolist()

    @torch.no_grad()
    def rearrange_regions(self, sources: list[int | None]) -> None:
        """Reorder the regions. A new one's coarse logit takes the place of the feature that the head uses least."""
        count = self.summary.out_channels
        mixing = self.get_parameter("head.0.0.weight")[:, -count:]
        mixing[:, [region for region in range(self.regions) if region not in sources]] = 0
        context = [feature for feature in self._features_by_use() if feature not in sources]
        features = [*sources, *context][:count]
        mixing.copy_(torch.stack([mixing[:, 0] * 0 if one is None else mixing[:, one] for one in features], dim=1))
        rearrange_outputs(self.summary, features, NEW_REGION_LOGIT)
        rearrange_outputs(self.head[-1], sources, 0)
        self.regions = len(sources)

    def training_outputs(self, views: list[Tensor], windows: list[tuple[slice, ...]]) -> list[tuple[Tensor, int]]:
        """Return coarse logits for the wide view, which is at half resolution, and final ones for the close-up."""
        features = self.locate(views[0])
        close = torch.stack([own[:, *window] for own, window in zip(features, windows, strict=True)])
        fine = self.refine(views[1], close.contiguous(memory_format=torch.channels_last_3d))
        return [(features[:, : self.regions], 0), (fine, 1)]

    def for_inference(self) -> Self:
        """Return a copy with each normalisation folded into the convolution before it."""
        network = copy.deepcopy(self).eval()
        for block in [module for module in network.modules() if isinstance(module, nn.Sequential)]:
            if isinstance(block[1], nn.BatchNorm3d):
                block[0], block[1] = fuse_conv_bn_eval(block[0], block[1]), nn.Identity()  # type: ignore[type-var]
        return network

    def stages(self) -> dict[str, Callable[..., Tensor]]:
        return {"locate": self.locate, "refine": functools.partial(self.refine, rim=1)}

    def stage_inputs(self, images: Tensor) -> dict[str, tuple[Tensor, ...]]:
        half = functional.avg_pool3d(images, 2)
        features = functional.pad(self.locate(half), [1] * 6, "replicate")
        # A tile may have any even number of slices, so this one is not given a round number.
        return {"locate": (half,), "refine": (images[:, :, 2:], features[:, :, 1:])}

    def locate(self, half_resolution: Tensor) -> Tensor:
        """Return features at half resolution, of which the first `regions` channels are coarse logits."""
        features, skips = half_resolution, []
        for level in self.encoder:
            features = level(features)
            skips.append(features)
        return self._decoded(skips)

    def _decoded(self, skips: list[Tensor]) -> Tensor:
        """Run the U-Net's upward path on the output of each of the encoder's levels."""
        features = skips[-1]
        for narrow, level, skip in zip(self.narrow, self.decoder, reversed(skips[:-1]), strict=True):
            features = level(skip + functional.interpolate(narrow(features), scale_factor=2.0))
        return self.summary(features)

    def refine(self, images: Tensor, features: Tensor, rim: int = 0) -> Tensor:
        """Return logits for a full-resolution window, from its images and the same window of `locate`'s features.

        The features may have a `rim` of further voxels all round, which makes their interpolation exact at the edge.
        """
        coarse, stacked = self._head_inputs(images, features, rim)
        return coarse + self.head(stacked)

    def _head_inputs(self, images: Tensor, features: Tensor, rim: int) -> tuple[Tensor, Tensor]:
        """Return the coarse logits at full resolution, and the channels that the head takes."""
        coarse = functional.interpolate(features[:, : self.regions].float(), scale_factor=2.0, mode="trilinear")
        coarse, features = _without_rim(coarse, 2 * rim), _without_rim(features, rim)
        context = functional.interpolate(features[:, self.regions :], scale_factor=2.0)
        stacked = torch.cat([images.to(context.dtype), (coarse / 4).tanh().to(context.dtype), context], dim=1)
        return coarse, stacked.contiguous(memory_format=torch.channels_last_3d)

    def forward(self, images: Tensor) -> Tensor:
        """Return logits for every voxel. Each side of `images` must be a multiple of 2 ** len(widths)."""
        features = self.locate(functional.avg_pool3d(images, 2))
        likeliest = functional.interpolate(features[:, : self.regions].amax(1, keepdim=True), scale_factor=2.0)
        return self.refine(images, features).masked_fill(likeliest <= CANDIDATE_LOGIT, SURELY_NOT)
