"""Running a two-dimensional network over a volume."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from SlicerPrepAblation.networks.network import Network


class Slicewise(Network):
    """Averages `planar`'s logits over the first `planes` of axial, coronal and sagittal.

    `planar` takes each slice with `neighbours` on either side, [batch, channel, slice, y, x], and has a layer `output`.
    """

    def __init__(self, planar: nn.Module, neighbours: int, planes: int) -> None:
        super().__init__()
        self.planar, self.neighbours, self.planes = planar, neighbours, planes
        self.slices_at_once = 8

    def last_layers(self) -> list[nn.Module]:
        return [self.planar.get_submodule("output")]

    def training_logits(self, patches: Tensor) -> list[Tensor]:
        return [self.planar(patches).unsqueeze(2)]

    def forward(self, images: Tensor) -> Tensor:
        total = self._across(images)
        for plane in range(1, self.planes):
            total = total + self._across(images.movedim(2 + plane, 2)).movedim(2, 2 + plane)
        return total / self.planes

    def _across(self, images: Tensor) -> Tensor:
        padded = functional.pad(images, [0, 0, 0, 0, self.neighbours, self.neighbours])
        slabs = padded.unfold(2, 2 * self.neighbours + 1, 1).permute(2, 0, 1, 5, 3, 4)
        logits = torch.cat([self.planar(some.flatten(0, 1)) for some in slabs.split(self.slices_at_once)])
        return logits.unflatten(0, [images.shape[2], images.shape[0]]).permute(1, 2, 0, 3, 4)
