"""Running a model on a preprocessed case."""

import functools
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import TYPE_CHECKING, Literal

import numpy as np

from SlicerPrepAblation.core.errors import InputError, require_research
from SlicerPrepAblation.core.grades import Grade
from SlicerPrepAblation.core.grid import bounding_box
from SlicerPrepAblation.core.label_schemes import stands_in
from SlicerPrepAblation.core.labels import RegionKey
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.inference.confidence import confidence, is_speck, low_confidence_parts
from SlicerPrepAblation.inference.nnunet_v2 import nnunet_probabilities
from SlicerPrepAblation.inference.onnx_runtime import OnnxRuntime
from SlicerPrepAblation.inference.runtime import Runtime, sigmoid
from SlicerPrepAblation.inference.windows import sliding_window_inference
from SlicerPrepAblation.inference.zooming import coarse_to_fine_inference
from SlicerPrepAblation.models.card import Card, GradeAsInput, ModelPerGrade
from SlicerPrepAblation.models.devices import usable_device
from SlicerPrepAblation.models.folder import Model
from SlicerPrepAblation.models.grading import enhancing_share, grade_sign, with_grade
from SlicerPrepAblation.models.locations import runnable_graphs
from SlicerPrepAblation.models.network_specs import NnUNetV2Spec
from SlicerPrepAblation.preprocessing.prepared import Prepared

if TYPE_CHECKING:
    import torch

    from SlicerPrepAblation.models.weights import Networks

NEGLIGIBLE_PROBABILITY = 0.01
# Past this many voxels, even ZoomNet goes window by window.
MAX_ZOOM_VOXELS = 2**24


@dataclass(frozen=True)
class Predicted:
    """A model's mask, with what is known of how it came about.

    Attributes:
        region_confidence: The Dice that the model expects of each region. An empty mask has none.
        left_out_ml: The volume of the parts that were too doubtful to keep.
        candidates: Those parts, if there are any.
        specks_ml: The volume of each innermost region that was dropped as too small and doubtful.
        grade: The grade that the model went by, if any.
    """

    mask: Mask
    region_confidence: dict[RegionKey, float] = field(default_factory=dict)
    left_out_ml: float = 0.0
    candidates: Mask | None = None
    specks_ml: dict[RegionKey, float] = field(default_factory=dict)
    grade: Grade | None = None
    grade_from: Literal["stated", "first pass"] | None = None

    @property
    def confidence(self) -> float | None:
        """The mean of the regions' confidence."""
        return round(fmean(self.region_confidence.values()), 3) if self.region_confidence else None


class Predictor:
    """Segments cases as a model's card says, with networks that any `Runtime` runs. Threads may share one."""

    def __init__(self, card: Card, runtime: Runtime) -> None:
        self.card, self.runtime = card, runtime

    @classmethod
    def load(cls, model: Model, device: str = "auto") -> "Predictor":
        """Open a model on a device: in ONNX Runtime if that is the CPU and the model has an export, else in torch."""
        device = usable_device(device)
        if device == "cpu" and (graphs := runnable_graphs(model.files)):
            return cls(model.card, OnnxRuntime(model.card, graphs))
        require_research(
            f"Running {model.card.about.name}, whose ONNX export is missing or stale ('models import' renews it),",
            "torch",
        )
        from SlicerPrepAblation.inference.torch_runtime import TorchRuntime  # noqa: PLC0415 (needs torch)

        return cls(model.card, TorchRuntime.load(model, device))

    @classmethod
    def of_networks(cls, card: Card, networks: "Networks", device: "torch.device") -> "Predictor":
        """Run torch networks that are in memory, such as those that have just been trained."""
        from SlicerPrepAblation.inference.torch_runtime import TorchRuntime  # noqa: PLC0415 (needs torch)

        return cls(card, TorchRuntime(card, networks, device))

    def predict(self, prepared: Prepared, grade: Grade | None = None, ignored: Collection[RegionKey] = ()) -> Predicted:
        """Segment a case that the card's recipe prepared. The mask is on the patient's grid, and lacks `ignored`.

        A model with a network for each grade takes an unstated grade from a first mask, and then segments again.
        """
        if isinstance(self.card.network, NnUNetV2Spec):  # nnU-Net's own masks may reach past the brain.
            prepared = replace(prepared, inside=np.ones_like(prepared.inside))
        grading = self.card.grading
        grade = grade if grading else None
        self.card.check_grade(grade)
        first = self._segment(prepared, grade, ignored)
        if grade or ignored or not isinstance(grading, ModelPerGrade) or not first.mask.labels.any():
            return replace(first, grade=grade, grade_from="stated" if grade else None)
        grade = Grade.HIGH if enhancing_share(first.mask) > grading.enhancing_share else Grade.LOW
        return replace(self._segment(prepared, grade, ignored), grade=grade, grade_from="first pass")

    def probabilities_of(self, prepared: Prepared, grade: Grade | None = None) -> np.ndarray:
        """Return each region's probabilities [region, k, j, i] on a prepared case's grid, with any kind of model."""
        if isinstance(self.card.network, NnUNetV2Spec):
            folds = [functools.partial(self._run, stage, None) for stage in self.card.network.STAGES]
            return nnunet_probabilities(folds, prepared, self.card)
        return self.probabilities(prepared.channels, grade)

    def probabilities(self, channels: np.ndarray, grade: Grade | None = None) -> np.ndarray:
        """Return each region's probabilities [region, k, j, i] for preprocessed `channels` [channel, k, j, i]."""
        card, windows = self.card, self.card.network.windows
        if isinstance(card.grading, GradeAsInput):
            channels = with_grade(channels[None], grade_sign(grade))[0]
        grade = grade if grade in card.network_grades else None
        stages = [functools.partial(self._run, stage, grade) for stage in card.network.STAGES]
        if len(stages) == 1:
            return sliding_window_inference(
                lambda window: sigmoid(stages[0](window)), channels, windows, card.prediction
            )
        locate, refine = stages
        coarse_to_fine = functools.partial(
            coarse_to_fine_inference,
            locate,
            refine,
            regions=len(card.regions),
            multiple=windows.multiple or 2,
            tile=self.runtime.tile,
        )
        if channels[0].size <= MAX_ZOOM_VOXELS:
            return coarse_to_fine(channels, mirror=card.prediction.mirror)
        return sliding_window_inference(
            functools.partial(coarse_to_fine, mirror=False), channels, windows, card.prediction
        )

    def _run(self, stage: str, grade: Grade | None, *inputs: np.ndarray) -> np.ndarray:
        output = self.runtime.run(stage, grade, *inputs)
        if np.isnan(output).any():
            raise InputError("the network's output holds NaN. Try --device cpu, or another model.")
        return output

    def _segment(self, prepared: Prepared, grade: Grade | None, ignored: Collection[RegionKey]) -> Predicted:
        scheme, voxel_ml = self.card.scheme, prepared.grid.voxel_ml
        enclosing = scheme.enclosing_regions
        outermost = [region for region, around in enumerate(enclosing) if not around]
        whole = self.probabilities_of(prepared, grade)
        possible = np.logical_or.reduce([whole[n] > NEGLIGIBLE_PROBABILITY for n in outermost]) & prepared.inside
        box = bounding_box(possible, 2) if possible.any() else (slice(0, 1),) * 3
        probabilities = whole[:, *box]
        probabilities *= prepared.inside[box]
        for region in ignored:
            inner = stands_in(scheme, region)
            probabilities[self.card.regions.index(region)] = 0 if inner is None else probabilities[inner]
        doubtful = low_confidence_parts(probabilities[outermost].max(axis=0), self.card.prediction, voxel_ml)
        claimed = (probabilities > 0.5) & ~doubtful
        candidates = prepared.to_patient_mask(probabilities * doubtful, scheme, box) if doubtful.any() else None
        region_confidence, specks_ml = {}, {}
        for n, region in enumerate(self.card.regions):
            kept = claimed[[n, *enclosing[n]]].all(axis=0)
            is_innermost = n not in outermost and not any(n in around for around in enclosing)
            if is_innermost and is_speck(probabilities[n], kept, self.card.prediction, voxel_ml):
                specks_ml[region], kept = int(np.count_nonzero(kept)) * voxel_ml, np.zeros_like(kept)
            if region not in ignored and (expected := confidence(probabilities[n], kept, voxel_ml)) is not None:
                region_confidence[region] = expected
        probabilities[:, doubtful] = probabilities[[region in specks_ml for region in self.card.regions]] = 0
        mask = prepared.to_patient_mask(probabilities, scheme, box)
        left_out_ml = int(np.count_nonzero(doubtful)) * voxel_ml
        return Predicted(mask, region_confidence if mask.labels.any() else {}, left_out_ml, candidates, specks_ml)
