"""The network that finds the brain in a scan of any sequence. `model_recipes/brain` trains and exports it."""

import torch
from torch import Tensor, nn


class BrainNet(nn.Module):
    """A small 3D U-Net that maps [batch, 1, k, j, i] intensities to logits of brain, of the same shape.

    Its first layer halves the resolution and its last restores it, so that no wide layer runs on the input's own
    voxels. Each side of the input must be a multiple of 8.
    """

    def __init__(self) -> None:
        super().__init__()
        self.down_fine = nn.Sequential(_layer(1, 16, kernel=4, stride=2), _layer(16, 16))
        self.down_middle = nn.Sequential(_layer(16, 32, kernel=2, stride=2), _layer(32, 32))
        self.coarse = nn.Sequential(
            _layer(32, 48, kernel=2, stride=2),
            *(_layer(48, 48) for _ in range(4)),
            nn.ConvTranspose3d(48, 32, 2, stride=2),
        )
        self.up_middle = nn.Sequential(_layer(32, 32), _layer(32, 32), nn.ConvTranspose3d(32, 16, 2, stride=2))
        self.up_fine = nn.Sequential(_layer(16, 16), _layer(16, 16), nn.ConvTranspose3d(16, 1, 2, stride=2))

    def forward(self, voxels: Tensor) -> Tensor:
        fine = self.down_fine(voxels)
        middle = self.down_middle(fine)
        middle = self.up_middle(torch.add(middle, self.coarse(middle)))
        return self.up_fine(torch.add(fine, middle))


def _layer(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv3d(inputs, outputs, kernel, stride, padding=(kernel - 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm3d(outputs, momentum=0.03), nn.ReLU(inplace=True))
