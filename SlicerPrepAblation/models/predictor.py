"""Running a model on a preprocessed study."""

import numpy as np
import safetensors.torch
import torch
from scipy import ndimage
from torch.nn import functional

from SlicerPrepAblation.data.grid import bounding_box
from SlicerPrepAblation.data.masks import Mask
from SlicerPrepAblation.errors import InputError
from SlicerPrepAblation.models.card import Card
from SlicerPrepAblation.models.folder import Model
from SlicerPrepAblation.networks.zoomnet import ZoomNet
from SlicerPrepAblation.preprocessing.study import Study

# Where the coarse logit is below this, the head can't lift it over the threshold, and is not run.
CANDIDATE_LOGIT = -3.0
CANDIDATE_MARGIN = 3


def choose_device(name: str) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError("PyTorch finds no CUDA GPU. Use --device cpu, or install a CUDA build of PyTorch.")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


def build_network(card: Card, device: torch.device) -> ZoomNet:
    network = ZoomNet(len(card.sequences), len(card.regions), card.network.widths)
    return network.to(device, memory_format=torch.channels_last_3d)  # type: ignore[call-overload]


class Predictor:
    def __init__(self, card: Card, network: ZoomNet) -> None:
        self.card = card
        self.network = network.eval()
        self.device = next(network.parameters()).device

    @classmethod
    def load(cls, model: Model, device: torch.device) -> "Predictor":
        network = build_network(model.card, device)
        try:
            network.load_state_dict(safetensors.torch.load(model.weights.read_bytes()))
        except (safetensors.SafetensorError, RuntimeError) as error:
            raise InputError("The model's weights are damaged or don't fit its card. Copy the model again.") from error
        if not all(tensor.isfinite().all() for tensor in network.state_dict().values()):
            raise InputError("The model's weights hold NaN or infinity. Train it again with a lower learning rate.")
        return cls(model.card, network)

    def predict(self, study: Study) -> Mask:
        """The mask of a study that has been through the card's recipe, on the patient's own grid."""
        probabilities = self.probabilities(study.channels(self.card.sequences)) * study.brain_on(study.grid)
        _drop_specks(probabilities[0], self.card.prediction.min_lesion_ml / study.grid.voxel_ml)
        return Mask.from_probabilities(map(study.grid.image, probabilities), study.patient_grid, self.card.target)

    @torch.inference_mode()
    def probabilities(self, channels: np.ndarray) -> np.ndarray:
        """[region, k, j, i] from [channel, k, j, i]."""
        images = torch.from_numpy(channels).to(self.device)
        probabilities = self._logits(images).sigmoid()
        if self.card.prediction.mirror:
            probabilities = (probabilities + self._logits(images.flip(-1)).sigmoid().flip(-1)) / 2
        return probabilities.cpu().numpy()

    def _logits(self, images: torch.Tensor) -> torch.Tensor:
        depth, height, width = images.shape[1:]
        padding = [amount for side in (width, height, depth) for amount in (0, -side % self.network.side_multiple)]
        padded = functional.pad(images[None], padding)
        features = self.network.locate(
            functional.avg_pool3d(padded, 2).contiguous(memory_format=torch.channels_last_3d)
        )
        logits = torch.full((self.network.regions, *padded.shape[2:]), -torch.inf, device=self.device)
        candidates = (features[0, : self.network.regions] > CANDIDATE_LOGIT).any(dim=0).cpu().numpy()
        if candidates.any():
            coarse = bounding_box(candidates, CANDIDATE_MARGIN)
            fine = [slice(2 * side.start, 2 * side.stop) for side in coarse]
            logits[:, *fine] = self.network.refine(padded[:, :, *fine], features[:, :, *coarse])[0]
        return logits[:, :depth, :height, :width]


def _drop_specks(probability: np.ndarray, min_voxels: float) -> None:
    found = probability > 0.5
    if found.any():
        parts, _ = ndimage.label(found, np.ones((3, 3, 3)))
        sizes = np.bincount(parts[found])
        probability[found & (sizes < min(min_voxels, sizes.max()))[parts]] = 0
