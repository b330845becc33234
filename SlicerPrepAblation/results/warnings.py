"""The warnings that several parts of a result give, and the order in which a reader should meet them all."""

from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, NamedTuple

from SlicerPrepAblation.core.label_schemes import GLIOMA, needed_for
from SlicerPrepAblation.core.labels import NOT_ASSESSABLE, Region
from SlicerPrepAblation.core.sequences import Sequence, listed

if TYPE_CHECKING:  # Slicer's own process imports this file, and has no pydantic.
    from SlicerPrepAblation.results.record import Result

REVIEW = "Marked for review: "
NO_SEG = "No DICOM SEG was written"
LOWER_BOUNDS = "Volumes and diameters are only lower bounds: the lesion may go on where the scans end or are blank."
_WITHOUT = "It was segmented without "
_UNSEEN = "Without a "
_WHAT_IS_LEFT = {
    GLIOMA.regions[0]: " Lesions are outlined and measured by their core, and one that does not enhance may be missed.",
    GLIOMA.regions[2]: " The core is uncertain, and has one label.",
}
_WEAK = ("With only these sequences", f"{REVIEW}with only these sequences")


class Ranked(NamedTuple):
    """A result's warnings for its reader, the most important first, and those that are only about its files."""

    clinical: list[str]
    technical: list[str]


def missing_warning(missing: Collection[Sequence]) -> list[str]:
    """Return a warning if a case lacks some of its model's sequences."""
    return [f"{_WITHOUT}{listed(missing)}."] if missing else []


def unseen_warning(region: Region) -> str:
    """Say that a region can't be assessed without the sequence that it needs."""
    return f"{_UNSEEN}{needed_for(region)}, {region.name.lower()} is {NOT_ASSESSABLE}.{_WHAT_IS_LEFT.get(region, '')}"


def ranked_warnings(result: "Result") -> Ranked:
    """Rank all the warnings of a result."""
    return ranked(result.warnings)


def ranked(warnings: Iterable[str]) -> Ranked:
    """Give each warning once. All that follows from missing sequences becomes one warning.

    Records hold warnings as text, so they are known here by the openings that they were written with.
    """
    left = list(dict.fromkeys(warnings))

    def take(*openings: str) -> list[str]:
        taken = [warning for warning in left if warning.startswith(openings)]
        left[:] = [warning for warning in left if warning not in taken]
        return [(text := warning.removeprefix(REVIEW))[:1].upper() + text[1:] for warning in taken]

    technical, missing, weak = take(NO_SEG), take(_WITHOUT), take(*_WEAK)
    unseen = take(_UNSEEN)
    # Sentences that several of these warnings share, such as what to do about them, are kept where they last occur.
    sentences = [sentence.rstrip(".") for warning in (*missing, *unseen, *weak) for sentence in warning.split(". ")]
    merged = [". ".join(reversed(dict.fromkeys(reversed(sentences)))) + "."] if sentences else []
    doubts, bounds, is_grave = take(REVIEW), take(LOWER_BOUNDS), bool(unseen or weak)
    return Ranked([*doubts, *bounds, *merged * is_grave, *left, *merged * (not is_grave)], technical)
