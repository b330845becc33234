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

    def for_export(self, channels: int) -> nn.Module:
        """Compile the loop over the slices, as tracing would fix their number."""
        slabs = torch.zeros(2, channels, 2 * self.neighbours + 1, 32, 32)
        planar = torch.jit.trace(self.planar, slabs, check_trace=False)
        return torch.jit.script(Slicewise(planar, self.neighbours, self.planes))

    def forward(self, images: Tensor) -> Tensor:
        total = self._slice_by_slice(images)
        if self.planes > 1:
            total = total + self._slice_by_slice(images.permute(0, 1, 3, 2, 4)).permute(0, 1, 3, 2, 4)
        if self.planes > 2:
            total = total + self._slice_by_slice(images.permute(0, 1, 4, 2, 3)).permute(0, 1, 3, 4, 2)
        return total / self.planes

    def _slice_by_slice(self, images: Tensor) -> Tensor:
        batch, _, depth, height, width = images.shape
        padded = functional.pad(images, [0, 0, 0, 0, self.neighbours, self.neighbours])
        logits = []
        for first in range(0, depth, self.slices_at_once):
            last = min(first + self.slices_at_once, depth)
            slabs = torch.stack([padded[:, :, first + n : last + n] for n in range(2 * self.neighbours + 1)], dim=2)
            logits.append(self.planar(slabs.permute(3, 0, 1, 2, 4, 5).flatten(0, 1)))
        return torch.cat(logits).reshape(depth, batch, -1, height, width).permute(1, 2, 0, 3, 4)
