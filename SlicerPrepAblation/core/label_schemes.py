"""The built-in label schemes: glioma as BraTS divides it, and lesions of one kind, each with or without a cavity."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from SlicerPrepAblation.core.labels import NOT_ASSESSABLE, Concept, LabelScheme, Region, RegionKey, Segment
from SlicerPrepAblation.core.sequences import Sequence, either

WT, TC, ET, RC = "WT", "TC", "ET", "RC"

NECROSIS = Segment(
    "necrosis", 1, "Necrosis or non-enhancing core", (86, 180, 233), Concept("SCT", "6574001", "Necrosis")
)
OEDEMA = Segment("oedema", 2, "Oedema", (240, 228, 66), Concept("SCT", "79654002", "Edema"))
ENHANCING = Segment("enhancing", 3, "Enhancing tumour", (230, 75, 53), Concept("NCIt", "C113842", "Enhancing Lesion"))
LESION = Segment("lesion", 1, "Lesion", (230, 75, 53), Concept("SCT", "52988006", "Lesion"))
CAVITY = Segment("cavity", 4, "Resection cavity", (0, 158, 115))

GLIOMA = LabelScheme(
    (NECROSIS, OEDEMA, ENHANCING),
    (
        Region(WT, "Whole tumour", (NECROSIS.key, OEDEMA.key, ENHANCING.key)),
        Region(TC, "Tumour core", (NECROSIS.key, ENHANCING.key)),
        Region(ET, "Enhancing tumour", (ENHANCING.key,), needs=Sequence.T1CE),
    ),
)
LESIONS = LabelScheme((LESION,), (Region(LESION.key, "Lesion", (LESION.key,)),), lists_lesions=True)
# As in BraTS 2024, a resection cavity is measured on its own, and is no part of the tumour.
WITH_CAVITY = {scheme: scheme.with_segment(CAVITY, RC) for scheme in (GLIOMA, LESIONS)}
BUILT_IN = {scheme.region_keys: scheme for scheme in (*WITH_CAVITY, *WITH_CAVITY.values())}

# What two of a glioma's segments are called where enhancement can't be seen.
UNDIVIDED_CORE = replace(NECROSIS, name="Tumour core", concept=Concept("SCT", "108369006", "Neoplasm"))
UNSEEN_ENHANCING = replace(ENHANCING, name=f"Enhancing tumour ({NOT_ASSESSABLE})")
# A glioma's extent shows only on these. Its core can be outlined without them, on a T1CE.
SHOW_EXTENT = (Sequence.T2, Sequence.FLAIR)
UNSEEN_OEDEMA = replace(OEDEMA, name=f"Oedema ({NOT_ASSESSABLE})")
# Only around an enhancing core can a bright area be taken for oedema. Anywhere else it may be the tumour itself.
_MASS = Concept("SCT", "4147007", "Mass")
FLAIR_ABNORMALITY = replace(OEDEMA, name="FLAIR abnormality", concept=_MASS)
T2_ABNORMALITY = replace(OEDEMA, name="T2 abnormality", concept=_MASS)
NON_ENHANCING_MASS = replace(OEDEMA, name="Non-enhancing tumour and oedema", concept=_MASS)


def shows_only_core(scheme: LabelScheme, sequences: Collection[Sequence]) -> bool:
    """Whether the scheme is a glioma's, and the sequences are a T1CE with or without a T1."""
    return scheme.includes(GLIOMA) and set(sequences) - {Sequence.T1} == {Sequence.T1CE}


def stands_in(scheme: LabelScheme, region: RegionKey) -> int | None:
    """The position of the region that is all that's left of another if that is not assessable: a glioma's core."""
    return scheme.region_keys.index(TC) if region == WT and scheme.includes(GLIOMA) else None


def shown_by(region: Region) -> tuple[Sequence, ...]:
    """The sequences of which a region needs one to be assessable. There are none if any scan may show it."""
    return (region.needs,) if region.needs else SHOW_EXTENT * (region == GLIOMA.regions[0])


def needed_for(region: Region) -> str:
    """Name the sequences that a region is `shown_by`, for a message."""
    return either(shown_by(region))


def if_custom(scheme: LabelScheme | None) -> LabelScheme | None:
    """The scheme if it is a user's own. Records spell out only those; a built-in one is known by its regions."""
    return None if scheme in BUILT_IN.values() else scheme


def stored_scheme(regions: Iterable[RegionKey], custom: LabelScheme | None) -> LabelScheme:
    """The scheme of a record that lists `regions`, and spells out a `custom` scheme or none."""
    keys = tuple(regions)
    scheme = custom or BUILT_IN.get(keys)
    if scheme is None or scheme.region_keys != keys:
        raise ValueError("regions must be WT, TC, ET in that order, or lesion, or those of its label_scheme")
    return scheme
