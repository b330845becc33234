"""The Muon optimiser (Jordan et al. 2024), scaled to share AdamW's learning rate and decay (Liu et al. 2025).

PyTorch's own takes no convolutions, and works in bfloat16, which many processors lack.
"""

import torch
from torch import Tensor

MOMENTUM = 0.9
# The root mean square of a typical AdamW update, at a learning rate of 1.
ADAM_SIZE = 0.2
# Directions weaker than this share of the strongest are not raised all the way.
WEAKEST = 0.003


def orthogonalised(matrix: Tensor) -> Tensor:
    """The matrix with its singular values set to 1, but for those near 0."""
    squares, directions = torch.linalg.eigh((matrix @ matrix.T).double())
    floor = WEAKEST**2 * squares[-1] + torch.finfo(torch.float32).tiny
    return ((directions * (squares.clamp(min=0) + floor).rsqrt()) @ directions.T).to(matrix.dtype) @ matrix


class Muon(torch.optim.AdamW):
    """Moves a convolution's filters equally far in every direction of their momentum. The rest follows AdamW."""

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group, filters in ((own, one) for own in self.param_groups for one in own["params"]):
            if filters.grad is None or filters.ndim < 4 or filters.shape[-1] == 1:
                continue
            momentum = self.state[filters].setdefault("exp_avg", torch.zeros_like(filters))
            self.state[filters].setdefault("step", torch.zeros(()))  # AdamW expects one in a state that it loads.
            ahead = filters.grad.lerp(momentum.lerp_(filters.grad, 1 - MOMENTUM), MOMENTUM).flatten(1)
            filters.mul_(1 - group["lr"] * group["weight_decay"])
            filters.sub_(
                orthogonalised(ahead).view(filters.shape), alpha=group["lr"] * ADAM_SIZE * max(ahead.shape) ** 0.5
            )
            filters.grad = None
        super().step()
