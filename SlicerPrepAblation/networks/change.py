"""The network that finds lesion change between two aligned FLAIRs. `model_recipes/change` trains and exports it."""

import torch
from torch import Tensor, nn
from torch.nn import functional

# The channels of the input and of the output: two volumes, each with the four voxels of a 2 x 2 block of a slice.
CHANNELS = 8


class ChangeNet(nn.Module):
    """A small 3D U-Net on 2 mm voxels, whose sides must be multiples of 4.

    It maps two visits' intensities to the logits of lesion gained and of lesion lost. Both are packed as
    `inference.change.packed` does it, which keeps the detail of 1 mm pixels at the cost of 2 mm voxels.
    """

    def __init__(self) -> None:
        super().__init__()
        self.down_fine = nn.Sequential(_layer(CHANNELS, 16), _layer(16, 16))
        self.down_middle = nn.Sequential(_layer(16, 32, stride=2), _layer(32, 32))
        self.coarse = nn.Sequential(_layer(32, 48, stride=2), _layer(48, 48), _layer(48, 32))
        self.up_middle = nn.Sequential(_layer(32, 32), _layer(32, 16))
        self.up_fine = nn.Sequential(_layer(16, 16), nn.Conv3d(16, CHANNELS, 3, padding=1))

    def forward(self, visits: Tensor) -> Tensor:
        fine = self.down_fine(visits)
        middle = self.down_middle(fine)
        middle = self.up_middle(middle + functional.interpolate(self.coarse(middle), scale_factor=2.0))
        return self.up_fine(torch.add(fine, functional.interpolate(middle, scale_factor=2.0)))


def _layer(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv3d(inputs, outputs, 3, stride, padding=1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm3d(outputs, momentum=0.03), nn.ReLU(inplace=True))
