"""How data sets and users number and name the segments of their masks."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.label_schemes import (
    CAVITY,
    ENHANCING,
    GLIOMA,
    LESION,
    LESIONS,
    NECROSIS,
    OEDEMA,
    WITH_CAVITY,
    if_custom,
)
from SlicerPrepAblation.core.labels import NO_SEGMENT, LabelScheme, Segment, values_in
from SlicerPrepAblation.core.text import letters_of


@dataclass(frozen=True)
class Convention:
    """Which of a scheme's segments each label value of a data set means. `None` is a label to ignore."""

    name: str
    meanings: Mapping[int, Segment | None]
    scheme: LabelScheme

    def translate(self, values: np.ndarray) -> np.ndarray:
        """Renumber a label map to the scheme's own values."""
        if unknown := sorted(set(values_in(values)) - set(self.meanings)):
            raise InputError(
                f"it has the label {unknown[0]}, which the convention '{self.name}' doesn't have "
                f"(it has {', '.join(map(str, self.meanings))}). {HOW_TO_STATE}"
            )
        labels = np.zeros(values.shape, np.uint8)
        for value, segment in self.meanings.items():
            if segment:
                labels[values == value] = segment.value
        return labels


CONVENTIONS = {
    convention.name: convention
    for convention in (
        Convention("brats2021", {1: NECROSIS, 2: OEDEMA, 4: ENHANCING}, GLIOMA),
        Convention("brats2023", {1: NECROSIS, 2: OEDEMA, 3: ENHANCING}, GLIOMA),
        Convention("brats2024", {1: NECROSIS, 2: OEDEMA, 3: ENHANCING, 4: CAVITY}, WITH_CAVITY[GLIOMA]),
        Convention("decathlon", {1: OEDEMA, 2: NECROSIS, 3: ENHANCING}, GLIOMA),
        Convention("binary", {1: LESION}, LESIONS),
    )
}
# What messages call the convention that a custom scheme's masks are taken to have if none is stated.
SCHEME_VALUES = "the values of the label scheme"
HOW_TO_STATE = (
    f"State the right one with --labels or in the table's 'labels' column: {', '.join(CONVENTIONS)}, "
    "or a map such as '1=necrosis 2=oedema 4=enhancing'. Structures of your own need [segments]."
)

# The words by which users' maps, data set descriptions and segment names call each built-in segment. A nested region
# stands for the segment that only it has.
_REGION_WORDS = {
    "(tumou?r)?core|tc": NECROSIS,
    "wholetumou?r|wt|(flair|t2|t2flair)abnormality|nonenhancingtumou?rando?edema": OEDEMA,
}
_WORDS: dict[str, Segment | None] = {
    NO_SEGMENT: None,
    "(resection|surgical)?cavity|rc": CAVITY,
    "necros[ie]s(ornonenhancingcore)?|necrotic(tumou?r)?(core)?|nonenhancing(tumou?r)?(core)?|ncr|netc?": NECROSIS,
    **_REGION_WORDS,
    "(peritumou?ral)?o?edema(notassessable)?|ed|snfh": OEDEMA,
    "enhancing(tumou?r|lesion)?(notassessable)?|et": ENHANCING,
    "(ms)?lesions?": LESION,
}


def names_a_region(name: str) -> bool:
    """Whether a segment's name is that of a glioma's whole tumour or core."""
    return bool(re.fullmatch("|".join(_REGION_WORDS), letters_of(name)))


def segment_called(name: str, scheme: LabelScheme | None = None) -> Segment | None:
    """The segment that `name` means, among a custom `scheme`'s or else the built-in ones. `None` is no segment."""
    words, keys = _WORDS, "necrosis, oedema, enhancing, lesion, cavity"
    if custom := if_custom(scheme):
        named = {letters_of(word): one for one in custom.segments for word in (one.name, one.key)}
        # A built-in segment keeps its words under another value, name or colour.
        own = {(one.key, one.concept): one for one in custom.segments}
        kept = {word: own.get((one.key, one.concept)) for word, one in _WORDS.items() if one}
        words = {**named, NO_SEGMENT: None, **{word: one for word, one in kept.items() if one}}
        keys = ", ".join(segment.key for segment in custom.segments)
    for pattern, segment in words.items():
        if re.fullmatch(pattern, letters_of(name)):
            return segment
    raise InputError(f"'{name.strip()}' is none of {keys} or ignore. {HOW_TO_STATE}")


def parse_convention(text: str, scheme: LabelScheme | None = None) -> Convention:
    """Parse a convention's name, or a map such as `1=necrosis 2=oedema 4=enhancing` in the words of `scheme`."""
    if named := CONVENTIONS.get(letters_of(text)):
        return _in_custom_scheme(named, custom) if (custom := if_custom(scheme)) else named
    before, *parts = re.split(r"(\d+)\s*[=:]", text)
    values = [int(value) for value in parts[::2]]
    if before.strip() or not values or len(set(values)) < len(values):
        raise InputError(f"'{text}' is not a label convention. {HOW_TO_STATE}")
    meanings = {value: segment_called(name, scheme) for value, name in zip(values, parts[1::2], strict=True)}
    return convention_of(text, meanings, scheme)


def _in_custom_scheme(named: Convention, custom: LabelScheme) -> Convention:
    """Apply a named convention to a custom scheme that has all of its segments. Any other stays built-in."""
    by_key = {segment.key: segment for segment in custom.segments}
    if named.scheme == LESIONS and len(by_key) == 1:
        by_key = {LESION.key: custom.segments[0]}
    if any(segment.key not in by_key for segment in named.scheme.segments):
        return named
    return Convention(named.name, {value: by_key[one.key] for value, one in named.meanings.items() if one}, custom)


def convention_of(name: str, meanings: Mapping[int, Segment | None], scheme: LabelScheme | None = None) -> Convention:
    """Check a user's own convention. Unless `scheme` is a custom one, its segments choose the built-in scheme."""
    if meanings.get(0):
        raise InputError(f"'{name}' gives 0 a meaning, but 0 is always the background. Renumber the mask.")
    meant = set(meanings.values())
    if not (scheme := if_custom(scheme)):
        if LESION in meant and meant & set(GLIOMA.segments):
            raise InputError(f"'{name}' mixes 'lesion' with the glioma segments. Use one kind or the other.")
        scheme = LESIONS if LESION in meant else GLIOMA
        scheme = WITH_CAVITY[scheme] if CAVITY in meant else scheme
    return Convention(name, {value: segment for value, segment in meanings.items() if value}, scheme)


def own_convention(scheme: LabelScheme) -> Convention:
    """The convention in which we write a scheme's masks. Its name is one that `parse_convention` takes."""
    meanings = {segment.value: segment for segment in scheme.segments}
    spelt_out = Convention(" ".join(f"{value}={one.key}" for value, one in meanings.items()), meanings, scheme)
    return next((one for one in CONVENTIONS.values() if (one.meanings, one.scheme) == (meanings, scheme)), spelt_out)
