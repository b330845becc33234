"""Telling T1 from T1CE by the pixels, where a case's names and headers don't."""

from dataclasses import replace

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.sequences import T1_WEIGHTED, Sequence
from SlicerPrepAblation.datasets.cases import Case, check_size, read_scan
from SlicerPrepAblation.datasets.dicom.recognition import Verdict
from SlicerPrepAblation.datasets.dicom.selection import choose
from SlicerPrepAblation.io.volumes import Source
from SlicerPrepAblation.preprocessing.case_state import CaseState
from SlicerPrepAblation.preprocessing.checks.appearance import BrainScans, odds_of
from SlicerPrepAblation.preprocessing.steps.strip import Strip

CLEAR_LOG_ODDS = 2.5


def decided_by_pixels(case: Case) -> Case:
    """The case with its undecided T1-weighted volumes assigned by whether they show a contrast agent.

    A volume that doesn't clearly show contrast, or clearly lack it, stays a question for the user.
    """
    free = [one for one in case.undecided if one.source not in case.scans.values()]
    odds = [_odds_of_contrast(one.source) for one in free]
    verdicts = [(one, _verdict(own, odds)) for one, own in zip(free, odds, strict=True)]
    if not any(verdict.sequence for _, verdict in verdicts):
        return case
    found, asked = choose(case.name, verdicts), [s for s in T1_WEIGHTED if case.is_in_doubt(s)]
    # A sequence that is none of them stays in doubt if some other volume may be it.
    answered = [s for s in asked if s in found.scans or s not in case.unrecognised]
    scans = {**case.scans, **{s: found.scans[s] for s in answered if s in found.scans}}
    judged = {other.source: other for other in found.others}
    return replace(
        case,
        scans={sequence: scans[sequence] for sequence in Sequence if sequence in scans},
        reasons={**case.reasons, **{sequence: found.reasons[sequence] for sequence in answered}},
        others=tuple(judged.get(one.source, one) for one in case.others if one.source not in scans.values()),
        notes=(
            *case.notes,
            *found.notes,
            "The pixels decided which T1-weighted scans had contrast, as no name or header did.",
        ),
        undecided=found.undecided,
    )


def _odds_of_contrast(source: Source) -> float:
    """The log-odds that a T1-weighted volume had contrast; 0 if it shows no usable brain."""
    try:
        check_size(source)
        state = CaseState({Sequence.T1: read_scan(source)})
        Strip().apply(state)
        measures = BrainScans(state).measures()
    except InputError:
        measures = {}
    return odds_of(measures[Sequence.T1]).contrast if measures else 0


def _verdict(odds: float, of_all: list[float]) -> Verdict:
    """Judge one volume by its log-odds. Faint ones do if another volume of the head clearly shows the opposite."""
    opposite = max(of_all) if odds < 0 else min(of_all)
    stands_out = odds * opposite < 0 and abs(odds - opposite) >= 2 * CLEAR_LOG_ODDS
    if abs(odds) < CLEAR_LOG_ODDS and not stands_out:
        return Verdict(None, "neither its name, its header nor its pixels tell whether it had contrast", T1_WEIGHTED)
    if odds > 0:
        return Verdict(Sequence.T1CE, "its vessels and sinuses show contrast")
    return Verdict(Sequence.T1, "its vessels and sinuses show no contrast")
