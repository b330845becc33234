"""Running an imported nnU-Net v2 model as nnU-Net itself does: from the scans' own intensities to its labels."""

import functools
import itertools
from collections.abc import Callable, Sequence

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.grid import bounding_box
from SlicerPrepAblation.core.labels import LabelScheme
from SlicerPrepAblation.inference.runtime import sigmoid
from SlicerPrepAblation.inference.windows import blend_windows
from SlicerPrepAblation.models.card import Card, Prediction
from SlicerPrepAblation.models.network_specs import NnUNetV2Spec, Normalisation, Resampling, axes_in_ours
from SlicerPrepAblation.preprocessing.prepared import Prepared

Fold = Callable[[np.ndarray], np.ndarray]
_TINY = 1e-8
# How far a probability is kept from one half, on the side that nnU-Net's own label is on.
_MARGIN = 0.01


def nnunet_probabilities(folds: Sequence[Fold], prepared: Prepared, card: Card) -> np.ndarray:
    """Return each region's probabilities [region, k, j, i]. Those above one half spell nnU-Net's own label map."""
    spec = card.network
    assert isinstance(spec, NnUNetV2Spec)
    stored = spec.axes or sitk.DICOMOrientImageFilter.GetOrientationFromDirectionCosines(
        prepared.patient_grid.direction
    )
    order, is_flipped = axes_in_ours([stored[::-1][axis] for axis in spec.transpose])
    flips = tuple((1 + np.flatnonzero(is_flipped)).tolist())

    def as_theirs(array: np.ndarray) -> np.ndarray:
        return np.flip(array.transpose(0, *(1 + axis for axis in order)), flips)

    images = as_theirs(prepared.channels)
    # A header holds a voxel size in 32 bits, and what lies beyond could tip the rounding of a new shape.
    spacing_mm = np.array(prepared.grid.spacing_mm[::-1], np.float32)[order].astype(float)
    _check_slice_axis(spacing_mm, spec)
    not_blank = np.logical_or.reduce(images != 0)
    box = bounding_box(not_blank)
    inside = ndimage.binary_fill_holes(not_blank[box]) if any(one.in_mask for one in spec.normalisation) else None
    channels = [_normalised(one[box], how, inside) for one, how in zip(images, spec.normalisation, strict=True)]

    target_mm = np.array([planned or own for planned, own in zip(spec.spacing_mm, spacing_mm, strict=True)])
    shape = np.rint(spacing_mm / target_mm * channels[0].shape).astype(int).clip(1)
    resampled = np.stack([resized(one, shape, spacing_mm, target_mm, spec.image_resampling) for one in channels])
    logits = _logits(folds, resampled, spec, card.prediction)
    logits = np.stack([resized(one, channels[0].shape, target_mm, spacing_mm, spec.logit_resampling) for one in logits])

    whole = np.zeros((len(card.regions), *prepared.grid.shape), np.float32)
    as_theirs(whole)[:, *box] = _region_probabilities(logits, spec, card.scheme)
    return whole


def _check_slice_axis(spacing_mm: np.ndarray, spec: NnUNetV2Spec) -> None:
    """Refuse thick slices that lie across those of the training scans, which would give a plausible, wrong mask."""
    own, planned = (_thick_axis(one, spec.image_resampling) for one in (spacing_mm, np.array(spec.usual_spacing_mm)))
    if None not in (own, planned) and own != planned:
        raise InputError(
            "its thick slices lie along another axis than those that the model was trained on. If only the files' "
            "axis order differs, import the model again with --axes; if not, give scans in the plane of its training."
        )


def _normalised(image: np.ndarray, how: Normalisation, inside: np.ndarray | None) -> np.ndarray:
    if how.method == "zscore":
        counted = image[inside] if how.in_mask else image
        scores = (image - np.float32(counted.mean(dtype=float))) / np.float32(max(counted.std(dtype=float), _TINY))
        return scores * inside if how.in_mask else scores
    if how.method == "range":
        return (image - image.min()) / max(np.ptp(image), _TINY)
    return (image.clip(*how.limits) - how.mean) / max(how.sd, _TINY) if how.limits else image


def resized(
    volume: np.ndarray, shape: np.ndarray | tuple[int, ...], from_mm: np.ndarray, to_mm: np.ndarray, how: Resampling
) -> np.ndarray:
    """Interpolate a volume to another shape with splines, which never overshoot its range of values.

    Thick slices are interpolated each on its own, and then across with the order `how.order_z`.
    """
    if tuple(shape) == volume.shape:
        return volume
    if how.separate_z is None:
        is_thick = from_mm.max() / from_mm.min() > how.anisotropy
        thick = _thick_axis(from_mm if is_thick else to_mm, how)
    else:
        thick = _only_largest(from_mm) if how.separate_z else None
    within = tuple(axis for axis in range(3) if axis != thick)
    low, high = volume.min(within, keepdims=True), volume.max(within, keepdims=True)
    for axis in within:
        volume = _resized_along(volume, axis, shape[axis], how.order)
    volume = volume.clip(low, high)
    return volume if thick is None else _resized_along(volume, thick, shape[thick], how.order_z)


def _thick_axis(spacing_mm: np.ndarray, how: Resampling) -> int | None:
    return _only_largest(spacing_mm) if spacing_mm.max() / spacing_mm.min() > how.anisotropy else None


def _only_largest(spacing_mm: np.ndarray) -> int | None:
    return int(spacing_mm.argmax()) if np.count_nonzero(spacing_mm == spacing_mm.max()) == 1 else None


def _resized_along(volume: np.ndarray, axis: int, length: int, order: int) -> np.ndarray:
    """Resize along one axis. As a matrix product, that is many times faster than a spline in three dimensions."""
    if (before := volume.shape[axis]) == length:
        return volume
    places = before / length * (np.arange(length) + 0.5) - 0.5
    matrix = [ndimage.map_coordinates(impulse, [places], order=order, mode="nearest") for impulse in np.eye(before)]
    return np.moveaxis(np.tensordot(volume, np.array(matrix, np.float32), (axis, 0)), -1, axis)


def _logits(folds: Sequence[Fold], images: np.ndarray, spec: NnUNetV2Spec, prediction: Prediction) -> np.ndarray:
    """Average the logits over the folds, the mirror images and the overlapping windows."""
    axes = [1 + axis for axis in spec.mirror_axes] if prediction.mirror else []
    mirrorings = [one for count in range(len(axes) + 1) for one in itertools.combinations(axes, count)]

    def predict(window: np.ndarray) -> np.ndarray:
        # A copy, because torch refuses a flipped view even where the flipped axis has one voxel.
        outputs = (np.flip(fold(np.flip(window, flips).copy()), flips) for fold in folds for flips in mirrorings)
        return functools.reduce(np.add, outputs) / (len(folds) * len(mirrorings))

    k, j, i = (np.exp(-0.5 * ((np.arange(side) - side // 2) * 8 / side) ** 2, dtype=np.float32) for side in spec.patch)
    return blend_windows(predict, images, k[:, None, None] * j[:, None] * i, prediction.overlap)


def _region_probabilities(logits: np.ndarray, spec: NnUNetV2Spec, scheme: LabelScheme) -> np.ndarray:
    """Turn the outputs into the regions' probabilities, nudged across one half where nnU-Net's labels differ.

    nnU-Net takes the strongest of competing labels though it be below one half, and lets an inner region claim a voxel
    that an outer one doesn't.
    """
    if spec.outputs_are_regions:
        chances, labels = sigmoid(logits), np.zeros(logits.shape[1:], np.uint8)
        for chance, value in zip(chances, spec.outputs, strict=True):
            labels[chance > 0.5] = value
        # A later region takes its share from the earlier ones, which leaves each output the chance of its own value.
        claimed = np.maximum.accumulate(chances[::-1])[::-1]
        chances = claimed - np.concatenate([claimed[1:], np.zeros_like(claimed[:1])])
    else:
        chances = np.exp(logits - logits.max(axis=0))
        chances /= chances.sum(axis=0)
        labels = np.array(spec.outputs, np.uint8)[logits.argmax(axis=0)]
    by_key = {segment.key: spec.outputs.index(segment.value) for segment in scheme.segments}
    regions = []
    for region in scheme.regions:
        chance = chances[[by_key[key] for key in region.segments]].sum(axis=0)
        is_in = scheme.region_in(labels, region)
        regions.append(np.where(is_in, chance.clip(0.5 + _MARGIN, 1), chance.clip(0, 0.5 - _MARGIN)))
    return np.stack(regions)
