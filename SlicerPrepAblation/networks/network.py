"""The interface that training, inference and export expect of every network."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Self

from torch import Tensor, nn

# A logit whose probability is as good as 0.
SURELY_NOT = -30.0


class Network(nn.Module):
    """`forward` gives a logit per region, [batch, region, k, j, i], for images [batch, channel, k, j, i]."""

    @abstractmethod
    def last_layers(self) -> list[nn.Module]:
        """Return the layers that turn features into logits, which are all that the lightest fine-tuning changes."""

    def training_logits(self, patches: Tensor) -> list[Tensor]:
        """Return logits for training patches, or for their middle slices: the final ones, then any deeper levels'."""
        return [self(patches)]

    def for_inference(self) -> Self:
        """Return this network in evaluation mode, or a faster copy that gives the same output."""
        return self.eval()

    def for_export(self, channels: int) -> nn.Module:
        """Return this network, or a compiled form of it if a trace would not hold for inputs of other sizes."""
        return self

    def stages(self) -> dict[str, Callable[..., Tensor]]:
        """Return the functions that inference calls, under the names in its specification's `STAGES`."""
        return {"forward": self}

    def stage_inputs(self, images: Tensor) -> dict[str, tuple[Tensor, ...]]:
        """Return what each stage might be given for these images, to trace and check an export with."""
        return {"forward": (images,)}


def count_parameters(network: nn.Module) -> int:
    """Count the numbers that a network learns."""
    return sum(parameter.numel() for parameter in network.parameters())
