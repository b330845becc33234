"""Networks that were made elsewhere, with their own axis order and outputs."""

import torch
from torch import Tensor, nn

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.networks.network import Network

_ROUNDING = 1e-2


class ExternalNetwork(Network):
    """Wraps `net` so that it takes our axis order and gives a logit per region.

    If one of its outputs is in no region, that is the background, and the outputs compete as in a softmax.

    Args:
        axes: Which of our k, j and i each of its spatial axes is.
        flipped: Whether each of its axes runs against ours.
        members: For each region, the outputs that stand for it.
    """

    def __init__(
        self,
        net: nn.Module,
        axes: list[int],
        flipped: list[bool],
        gives_logits: bool,
        members: list[list[int]],
        outputs: int,
    ) -> None:
        super().__init__()
        self.net, self.gives_logits, self.members, self.outputs = net, gives_logits, members, outputs
        self.sources = [2 + axis for axis in axes]
        self.flipped = [2 + position for position, is_flipped in enumerate(flipped) if is_flipped]

    def last_layers(self) -> list[nn.Module]:
        inner = getattr(self.net, "output_block", self.net)  # DynUNet has further heads after its output.
        convolutions = [layer for layer in inner.modules() if isinstance(layer, nn.Conv3d | nn.ConvTranspose3d)]
        return [convolutions[-1]]

    def forward(self, images: Tensor) -> Tensor:
        theirs = self.net(self._flip(images.movedim(self.sources, [2, 3, 4])).contiguous())
        theirs = (theirs[0] if isinstance(theirs, list | tuple) else theirs).float()
        if not self.training:
            self._check(theirs)
        elif theirs.dim() > images.dim():  # Deep supervision.
            theirs = theirs[:, 0]
        outputs = self._flip(theirs).movedim([2, 3, 4], self.sources)
        return torch.stack([self._logit(outputs, members) for members in self.members], dim=1)

    def _flip(self, tensor: Tensor) -> Tensor:
        # A flip of no axes is exported as an invalid ONNX node.
        return tensor.flip(self.flipped) if self.flipped else tensor

    def _check(self, theirs: Tensor) -> None:
        """Refuse outputs that differ from what the card says in number, or in being logits or probabilities."""
        if theirs.dim() != 5 or theirs.shape[1] != self.outputs:
            raise InputError(
                f"the network gives {theirs.shape[1]} outputs, and its card names {self.outputs}. Correct the card."
            )
        if self.gives_logits == bool(theirs.min() > -_ROUNDING and theirs.max() < 1 + _ROUNDING):
            seen = "probabilities" if self.gives_logits else "logits"
            raise InputError(f"the network's outputs look like {seen}. If they are, set 'gives' to that in its card.")

    def _logit(self, outputs: Tensor, members: list[int]) -> Tensor:
        """Combine the outputs that stand for a region into its one logit."""
        if len({n for region in self.members for n in region}) == self.outputs:
            strongest = outputs[:, members].amax(1)
            return strongest if self.gives_logits else strongest.logit(1e-6)
        logarithms = outputs if self.gives_logits else outputs.clamp(min=1e-12).log()
        others = [n for n in range(self.outputs) if n not in members]
        return logarithms[:, members].logsumexp(1) - logarithms[:, others].logsumexp(1)
