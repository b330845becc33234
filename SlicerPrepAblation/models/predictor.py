"""Running a model on a preprocessed study."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch

from SlicerPrepAblation.data.grades import Grade
from SlicerPrepAblation.data.masks import Mask
from SlicerPrepAblation.data.shapes import parts_of
from SlicerPrepAblation.errors import InputError
from SlicerPrepAblation.models.building import working_type
from SlicerPrepAblation.models.card import Card, ForOneGrade, GradeAsInput, ModelPerGrade
from SlicerPrepAblation.models.folder import Model
from SlicerPrepAblation.models.grading import enhancing_share, grade_sign, with_grade
from SlicerPrepAblation.models.network_specs import TorchScriptSpec
from SlicerPrepAblation.models.weights import Networks, load_networks
from SlicerPrepAblation.models.windows import slide
from SlicerPrepAblation.models.zooming import zoom
from SlicerPrepAblation.networks.zoomnet import ZoomNet
from SlicerPrepAblation.preprocessing.prepared import Prepared

NOTABLE_ML = 1.0
# Past this many voxels, even ZoomNet goes window by window.
MAX_ZOOM_VOXELS = 2**24


@dataclass(frozen=True)
class Predicted:
    """`grade` is the one that the model went by, if it uses any."""

    mask: Mask
    warnings: tuple[str, ...] = ()
    grade: Grade | None = None
    grade_from: Literal["stated", "first pass"] | None = None


class Predictor:
    def __init__(self, card: Card, networks: Networks, device: torch.device) -> None:
        self.card, self.device = card, device
        self.networks = {grade: network.eval() for grade, network in networks.items()}

    @classmethod
    def load(cls, model: Model, device: torch.device) -> "Predictor":
        return cls(model.card, load_networks(model, device), device)

    def predict(self, prepared: Prepared, grade: Grade | None = None) -> Predicted:
        """The mask, on the patient's grid, of a study that has been through the recipe."""
        grading = self.card.grading
        grade = grade if grading else None
        if isinstance(grading, ForOneGrade) and grade not in (None, grading.grade):
            raise InputError(f"its grade is {grade}, and this model is for {grading.grade} only. Use another model.")
        mask, warnings = self._mask(prepared, grade)
        if grade or not isinstance(grading, ModelPerGrade) or not mask.labels.any():
            return Predicted(mask, warnings, grade, "stated" if grade else None)
        grade = Grade.HIGH if enhancing_share(mask) > grading.enhancing_share else Grade.LOW
        return Predicted(*self._mask(prepared, grade), grade, "first pass")

    def _mask(self, prepared: Prepared, grade: Grade | None) -> tuple[Mask, tuple[str, ...]]:
        probabilities = self.probabilities(prepared.channels, grade) * prepared.inside
        left_out = drop_doubtful_parts(probabilities[0], self.card.prediction.min_confidence)
        warning = (
            f"The model was unsure of another {left_out * prepared.grid.voxel_ml:.1f} mL, apart from the main lesion, "
            "and left it out. Look for further lesions."
        )
        is_notable = left_out * prepared.grid.voxel_ml >= NOTABLE_ML
        return prepared.returned(probabilities, self.card.target), (warning,) * is_notable

    @torch.inference_mode()
    def probabilities(self, channels: np.ndarray, grade: Grade | None = None) -> np.ndarray:
        """[region, k, j, i] from [channel, k, j, i]."""
        images = torch.from_numpy(channels)
        if isinstance(self.card.grading, GradeAsInput):
            images = with_grade(images[None], grade_sign(grade))[0]
        network, prediction = self.networks.get(grade, self.networks[None]), self.card.prediction
        dtype = working_type(prediction.precision, self.device)
        try:
            with torch.autocast(self.device.type, dtype, enabled=dtype != torch.float32):
                if isinstance(network, ZoomNet) and images[0].numel() <= MAX_ZOOM_VOXELS:
                    found = zoom(network, images, prediction.mirror, self.device)
                else:
                    found = slide(network, images, self.card.network.windows, prediction, self.device)
        except torch.cuda.OutOfMemoryError as error:
            raise InputError("the GPU has too little memory for this model. Use --device cpu.") from error
        except (RuntimeError, IndexError) as error:
            if not isinstance(self.card.network, TorchScriptSpec):
                raise
            cause = str(error).strip().splitlines()[-1]
            raise InputError(f"the TorchScript network failed ({cause}). Check that its card fits it.") from error
        if np.isnan(found).any():
            raise InputError("the network's output holds NaN. Try --device cpu, or another model.")
        return found


def drop_doubtful_parts(probability: np.ndarray, min_confidence: float) -> int:
    """Clear the separate parts whose mean probability is too low, but never the main one. Returns their voxel count."""
    found = probability > 0.5
    parts, sizes = parts_of(found)
    evidence = np.bincount(parts[found], probability[found], minlength=1)
    is_doubtful = (evidence < min_confidence * sizes) & (evidence < evidence.max())
    probability[is_doubtful[parts]] = 0
    return int(sizes[is_doubtful].sum())
