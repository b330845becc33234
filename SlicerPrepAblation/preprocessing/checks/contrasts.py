"""Whether the scans look like the sequences that they were given as. The wrong one gives a plausible, wrong mask."""

import itertools
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.label_schemes import ENHANCING, GLIOMA
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.core.sequences import T1_WEIGHTED, Sequence
from SlicerPrepAblation.preprocessing.case_state import CaseState
from SlicerPrepAblation.preprocessing.checks.appearance import BrainScans, Odds, odds_of

# Log-odds against what was given, from which a case is marked and refused.
PAIR_DOUBTFUL, PAIR_WRONG = 0.5, 4
WEIGHTING_DOUBTFUL, WEIGHTING_WRONG = 2, 5
CONTRAST_DOUBTFUL, CONTRAST_WRONG = 1.4, 4
# A T1CE whose log-odds of contrast lead those of its T1 by this much needs no more than a faint sign of its own.
CONVINCING_LEAD = 2.5
# The log-odds of a swap for each standard deviation by which a lesion is brighter in the T1 than in the T1CE.
LESION_WEIGHT = 2
MIN_LESION_VOXELS = 300
MIN_ENHANCING_ML = 1

_FINDING_IF_SWAPPED = {
    T1_WEIGHTED: "the T1 shows more enhancement than the T1CE",
    (Sequence.T2, Sequence.FLAIR): "fluid is brighter in the FLAIR than in the T2",
}


class Mismatch(NamedTuple):
    """Evidence that a scan is another sequence than it was given as. With `is_wrong`, it is enough to refuse."""

    finding: str
    advice: str
    is_wrong: bool


class LesionEvidence(NamedTuple):
    """What the predicted mask tells about contrast enhancement.

    Attributes:
        enhances: Whether the mask has an enhancing part.
        gain: How much brighter the lesion's extremes are in the T1CE than in the T1, in standard deviations.
    """

    is_glioma: bool
    enhances: bool
    gain: float

    @classmethod
    def of(cls, mask: Mask, grid: Grid, scans: Mapping[Sequence, np.ndarray]) -> "LesionEvidence":
        """Measure a predicted mask in the aligned `scans`, which lie on `grid`."""
        resampled, gain = Mask(grid.sample(mask.image(), nearest=True), grid, mask.scheme), 0.0
        if scans.keys() >= set(T1_WEIGHTED):
            known = ~np.isnan(scans[Sequence.T1] + scans[Sequence.T1CE])
            if np.count_nonzero(inside := resampled.main_region()[known]) >= MIN_LESION_VOXELS:
                before, after = (scans[s][known] / (scans[s][known].std() or 1) for s in T1_WEIGHTED)
                gain = float(np.percentile((after - before)[inside] - np.median(after - before), [2, 98]).sum())
        is_glioma = mask.scheme.includes(GLIOMA)
        enhances = np.count_nonzero(resampled.labels == ENHANCING.value) * grid.voxel_ml >= MIN_ENHANCING_ML
        return cls(is_glioma, is_glioma and bool(enhances), gain)


def check_contrasts(state: CaseState, mask: Mask) -> list[str]:
    """Refuse an aligned and stripped case in which a scan is clearly another sequence. Returns any lesser doubts."""
    if state.brain is None:
        return []
    brain = BrainScans(state)
    odds = {sequence: odds_of(measures) for sequence, measures in brain.measures().items()}
    mismatches = find_mismatches(odds, LesionEvidence.of(mask, brain.grid, brain.scans))
    if wrong := next((mismatch for mismatch in mismatches if mismatch.is_wrong), None):
        raise InputError(f"{wrong.finding}. {wrong.advice}")
    return [
        f"{mismatch.finding}. Check that each scan is the sequence that it was given as." for mismatch in mismatches
    ]


def find_mismatches(odds: Mapping[Sequence, Odds], lesion: LesionEvidence) -> list[Mismatch]:
    """The pairs of scans that seem swapped, likeliest first, and then the single scans that seem wrong."""
    mismatches: list[Mismatch] = []
    unexplained = set(odds)
    gains = {
        pair: _log_odds_of_swap(pair, odds, lesion)
        for pair in itertools.combinations(Sequence, 2)
        if set(pair) <= set(odds)
    }
    for pair in sorted(gains, key=gains.__getitem__, reverse=True):
        if gains[pair] > PAIR_DOUBTFUL and set(pair) <= unexplained:
            mismatches.append(_swap(*pair, is_wrong=gains[pair] > PAIR_WRONG))
            unexplained -= set(pair)
    alone = (_wrong_weighting(s, odds[s]) or _wrong_contrast(s, odds, lesion) for s in odds if s in unexplained)
    return [*mismatches, *filter(None, alone)]


def _log_odds_of_swap(pair: tuple[Sequence, Sequence], odds: Mapping[Sequence, Odds], lesion: LesionEvidence) -> float:
    one, other = pair
    gain = sum(odds[a].log_chance(b) - odds[a].log_chance(a) for a, b in ((one, other), (other, one)))
    return gain - LESION_WEIGHT * lesion.gain if pair == T1_WEIGHTED else gain


def _swap(one: Sequence, other: Sequence, *, is_wrong: bool) -> Mismatch:
    finding = _FINDING_IF_SWAPPED.get((one, other), f"the {one.name} looks like a {other.name}, and the reverse")
    advice = f"Give them the other way round or, if they are right, leave the {one.name} out."
    return Mismatch(f"{finding}, so the two seem to be swapped", advice, is_wrong)


def _wrong_weighting(given: Sequence, odds: Odds) -> Mismatch | None:
    """Whether a scan looks like another of T1-weighted, T2 and FLAIR than it was given as."""
    chances = {sequence: odds.log_chance(sequence) for sequence in Sequence}
    chances |= dict.fromkeys(T1_WEIGHTED, float(np.logaddexp(chances[Sequence.T1], chances[Sequence.T1CE])))
    likeliest = max(chances, key=chances.__getitem__)
    if (against := chances[likeliest] - chances[given]) <= WEIGHTING_DOUBTFUL:
        return None
    finding = f"the scan that was given as the {given.name} looks like a {likeliest.name}"
    return Mismatch(finding, "Give it as what it is, or leave it out.", against > WEIGHTING_WRONG)


def _wrong_contrast(given: Sequence, odds: Mapping[Sequence, Odds], lesion: LesionEvidence) -> Mismatch | None:
    """Whether a T1 shows a contrast agent, or a T1CE shows none."""
    # Public MS data sets give either as the T1, and their lesions are outlined on the FLAIR.
    if given not in T1_WEIGHTED or (given == Sequence.T1 and not lesion.is_glioma):
        return None
    against = odds[given].contrast * (1 if given == Sequence.T1 else -1)
    has_pair = odds.keys() >= set(T1_WEIGHTED)
    lead = odds[Sequence.T1CE].contrast - odds[Sequence.T1].contrast if has_pair else 0
    if against <= (CONTRAST_WRONG if lead > CONVINCING_LEAD else CONTRAST_DOUBTFUL):
        return None
    if given == Sequence.T1:
        advice = "Give it with --t1ce if it was taken with one, or leave it out."
        return Mismatch("the T1 shows a contrast agent in its vessels and sinuses", advice, against > CONTRAST_WRONG)
    advice = "Give it with --t1 if it was taken without one, or leave it out."
    is_wrong = against > CONTRAST_WRONG and not lesion.enhances
    return Mismatch("the T1CE shows no contrast agent in its vessels and sinuses", advice, is_wrong)
