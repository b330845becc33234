"""Which of a study's volumes are one acquisition stored several times: echoes, filtered copies and reformats."""

import re

from SlicerPrepAblation.datasets.cases import are_copies
from SlicerPrepAblation.io.descriptions import described_contrast
from SlicerPrepAblation.io.dicom.protocol import Candidate, Protocol

# What vendors add to the description of a second reconstruction, and to its Image Type.
_COPY_WORDS = r"(?<![a-z0-9])(nd|norm\w*|orig|rms|filt\w*|pure|scic|dis[23]d|pu|fl|e\d)(?![a-z0-9])"
_FILTER_TERMS = {"NORM", "ND", "DIS2D", "DIS3D", "FIL", "FILTERED", "FM", "MEAN"}


def acquisitions(volumes: list[Candidate], study: list[Candidate]) -> list[list[Candidate]]:
    """`volumes` in groups, each with an original first.

    A derived volume is in no group if there are originals, and nothing says which it comes from or that it differs.
    """
    # Anonymisers may give every series the same time.
    clock_runs = len({one.started for one in study}) > 1 or len(study) == len(volumes)
    has_originals = not all(_is_computed(one.protocol) for one in volumes)
    groups: list[list[Candidate]] = []
    for volume in sorted(volumes, key=lambda one: _is_computed(one.protocol)):
        sources = [group for group in groups if _belongs(volume, group, clock_runs)]
        adds_nothing = any(_marks(volume.protocol) <= _marks(group[0].protocol) for group in groups)
        if not sources and has_originals and _is_computed(volume.protocol) and adds_nothing:
            sources = [group for group in groups if _timing(volume.protocol) == _timing(group[0].protocol)]
        elif not sources:
            groups.append([volume])
        if len(sources) == 1:
            sources[0].append(volume)
    return groups


def _belongs(volume: Candidate, group: list[Candidate], clock_runs: bool) -> bool:
    if volume.series and any(volume.series == other.series for other in group):
        return True
    first = group[0]
    own, its = volume.protocol, first.protocol
    if _timing(own) != _timing(its) or described_contrast(own.words) | described_contrast(its.words) == {True, False}:
        return False
    is_named_alike = _stem(own.words) == _stem(its.words) and own.contrast_given == its.contrast_given
    is_new_form = all((own.image_type, own.echo_ms) != (o.protocol.image_type, o.protocol.echo_ms) for o in group)
    if clock_runs and volume.started.strip("0:.") and volume.started == first.started:
        return is_named_alike or is_new_form
    if not is_named_alike or described_contrast(own.words):
        return False
    is_next = any(abs(volume.number - other.number) <= 1 for other in group)
    is_filtered = bool((own.image_type ^ its.image_type) & _FILTER_TERMS) or own.words != its.words
    is_second_form = is_next and is_new_form and (is_filtered or own.echo_ms != its.echo_ms)
    return is_second_form or are_copies(volume.source, first.source)


def _is_computed(protocol: Protocol) -> bool:
    return protocol.is_derived or protocol.is_water_image


def _marks(protocol: Protocol) -> set[bool | None]:
    return {*described_contrast(protocol.words), protocol.contrast_given} - {None}


def _timing(protocol: Protocol) -> tuple[float, float]:
    return protocol.repetition_ms, protocol.inversion_ms


def _stem(description: str) -> str:
    return re.sub(r"[\W_]", "", re.sub(_COPY_WORDS, "", description.casefold()))
