"""Which of a study's volumes are one acquisition stored several times: echoes, filtered copies and reformats."""

import re

from SlicerPrepAblation.core.text import letters_of
from SlicerPrepAblation.datasets.cases import are_copies
from SlicerPrepAblation.io.descriptions import described_contrast
from SlicerPrepAblation.io.dicom.protocol import Candidate, Protocol

# What vendors add to the description of a second reconstruction, and to its Image Type.
_COPY_WORDS = r"(?<![a-z0-9])(nd|norm\w*|orig|rms|filt\w*|pure|scic|dis[23]d|pu|fl|e\d)(?![a-z0-9])"
_FILTER_TERMS = {"NORM", "ND", "DIS2D", "DIS3D", "FIL", "FILTERED", "FM", "MEAN"}


def acquisitions(volumes: list[Candidate], study: list[Candidate]) -> list[list[Candidate]]:
    """Group some volumes of a study by their acquisition, with an original first in each group.

    A derived volume is left out if there are originals, and nothing says which it comes from or that it differs from
    them.
    """
    # Anonymisers may give every series the same time.
    has_real_times = len({one.started for one in study}) > 1 or len(study) == len(volumes)
    has_originals = not all(_is_computed(one.protocol) for one in volumes)
    groups: list[list[Candidate]] = []
    for volume in sorted(volumes, key=lambda one: _is_computed(one.protocol)):
        sources = [group for group in groups if _is_same_acquisition(volume, group, has_real_times)]
        adds_nothing = any(_contrast_signs(volume.protocol) <= _contrast_signs(group[0].protocol) for group in groups)
        if not sources and has_originals and _is_computed(volume.protocol) and adds_nothing:
            sources = [group for group in groups if _timing(volume.protocol) == _timing(group[0].protocol)]
        elif not sources:
            groups.append([volume])
        if len(sources) == 1:
            sources[0].append(volume)
    return groups


def _is_same_acquisition(volume: Candidate, group: list[Candidate], has_real_times: bool) -> bool:
    if volume.series and any(volume.series == other.series for other in group):
        return True
    first = group[0]
    own, its = volume.protocol, first.protocol
    if _timing(own) != _timing(its) or described_contrast(own.words) | described_contrast(its.words) == {True, False}:
        return False
    is_named_alike = _stem(own.words) == _stem(its.words) and own.contrast_given == its.contrast_given
    is_new_form = all((own.image_type, own.echo_ms) != (o.protocol.image_type, o.protocol.echo_ms) for o in group)
    if has_real_times and volume.started.strip("0:.") and volume.started == first.started:
        return is_named_alike or is_new_form
    if not is_named_alike or described_contrast(own.words):
        return False
    is_next = any(abs(volume.number - other.number) <= 1 for other in group)
    is_filtered = bool((own.image_type ^ its.image_type) & _FILTER_TERMS) or own.words != its.words
    is_second_form = is_next and is_new_form and (is_filtered or own.echo_ms != its.echo_ms)
    return is_second_form or are_copies(volume.source, first.source)


def _is_computed(protocol: Protocol) -> bool:
    return protocol.is_derived or protocol.is_water_image


def _contrast_signs(protocol: Protocol) -> set[bool | None]:
    """What the description and the tags say: True for after contrast, and False for before."""
    return {*described_contrast(protocol.words), protocol.contrast_given} - {None}


def _timing(protocol: Protocol) -> tuple[float, float]:
    return protocol.repetition_ms, protocol.inversion_ms


def _stem(description: str) -> str:
    return letters_of(re.sub(_COPY_WORDS, "", description.casefold()))
