"""Running a model on a preprocessed study."""

import itertools
from collections.abc import Iterator

import numpy as np
import safetensors.torch
import torch
from torch.nn import functional

from SlicerPrepAblation.data.grid import bounding_box
from SlicerPrepAblation.data.masks import Mask
from SlicerPrepAblation.data.shapes import parts_of
from SlicerPrepAblation.errors import InputError
from SlicerPrepAblation.models.card import Card
from SlicerPrepAblation.models.folder import Model
from SlicerPrepAblation.networks.zoomnet import ZoomNet
from SlicerPrepAblation.preprocessing.study import Study

# The head runs only where a coarse logit is above this, in tiles. Sizes are in half-resolution voxels.
CANDIDATE_LOGIT = -4.0
TILE = 24
HALO = 2
NOTABLE_ML = 1.0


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
        """The mask, on the patient's grid, of a study that has been through the recipe. It may add warnings."""
        probabilities = self.probabilities(study.channels(self.card.sequences)) * study.brain_on(study.grid)
        left_out_ml = drop_doubtful_parts(probabilities[0], self.card.prediction.min_confidence) * study.grid.voxel_ml
        if left_out_ml >= NOTABLE_ML:
            study.warnings.append(
                f"The model was unsure of another {left_out_ml:.1f} mL, apart from the main lesion, and left it out. "
                "Look for further lesions."
            )
        return Mask.from_probabilities(map(study.grid.image, probabilities), study.patient_grid, self.card.target)

    @torch.inference_mode()
    def probabilities(self, channels: np.ndarray) -> np.ndarray:
        """[region, k, j, i] from [channel, k, j, i]."""
        depth, height, width = channels.shape[1:]
        padding = [amount for side in (width, height, depth) for amount in (0, -side % self.network.side_multiple)]
        images = functional.pad(torch.from_numpy(channels).to(self.device), padding)
        images = images.expand(1 + self.card.prediction.mirror, *images.shape)
        features = _mirror_second(self.network.locate(_mirror_second(functional.avg_pool3d(images, 2))))
        candidates = (features[:, : self.network.regions].mean(0) > CANDIDATE_LOGIT).any(0).cpu().numpy()

        probabilities = np.zeros((self.network.regions, *images.shape[2:]), np.float32)
        for tile in _tiles(candidates):
            around = [slice(max(side.start - HALO, 0), side.stop + HALO) for side in tile]
            logits = self.network.refine(
                _mirror_second(images[:, :, *_doubled(around)]), _mirror_second(features[:, :, *around])
            )
            inner = [slice(side.start - a.start, side.stop - a.start) for side, a in zip(tile, around, strict=True)]
            mean = _mirror_second(logits).sigmoid().mean(0)[:, *_doubled(inner)].cpu().numpy()
            probabilities[:, *_doubled(tile)] = mean * candidates[*tile].repeat(2, 0).repeat(2, 1).repeat(2, 2)
        return probabilities[:, :depth, :height, :width]


def _mirror_second(batch: torch.Tensor) -> torch.Tensor:
    """A batch of one or two, with the second turned left for right."""
    return torch.cat([batch[:1], batch[1:].flip(-1)]).contiguous(memory_format=torch.channels_last_3d)


def _tiles(candidates: np.ndarray) -> Iterator[list[slice]]:
    """Disjoint boxes of bounded size that together hold every candidate."""
    for corner in itertools.product(*(range(0, side, TILE) for side in candidates.shape)):
        if (part := candidates[*(slice(start, start + TILE) for start in corner)]).any():
            yield [slice(at + side.start, at + side.stop) for at, side in zip(corner, bounding_box(part), strict=True)]


def _doubled(box: list[slice]) -> list[slice]:
    return [slice(2 * side.start, 2 * side.stop) for side in box]


def drop_doubtful_parts(probability: np.ndarray, min_confidence: float) -> int:
    """Clear the separate parts whose mean probability is too low, but never the main one. Returns their voxel count."""
    found = probability > 0.5
    parts, sizes = parts_of(found)
    evidence = np.bincount(parts[found], probability[found], minlength=1)
    is_doubtful = (evidence < min_confidence * sizes) & (evidence < evidence.max())
    probability[is_doubtful[parts]] = 0
    return int(sizes[is_doubtful].sum())
