"""Running a model on a preprocessed study."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import torch

from SlicerPrepAblation.core.errors import InputError, raise_shortage
from SlicerPrepAblation.core.grades import Grade
from SlicerPrepAblation.core.grid import bounding_box
from SlicerPrepAblation.core.labels import RegionKey
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.inference.confidence import confidence, doubtful_parts
from SlicerPrepAblation.inference.windows import slide
from SlicerPrepAblation.inference.zooming import zoom
from SlicerPrepAblation.models.building import working_type
from SlicerPrepAblation.models.card import Card, ForOneGrade, GradeAsInput, ModelPerGrade
from SlicerPrepAblation.models.folder import Model
from SlicerPrepAblation.models.grading import enhancing_share, grade_sign, with_grade
from SlicerPrepAblation.models.network_specs import TorchScriptSpec
from SlicerPrepAblation.models.weights import Networks, load_networks
from SlicerPrepAblation.networks.zoomnet import ZoomNet
from SlicerPrepAblation.preprocessing.prepared import Prepared

NEGLIGIBLE_PROBABILITY = 0.01
# Past this many voxels, even ZoomNet goes window by window.
MAX_ZOOM_VOXELS = 2**24


@dataclass(frozen=True)
class Predicted:
    """`left_out_ml` is what was too doubtful to keep. `grade` is the one that the model went by, if it uses any."""

    mask: Mask
    confidence: float | None = None
    left_out_ml: float = 0.0
    grade: Grade | None = None
    grade_from: Literal["stated", "first pass"] | None = None


class Predictor:
    def __init__(self, card: Card, networks: Networks, device: torch.device) -> None:
        self.card, self.device = card, device
        self.networks = {
            grade: network.folded() if isinstance(network, ZoomNet) else network.eval()
            for grade, network in networks.items()
        }

    @classmethod
    def load(cls, model: Model, device: torch.device) -> "Predictor":
        return cls(model.card, load_networks(model, device), device)

    def predict(self, prepared: Prepared, grade: Grade | None = None, ignored: Collection[RegionKey] = ()) -> Predicted:
        """The mask, on the patient's grid and without the `ignored` regions, of a study that the recipe prepared."""
        grading = self.card.grading
        grade = grade if grading else None
        if isinstance(grading, ForOneGrade) and grade not in (None, grading.grade):
            raise InputError(f"its grade is {grade}, and this model is for {grading.grade} only. Use another model.")
        first = self._find(prepared, grade, ignored)
        if grade or ignored or not isinstance(grading, ModelPerGrade) or not first.mask.labels.any():
            return replace(first, grade=grade, grade_from="stated" if grade else None)
        grade = Grade.HIGH if enhancing_share(first.mask) > grading.enhancing_share else Grade.LOW
        return replace(self._find(prepared, grade, ignored), grade=grade, grade_from="first pass")

    def _find(self, prepared: Prepared, grade: Grade | None, ignored: Collection[RegionKey]) -> Predicted:
        whole = self.probabilities(prepared.channels, grade)
        possible = (whole[0] > NEGLIGIBLE_PROBABILITY) & prepared.inside
        box = bounding_box(possible, 2) if possible.any() else (slice(0, 1),) * 3
        probabilities = whole[:, *box] * prepared.inside[box]
        probabilities[[region in ignored for region in self.card.regions]] = 0
        doubtful = doubtful_parts(probabilities[0], self.card.prediction, prepared.grid.voxel_ml)
        kept = probabilities * ~doubtful
        return Predicted(
            prepared.returned(kept, self.card.scheme, box),
            confidence(probabilities, np.logical_and.accumulate(kept > 0.5), prepared.grid.voxel_ml),
            int(np.count_nonzero(doubtful)) * prepared.grid.voxel_ml,
        )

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
        except (RuntimeError, IndexError) as error:
            raise_shortage(error)
            if not isinstance(self.card.network, TorchScriptSpec):
                raise
            cause = str(error).strip().splitlines()[-1]
            raise InputError(f"the TorchScript network failed ({cause}). Check that its card fits it.") from error
        if np.isnan(found).any():
            raise InputError("the network's output holds NaN. Try --device cpu, or another model.")
        return found
