"""The interface that training, inference and export expect of every network."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Self

import torch
from torch import Tensor, nn

# A logit whose probability is as good as 0.
SURELY_NOT = -30.0
# The logit with which a region that is new to a trained network starts out everywhere.
NEW_REGION_LOGIT = -4.0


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

    def training_outputs(self, views: list[Tensor], windows: list[tuple[slice, ...]]) -> list[tuple[Tensor, int]]:
        """Run the forward pass of training, and return each output's logits with the index of their view.

        `views` has a batch of images for each view of the patches. `windows` has, for each patch, the part of its first
        view that a second one covers.
        """
        return [(logits, 0) for logits in self.training_logits(views[0])]

    def take_inputs_from(self, other: Self, channels: list[int | None]) -> None:
        """Start from a network with other inputs: input n is its `channels[n]`, or a new one if that is `None`.

        Only those whose spec says `CAN_CHANGE_SEQUENCES` can.
        """
        raise NotImplementedError

    def rearrange_regions(self, sources: list[int | None]) -> None:
        """Change the weights so that output n is what output `sources[n]` was, or a new region if that is `None`."""
        for layer in self.last_layers():
            rearrange_outputs(layer, sources, NEW_REGION_LOGIT)


def rearrange_outputs(layer: nn.Module, sources: list[int | None], new_bias: float) -> None:
    """Reorder a layer's output channels in place. One whose source is `None` gives `new_bias` everywhere."""
    for parameter in layer.parameters():
        new = torch.full_like(parameter.data[0], new_bias if parameter.dim() == 1 else 0)
        parameter.data = torch.stack([new if source is None else parameter.data[source] for source in sources])


def count_parameters(network: nn.Module) -> int:
    """Count the numbers that a network learns."""
    return sum(parameter.numel() for parameter in network.parameters())
