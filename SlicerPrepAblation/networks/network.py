"""What every network is."""

from abc import abstractmethod

from torch import Tensor, nn

# A logit whose probability is as good as 0.
SURELY_NOT = -30.0


class Network(nn.Module):
    """`forward` gives a logit per region, [batch, region, k, j, i], for images [batch, channel, k, j, i]."""

    @abstractmethod
    def last_layers(self) -> list[nn.Module]:
        """The layers that turn features into logits."""

    def training_logits(self, patches: Tensor) -> list[Tensor]:
        """Logits for the middle slices of training patches, or for all: the final ones, then any from deeper levels."""
        return [self(patches)]


def count_parameters(network: nn.Module) -> int:
    return sum(parameter.numel() for parameter in network.parameters())
