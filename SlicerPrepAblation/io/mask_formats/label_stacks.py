"""Masks that have a binary volume for each label or region, as networks write them."""

import itertools

import numpy as np

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.label_conventions import CONVENTIONS, HOW_TO_STATE, SCHEME_VALUES, Convention
from SlicerPrepAblation.core.label_schemes import GLIOMA, OEDEMA, if_custom

_OR_ONE = "Or add #0 to the path, or another volume's number, to take that alone for the whole lesion."


def label_map_of(volumes: np.ndarray, convention: Convention | None) -> tuple[np.ndarray, Convention]:
    """Merge a mask's volumes [volume, k, j, i] into one label map. Returns it and the convention that it is in.

    Three nested volumes are the three regions, in whatever order. Others are the convention's labels, in rising
    order, after any volume that holds the background, unless each is filled with its label's own value.
    """
    marks = [int(volume.max()) for volume in volumes]
    if any(((volume != 0) & (volume != mark)).any() for volume, mark in zip(volumes, marks, strict=True)):
        raise InputError("it holds several volumes, with several labels in one. Add #0 to the path for the first.")
    layers = list(volumes > 0)
    if np.array_equal(layers[0], ~np.any(layers[1:], axis=0)):
        del layers[0]
    if convention and len(convention.meanings) == len(convention.scheme.segments) == 1:
        return np.any(layers, axis=0) * np.int32(*convention.meanings), convention
    if len(layers) == 1:
        return layers[0].astype(np.uint8), CONVENTIONS["binary"]

    is_own_map = convention is not None and convention.name not in (*CONVENTIONS, SCHEME_VALUES)
    by_size = sorted(layers, key=np.count_nonzero, reverse=True)
    is_nested = len(layers) == 3 and not any((inner & ~outer).any() for outer, inner in itertools.pairwise(by_size))
    overlaps = bool((np.sum(layers, axis=0, dtype=np.uint8) > 1).any())
    if is_nested and overlaps and not (convention and if_custom(convention.scheme)):
        return GLIOMA.to_labels(by_size), CONVENTIONS["brats2023"]
    if convention is None:
        raise InputError(f"it is not clear which label each of its volumes is. {HOW_TO_STATE} {_OR_ONE}")
    if len(set(marks) - {0}) > 1 and not overlaps:
        return volumes.max(axis=0), convention
    values = sorted(convention.meanings)
    if len(layers) == values[-1] and not any(layer.any() for n, layer in enumerate(layers, 1) if n not in values):
        layers = [layers[value - 1] for value in values]
    if len(layers) != len(values):
        raise InputError(
            f"it has volumes for {len(layers)} labels, and the convention '{convention.name}' has {len(values)}. "
            f"{HOW_TO_STATE} {_OR_ONE}"
        )
    # A lone volume could be a whole tumour with no core, or just the label that comes in that place.
    meant = [convention.meanings[value] for value, layer in zip(values, layers, strict=True) if layer.any()]
    if not is_own_map and (overlaps or (is_nested and meant not in ([], [OEDEMA]))):
        raise InputError(
            "its volumes could be regions or labels. Say what each is with a map that counts them from 1, such as "
            f"--labels '1=WT 2=TC 3=ET'. {_OR_ONE}"
        )
    depth = {segment: n for n, segment in enumerate((None, *convention.scheme.outermost_first))}
    labels = np.zeros(volumes.shape[1:], np.int32)
    for value, layer in sorted(zip(values, layers, strict=True), key=lambda one: depth[convention.meanings[one[0]]]):
        labels[layer] = value
    return labels, convention
