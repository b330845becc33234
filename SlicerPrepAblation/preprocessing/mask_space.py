"""Placing a reference mask on a given scan, as the head may have moved since the scan that it was drawn on."""

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace

from SlicerPrepAblation.core.errors import InputError, about
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.core.sequences import Sequence, in_order, in_reference_order
from SlicerPrepAblation.datasets.cases import Case
from SlicerPrepAblation.datasets.references import read_reference
from SlicerPrepAblation.preprocessing.case_state import CaseState
from SlicerPrepAblation.preprocessing.steps.align import Align


def drawn_on(case: Case, mask: Mask) -> Sequence | None:
    """The sequence that a mask was drawn on: the first with the mask's grid, else the case's reference scan."""
    present = in_reference_order(case.scans)
    for sequence in present:
        with suppress(InputError):
            if mask.grid.coincides_with(case.scans[sequence].grid()):
                return sequence
    return next(iter(present), None)


def reference_for(
    case: Case, scan: Sequence, aligned: Callable[[Collection[Sequence]], CaseState] | None = None
) -> Mask:
    """The case's reference mask, moved rigidly onto `scan` without resampling.

    `aligned` gives the aligned state of a pair of sequences, for a caller that has it stored.
    """
    mask = read_reference(case)
    if (own := drawn_on(case, mask)) in (scan, None) or scan not in case.scans:
        return mask
    assert own
    pair = tuple(in_order((own, scan)))
    with about(f"its reference mask lies on the {own.name}"):
        if aligned:
            state = aligned(pair)
        else:
            Align().apply(state := CaseState(case.read(pair)))
    if not state.alignment:
        return mask
    transform = state.alignment[scan] if scan in state.alignment else state.alignment[own].GetInverse()
    return replace(mask, grid=mask.grid.moved(transform))
