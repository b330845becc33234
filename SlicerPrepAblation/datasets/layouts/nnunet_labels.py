"""The label scheme that the `dataset.json` of an nnU-Net v2 data set or model describes."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.label_conventions import segment_called
from SlicerPrepAblation.core.label_schemes import CAVITY, GLIOMA, LESION, WITH_CAVITY
from SlicerPrepAblation.core.labels import LabelScheme
from SlicerPrepAblation.core.own_schemes import OwnSegment, own_scheme
from SlicerPrepAblation.core.text import without_accents

_MAX_KEY, _MAX_NAME = 27, 57  # These leave room for a word that marks the rest of a region.


class NnUNetLabels(NamedTuple):
    """What the outputs of a network that is trained on a data set mean.

    Attributes:
        values: The label value of each output.
        are_regions: Whether each output paints its value over those before it. If not, the strongest output wins.
    """

    scheme: LabelScheme
    values: tuple[int, ...]
    are_regions: bool


def nnunet_labels(description: Mapping) -> NnUNetLabels:
    """Read a `dataset.json`'s labels or regions. The segments keep its values and, unless a glioma's, its names."""
    try:
        return _labels(description)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(
            f"the labels in its dataset.json can't be used ({error}). Correct them, as nnU-Net v2 writes them."
        ) from error


def _labels(description: Mapping) -> NnUNetLabels:
    listed = {name: one if isinstance(one, list) else [one] for name, one in description["labels"].items()}
    members = {name: set(map(int, values)) for name, values in listed.items() if name != "ignore"}
    members = {name: values for name, values in members.items() if values != {0}}
    if not members:
        raise ValueError("it names only the background")
    if all(len(values) == 1 for values in listed.values()):
        names = {min(values): name for name, values in sorted(members.items(), key=lambda item: min(item[1]))}
        if list(names) != list(range(1, len(members) + 1)):
            raise ValueError("its values are not 0, 1, 2 and so on, each once")
        return NnUNetLabels(_scheme(names, {}), (0, *names), are_regions=False)

    order = tuple(map(int, description["regions_class_order"]))
    if len(set(order)) != len(members) or not all(value in members[n] for n, value in zip(members, order, strict=True)):
        raise ValueError("regions_class_order must give each region one of its own values, and no two the same")
    regions = {name: [value for value in order if value in values] for name, values in members.items()}
    return NnUNetLabels(_scheme(dict(zip(order, members, strict=True)), regions), order, are_regions=True)


def _scheme(names: dict[int, str], regions: dict[str, list[int]]) -> LabelScheme:
    """Build the scheme in which each value has this name, or is what inner regions leave of the region so named."""
    if glioma := _glioma_scheme(names, regions):
        return glioma
    keys, segments = {}, {}
    for value, name in names.items():
        is_rest = len(regions.get(name, ())) > 1
        keys[value] = _key(name, value) + "_rest" * is_rest
        shown = " ".join(name.replace("\\", " ").replace("_", " ").split())[:_MAX_NAME] + " (rest)" * is_rest
        segments[keys[value]] = OwnSegment(value, "" if keys[value] == LESION.key else shown)
    if len(segments) < len(names):
        raise ValueError("two labels have nearly the same name")
    unions = {_key(name, value): tuple(keys[one] for one in regions[name]) for value, name in names.items() if regions}
    return own_scheme(segments, unions)


def _glioma_scheme(names: dict[int, str], regions: dict[str, list[int]]) -> LabelScheme | None:
    """The scheme of a glioma with these values, if the names are those of its parts and any regions are its own."""
    with suppress(InputError):
        values = {segment_called(name): value for value, name in names.items()}
        usual = WITH_CAVITY[GLIOMA] if CAVITY in values else GLIOMA
        if len(values) == len(names) and set(values) == set(usual.segments):
            segments = {segment.key: OwnSegment(values[segment]) for segment in usual.segments}
            unions = {frozenset(segments[key].value for key in region.segments) for region in usual.regions}
            if all(len(own) == 1 or frozenset(own) in unions for own in regions.values()):
                return own_scheme(segments, {region.key: region.segments for region in usual.regions})
    return None


def _key(name: str, value: int) -> str:
    words = re.sub(r"[^A-Za-z0-9]+", "_", without_accents(name)).strip("_")[:_MAX_KEY]
    return words.lower() if words[:1].isalpha() else f"label_{value}"
