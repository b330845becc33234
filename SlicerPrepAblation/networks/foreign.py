"""Networks that were made elsewhere, with their own axis order and outputs."""

from typing import Literal

import torch
from torch import Tensor, nn

from SlicerPrepAblation.errors import InputError
from SlicerPrepAblation.networks.network import Network

Activation = Literal["sigmoid", "softmax", "none"]


class Foreign(Network):
    """Makes `net` look like one of ours.

    Args:
        axes: Which of our k, j and i each of its spatial axes is.
        flipped: Whether each of its axes runs against ours.
        activation: What its outputs need to become probabilities.
        members: For each region, the outputs that mean it or something inside it.
    """

    def __init__(
        self,
        net: nn.Module,
        axes: list[int],
        flipped: list[bool],
        activation: Activation,
        members: list[list[int]],
        outputs: int,
    ) -> None:
        super().__init__()
        self.net, self.activation, self.members = net, activation, members
        self.outputs = outputs
        self.sources = [2 + axis for axis in axes]
        self.flipped = [2 + position for position, is_flipped in enumerate(flipped) if is_flipped]

    def last_layers(self) -> list[nn.Module]:
        convolutions = [layer for layer in self.net.modules() if isinstance(layer, nn.Conv3d | nn.ConvTranspose3d)]
        return [convolutions[-1]]

    def forward(self, images: Tensor) -> Tensor:
        theirs = self.net(images.movedim(self.sources, [2, 3, 4]).flip(self.flipped).contiguous())
        theirs = theirs[0] if isinstance(theirs, list | tuple) else theirs
        if theirs.dim() != images.dim() or theirs.shape[1] != self.outputs:
            raise InputError(
                f"the network gives {theirs.shape[1]} outputs, and its card names {self.outputs}. Correct the card."
            )
        outputs = theirs.float().flip(self.flipped).movedim([2, 3, 4], self.sources)
        return torch.stack([self._logit(outputs, members) for members in self.members], dim=1)

    def _logit(self, outputs: Tensor, members: list[int]) -> Tensor:
        if self.activation == "softmax":
            others = [n for n in range(outputs.shape[1]) if n not in members]
            return outputs[:, members].logsumexp(1) - outputs[:, others].logsumexp(1)
        strongest = outputs[:, members].amax(1)
        return strongest if self.activation == "sigmoid" else strongest.logit(1e-6)
