"""The network that corrects a mask: a ZoomNet that also sees the mask and the clicks."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from SlicerPrepAblation.networks.zoomnet import HEAD_WIDTH, Pointwise, ZoomNet

# The logit that each kind of guidance adds to its region before any training: the mask, all clicks, the newest click.
FIRST_GUIDANCE_LOGITS = (2.0, 3.0, 2.0)
# How much of a segmenting network's logits is kept at first, so that the guidance can outweigh them.
FIRST_LOGIT_SHARE = 0.5
MIN_CONTEXT_FEATURES = 1
_FIRST_LAYER = "encoder.0.0.0.weight"


class ClickNet(ZoomNet):
    """Gives a logit per region for a window whose channels are the images and then the guidance.

    The guidance is three channels for each region, as `inference.guidance` draws them. Every level sees it.
    """

    def __init__(self, channels: int, regions: int, widths: tuple[int, ...]) -> None:
        head_width = max(HEAD_WIDTH, channels + regions + MIN_CONTEXT_FEATURES)
        super().__init__(channels, regions, widths, head_width)
        self.channels, guidance = channels, len(FIRST_GUIDANCE_LOGITS) * regions
        self.inputs = channels + guidance
        self.get_submodule("encoder.0.0").register_module(
            "0", nn.Conv3d(self.inputs, widths[0], 3, padding=1, bias=False)
        )
        self.level_guides = nn.ModuleList(Pointwise(guidance, width) for width in widths[1:])
        self.head_guide = Pointwise(guidance, head_width)
        self.coarse_guide, self.fine_guide = Pointwise(guidance, head_width - channels), Pointwise(guidance, regions)
        with torch.no_grad():
            for guide in (*self.level_guides, self.head_guide, self.coarse_guide, self.fine_guide):
                for parameter in guide.parameters():
                    parameter.zero_()
            direct = torch.cat([logit * torch.eye(regions) for logit in FIRST_GUIDANCE_LOGITS], dim=1)
            self.coarse_guide.weight[:regions, :, 0, 0, 0] = direct

    @torch.no_grad()
    def start_from(self, segmenting: ZoomNet) -> None:
        """Take the weights of a network that segments the same regions from the same images."""
        learnt = segmenting.state_dict()
        first = torch.zeros_like(self.get_parameter(_FIRST_LAYER))
        first[:, : self.channels] = learnt[_FIRST_LAYER]
        self.load_state_dict(self.state_dict() | learnt | {_FIRST_LAYER: first})
        for parameter in self.summary.parameters():
            parameter[: self.regions] *= FIRST_LOGIT_SHARE

    def locate(self, half_resolution: Tensor) -> Tensor:
        """Return features at half resolution, of which the first `regions` channels are coarse logits."""
        guidance = pooled = half_resolution[:, self.channels :]
        skips = [self.encoder[0](half_resolution)]
        for level, guide in zip(self.encoder[1:], self.level_guides, strict=True):
            pooled = functional.avg_pool3d(pooled, 2)
            strided, plain = level.children()
            skips.append(plain(strided(skips[-1]) + guide(pooled)))
        return self._decoded(skips) + self.coarse_guide(guidance)

    def refine(self, images: Tensor, features: Tensor, rim: int = 0) -> Tensor:
        """Return logits for a full-resolution window, from its images and guidance and from `locate`'s features."""
        guidance = images[:, self.channels :]
        coarse, stacked = self._head_inputs(images[:, : self.channels], features, rim)
        first, second, last = self.head
        return coarse + last(second(first(stacked) + self.head_guide(guidance))) + self.fine_guide(guidance)
