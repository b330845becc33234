"""Which mask of each case the raters stand behind, and which can judge a model."""

from dataclasses import dataclass
from enum import StrEnum
from statistics import fmean

from SlicerPrepAblation.research.reader_study.packet import WRONG_REFERENCE, Correction
from SlicerPrepAblation.research.reader_study.ratings import ACCEPTABLE
from SlicerPrepAblation.research.reader_study.returns import Returns


class Origin(StrEnum):
    CORRECTED = "corrected"
    ACCEPTED = "accepted"
    REFERENCE = "reference"


@dataclass(frozen=True)
class Chosen:
    """`mask` is an ID. `is_automatic` is whether it began as a model's."""

    mask: str
    origin: Origin
    source: str
    is_automatic: bool
    correction: Correction | None = None


def accepted(returns: Returns, case: str) -> Chosen | None:
    """The latest correction; else the best rated of the masks that were rated, and by nobody as unacceptable."""
    return next(iter(_candidates(returns, case)), None)


def judge(returns: Returns, case: str) -> Chosen | None:
    """The mask to score models against. One that a model made and nobody changed would only reward that model."""
    candidates = _candidates(returns, case)
    manual = [one for one in candidates if not one.is_automatic]
    if corrected := [one for one in manual if one.correction]:
        return corrected[0]
    if (reference := returns.key.cases[case].reference) and not _is_reference_doubted(returns, case):
        return Chosen(reference, Origin.REFERENCE, "", is_automatic=False)
    return next(iter(manual or [one for one in candidates if one.correction]), None)


def _candidates(returns: Returns, case: str) -> list[Chosen]:
    key = returns.key

    def chosen(mask: str, correction: Correction | None = None) -> Chosen:
        source, origin = key.masks[mask].source, Origin.CORRECTED if correction else Origin.ACCEPTED
        return Chosen(mask, origin, source, key.sources.get(source) == "automatic", correction)

    masks = [name for name, mask in key.masks.items() if mask.case == case]
    corrections = sorted((one for one in returns.corrections.values() if one.mask in masks), key=lambda one: one.time)
    good = [chosen(mask) for mask in masks if max(_ratings(returns, mask), default=ACCEPTABLE + 1) <= ACCEPTABLE]
    good = [one for one in good if not key.masks[one.mask].is_partial]
    good.sort(key=lambda one: (fmean(_ratings(returns, one.mask)), one.is_automatic, one.source))
    return [chosen(one.mask, one) for one in reversed(corrections)] + good


def _ratings(returns: Returns, mask: str) -> list[int]:
    """In a study, an item has its mask's ID. In a queue it has another, so no cause is taken for a rating."""
    return [answer.choice for rater in returns.key.raters if (answer := returns.answers.get((rater, mask)))]


def _is_reference_doubted(returns: Returns, case: str) -> bool:
    key = returns.key
    answers = [answer for answer in returns.answers.values() if key.items[answer.item] == case]
    if key.queue:
        return any(answer.choice == WRONG_REFERENCE for answer in answers)
    return any(key.masks[answer.item].is_reference and answer.choice > ACCEPTABLE for answer in answers)
