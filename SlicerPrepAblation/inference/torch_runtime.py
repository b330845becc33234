"""The runtime for a GPU, for TorchScript, for networks in training, and for models that have no exported graph."""

import numpy as np
import torch

from SlicerPrepAblation.core.errors import InputError, raise_shortage
from SlicerPrepAblation.core.grades import Grade
from SlicerPrepAblation.models.building import compute_dtype
from SlicerPrepAblation.models.card import Card
from SlicerPrepAblation.models.folder import Model
from SlicerPrepAblation.models.weights import Networks, load_networks


class TorchRuntime:
    """A `Runtime` for torch networks that are on `device` already. It computes in the precision that the card asks."""

    name = "torch"
    # On a CPU, torch takes a far slower convolution for a tile whose first two sides are short.
    tile = (48, 48, 12)

    def __init__(self, card: Card, networks: Networks, device: torch.device) -> None:
        self.device = device.type
        self._dtype = compute_dtype(card.prediction.precision, device)
        self._is_users_code = card.network.name == "torchscript"
        self._stages = {grade: network.for_inference().stages() for grade, network in networks.items()}

    @classmethod
    def load(cls, model: Model, device: str) -> "TorchRuntime":
        """Read a model's weights onto a device."""
        return cls(model.card, load_networks(model, torch.device(device)), torch.device(device))

    def run(self, stage: str, grade: Grade | None, *inputs: np.ndarray) -> np.ndarray:
        batches = (torch.from_numpy(np.ascontiguousarray(array))[None] for array in inputs)
        try:
            with torch.inference_mode(), torch.autocast(self.device, self._dtype, self._dtype != torch.float32):
                on_device = (batch.to(self.device, memory_format=torch.channels_last_3d) for batch in batches)
                return self._stages.get(grade, self._stages[None])[stage](*on_device)[0].float().cpu().numpy()
        except (RuntimeError, IndexError) as error:
            raise_shortage(error)
            if not self._is_users_code:
                raise
            cause = str(error).strip().splitlines()[-1]
            raise InputError(f"the TorchScript network failed ({cause}). Check that its card fits it.") from error
