"""Segments, the regions made of them, and the conventions by which data sets number them."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Literal, NamedTuple

import numpy as np

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.sequences import Sequence


class Region(StrEnum):
    WT = "WT"
    TC = "TC"
    ET = "ET"
    LESION = "lesion"


REGION_NAMES = {
    Region.WT: "Whole tumour",
    Region.TC: "Tumour core",
    Region.ET: "Enhancing tumour",
    Region.LESION: "Lesion",
}


NOT_ASSESSABLE = "not assessable"


def not_assessable(regions: Collection[Region], sequences: Collection[Sequence]) -> tuple[Region, ...]:
    """Only a T1CE shows enhancement."""
    return (Region.ET,) if Region.ET in regions and Sequence.T1CE not in sequences else ()


class Concept(NamedTuple):
    """A coded term, as DICOM and Slicer's terminologies hold it."""

    scheme: str
    code: str
    meaning: str


ALTERED_STRUCTURE = Concept("SCT", "49755003", "Morphologically Altered Structure")
BRAIN = Concept("SCT", "12738006", "Brain")


@dataclass(frozen=True)
class Segment:
    """One label of a mask that we write. Segments are disjoint."""

    key: str
    value: int
    name: str
    colour: tuple[int, int, int]
    concept: Concept


NECROSIS = Segment(
    "necrosis", 1, "Necrosis or non-enhancing core", (86, 180, 233), Concept("SCT", "6574001", "Necrosis")
)
OEDEMA = Segment("oedema", 2, "Oedema", (240, 228, 66), Concept("SCT", "79654002", "Edema"))
ENHANCING = Segment("enhancing", 3, "Enhancing tumour", (230, 75, 53), Concept("NCIt", "C113842", "Enhancing Lesion"))
LESION = Segment("lesion", 1, "Lesion", (230, 75, 53), Concept("SCT", "52988006", "Lesion"))
# What two of them are called where enhancement can't be seen.
UNDIVIDED_CORE = replace(NECROSIS, name="Tumour core", concept=Concept("SCT", "108369006", "Neoplasm"))
UNSEEN_ENHANCING = replace(ENHANCING, name=f"Enhancing tumour ({NOT_ASSESSABLE})")
# Only around an enhancing core can a bright area be taken for oedema. Anywhere else it may be the tumour itself.
_MASS = Concept("SCT", "4147007", "Mass")
FLAIR_ABNORMALITY = replace(OEDEMA, name="FLAIR abnormality", concept=_MASS)
T2_ABNORMALITY = replace(OEDEMA, name="T2 abnormality", concept=_MASS)
NON_ENHANCING_MASS = replace(OEDEMA, name="Non-enhancing tumour and oedema", concept=_MASS)
# Labels that belong to no region. They are kept in a correction's segmentation file, and never measured.
CAVITY = Segment("cavity", 4, "Resection cavity", (0, 158, 115), ALTERED_STRUCTURE)
IGNORED = Segment("ignored", 5, "Ignored", (150, 150, 150), ALTERED_STRUCTURE)


@dataclass(frozen=True)
class Target:
    """What a model segments: nested regions, outermost first, each with the segment that it has and the next lacks."""

    shells: Mapping[Region, Segment]

    @property
    def regions(self) -> tuple[Region, ...]:
        return tuple(self.shells)

    @property
    def segments(self) -> list[Segment]:
        return sorted(self.shells.values(), key=lambda segment: segment.value)

    @property
    def convention(self) -> Literal["brats2023", "binary"]:
        """The name of the one that its masks are written in."""
        return "brats2023" if self == GLIOMA else "binary"

    def to_regions(self, labels: np.ndarray) -> dict[Region, np.ndarray]:
        values = [segment.value for segment in self.shells.values()]
        return {
            region: np.logical_or.reduce([labels == value for value in values[depth:]])
            for depth, region in enumerate(self.regions)
        }

    def to_labels(self, regions: Mapping[Region, np.ndarray]) -> np.ndarray:
        """The label map of one mask per region. A voxel counts for a region only if the outer ones have it too."""
        inside = regions[self.regions[0]]
        labels = np.zeros(inside.shape, np.uint8)
        for region, segment in self.shells.items():
            inside = inside & regions[region]
            labels[inside] = segment.value
        return labels


GLIOMA = Target({Region.WT: OEDEMA, Region.TC: NECROSIS, Region.ET: ENHANCING})
LESIONS = Target({Region.LESION: LESION})
TARGETS = {target.regions: target for target in (GLIOMA, LESIONS)}


@dataclass(frozen=True)
class Convention:
    """What a data set's label values mean. `None` is a label that belongs to no region, as do the `cavities`."""

    name: str
    meanings: Mapping[int, Segment | None]
    cavities: tuple[int, ...] = ()

    @property
    def target(self) -> Target:
        return LESIONS if LESION in self.meanings.values() else GLIOMA

    def translate(self, values: np.ndarray) -> np.ndarray:
        """`values` renumbered as we write masks."""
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
        Convention("brats2021", {1: NECROSIS, 2: OEDEMA, 4: ENHANCING}),
        Convention("brats2023", {1: NECROSIS, 2: OEDEMA, 3: ENHANCING}),
        Convention("brats2024", {1: NECROSIS, 2: OEDEMA, 3: ENHANCING, 4: None}, cavities=(4,)),
        Convention("decathlon", {1: OEDEMA, 2: NECROSIS, 3: ENHANCING}),
        Convention("binary", {1: LESION}),
    )
}
HOW_TO_STATE = (
    f"State the right one with --labels or in the table's 'labels' column: {', '.join(CONVENTIONS)}, "
    "or a map such as '1=necrosis 2=oedema 4=enhancing'."
)

# The words by which users' maps, data set descriptions and segment names call each segment. A nested region
# stands for the segment that only it has.
_REGION_WORDS = {
    "(tumou?r)?core|tc": NECROSIS,
    "wholetumou?r|wt|(flair|t2|t2flair)abnormality|nonenhancingtumou?rando?edema": OEDEMA,
}
_CAVITY_WORDS = "(resection|surgical)?cavity|rc"
_MEANINGS: dict[str, Segment | None] = {
    f"background|ignored?|{_CAVITY_WORDS}": None,
    "necros[ie]s(ornonenhancingcore)?|necrotic(tumou?r)?(core)?|nonenhancing(tumou?r)?(core)?|ncr|netc?": NECROSIS,
    **_REGION_WORDS,
    "(peritumou?ral)?o?edema|ed|snfh": OEDEMA,
    "enhancing(tumou?r|lesion)?(notassessable)?|et": ENHANCING,
    "(ms)?lesions?": LESION,
}


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def names_a_region(name: str) -> bool:
    return bool(re.fullmatch("|".join(_REGION_WORDS), _letters(name)))


def names_a_cavity(name: str) -> bool:
    return bool(re.fullmatch(_CAVITY_WORDS, _letters(name)))


def segment_called(name: str) -> Segment | None:
    """The segment that `name` means, or `None` for the background and the resection cavity."""
    for pattern, segment in _MEANINGS.items():
        if re.fullmatch(pattern, _letters(name)):
            return segment
    raise InputError(f"'{name}' is none of necrosis, oedema, enhancing, lesion, cavity or ignore. {HOW_TO_STATE}")


def parse_convention(text: str) -> Convention:
    """A convention by its name, or from a map such as `1=necrosis 2=oedema 4=enhancing`."""
    if named := CONVENTIONS.get(_letters(text)):
        return named
    before, *parts = re.split(r"(\d+)\s*[=:]", text)
    values = [int(value) for value in parts[::2]]
    if before.strip() or not values or len(set(values)) < len(values):
        raise InputError(f"'{text}' is not a label convention. {HOW_TO_STATE}")
    names = dict(zip(values, parts[1::2], strict=True))
    convention = convention_of(text, {value: segment_called(name) for value, name in names.items()})
    return replace(convention, cavities=tuple(value for value, name in names.items() if names_a_cavity(name)))


def convention_of(name: str, meanings: Mapping[int, Segment | None]) -> Convention:
    """A checked convention of the user's own."""
    if meanings.get(0):
        raise InputError(f"'{name}' gives 0 a meaning, but 0 is always the background. Renumber the mask.")
    if LESION in meanings.values() and set(meanings.values()) & set(GLIOMA.segments):
        raise InputError(f"'{name}' mixes 'lesion' with the glioma segments. Use one kind or the other.")
    return Convention(name, {value: segment for value, segment in meanings.items() if value})


def values_in(labels: np.ndarray) -> list[int]:
    """The non-zero values of a label map."""
    return np.unique(labels[labels != 0]).tolist()
