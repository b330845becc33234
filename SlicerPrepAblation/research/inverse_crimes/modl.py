"""MoDL (Aggarwal et al. 2019): a U-Net and a data-consistency step, unrolled and trained end to end."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from SlicerPrepAblation.research.inverse_crimes.kspace import to_image

UNROLLS = 6
WIDTH = 16
BATCH = 3
LEARNING_RATE = 3e-3
# Whole columns alias only along the rows, so their training crops are wide.
CROPS = {"2d": (64, 64), "columns": (24, 160)}


def _block(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, padding=1), nn.LeakyReLU(0.1, inplace=True))


class Modl(nn.Module):
    """The unrolled network, for one coil."""

    def __init__(self) -> None:
        super().__init__()
        self.fine, self.merge = _block(2, WIDTH), _block(WIDTH, WIDTH)
        self.coarse = nn.Sequential(_block(WIDTH, WIDTH), _block(WIDTH, WIDTH))
        self.output = nn.Conv2d(WIDTH, 2, 3, padding=1)
        self.log_trust = nn.Parameter(torch.tensor(-3.0))
        nn.init.zeros_(self.output.weight)

    def forward(self, zero_filled: Tensor, mask: Tensor) -> Tensor:
        """Reconstruct complex images [batch, y, x] from their zero-filled images and centred masks."""
        samples, mask = torch.fft.fft2(zero_filled), torch.fft.ifftshift(mask, (-2, -1))
        image, trust = zero_filled, self.log_trust.exp()
        for _ in range(UNROLLS):
            # With one coil the normal equations are diagonal in k-space, so conjugate gradients would end here.
            image = torch.fft.ifft2((samples + trust * torch.fft.fft2(self._denoised(image))) / (mask + trust))
        return image

    def _denoised(self, image: Tensor) -> Tensor:
        fine = self.fine(torch.view_as_real(image).movedim(-1, 1))
        coarse = functional.interpolate(self.coarse(functional.avg_pool2d(fine, 2)), fine.shape[2:])
        return image + torch.view_as_complex(self.output(self.merge(fine + coarse)).movedim(1, -1).contiguous())

    @torch.inference_mode()
    def reconstruct(self, samples: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """Reconstruct one complex image from the k-space `samples` at `mask`."""
        device = self.log_trust.device
        zero_filled, measured = (torch.tensor(one, device=device)[None] for one in (to_image(samples), mask))
        return self(zero_filled, measured)[0].cpu().numpy()


def train_modl(
    images: list[np.ndarray],
    crop: tuple[int, int],
    draw_mask: Callable[[tuple[int, ...]], np.ndarray],
    steps: int,
    rng: np.random.Generator,
    device: torch.device,
) -> Modl:
    """Train MoDL with an L1 loss and Adam, on random crops of `images` that each get a new mask."""
    shape = tuple(min(side, *(image.shape[axis] for image in images)) for axis, side in enumerate(crop))
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(int(rng.integers(2**31)))
        network = Modl().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimiser = torch.optim.Adam(network.parameters(), LEARNING_RATE)
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = LEARNING_RATE * min((step + 1) / 20, 2 * (1 - step / steps), 1)
        truth = torch.tensor(np.array([_cropped(images[n], shape, rng) for n in rng.integers(len(images), size=BATCH)]))
        mask = torch.tensor(np.array([draw_mask(shape) for _ in range(BATCH)]), device=device)
        zero_filled = torch.fft.ifft2(torch.fft.fft2(truth.to(device)) * torch.fft.ifftshift(mask, (-2, -1)))
        optimiser.zero_grad()
        torch.view_as_real(network(zero_filled, mask) - truth.to(device)).abs().mean().backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimiser.step()
    return network.eval()


def _cropped(image: np.ndarray, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Take a random, randomly flipped crop, more often from the middle, where the head is."""
    y, x = (round(rng.beta(2, 2) * (whole - part)) for whole, part in zip(image.shape, shape, strict=True))
    return image[y : y + shape[0], x : x + shape[1]][:: rng.choice([-1, 1]), :: rng.choice([-1, 1])]
