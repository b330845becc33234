"""Alignment of a patient's sequences."""

from concurrent.futures import ThreadPoolExecutor
from typing import Literal, NamedTuple

import SimpleITK as sitk

from SlicerPrepAblation.core.errors import InputError, raise_shortage
from SlicerPrepAblation.core.shapes import dice
from SlicerPrepAblation.preprocessing.case_state import CaseState
from SlicerPrepAblation.preprocessing.registration import Miniature, edge_agreement, movement_mm, register
from SlicerPrepAblation.preprocessing.scan import Scan
from SlicerPrepAblation.preprocessing.step import Findings, Step

MIN_OVERLAP = 0.2
NEGLIGIBLE_MM = 0.5
SAME_MASK_DICE = 0.995
MIN_EDGE_AGREEMENT = 0.15
GOOD_EDGE_AGREEMENT = 0.25
# What it takes to overrule whoever aligned and stripped the scans before us.
MIN_GAIN = 0.05


class Placement(NamedTuple):
    """A candidate alignment; no transform means as the header has it."""

    transform: sitk.Euler3DTransform | None
    edge_agreement: float
    stripped_together: bool = False


class Align(Step):
    """Register each sequence rigidly to the reference. One that is already in place is left alone."""

    stage = "Aligning the sequences"
    is_costly = True
    step: Literal["align"] = "align"

    def apply(self, state: CaseState) -> Findings:
        reference = state.reference
        fixed = Miniature(reference)
        with ThreadPoolExecutor() as pool:
            searches = {}
            for sequence, scan in state.scans.items():
                if scan is not reference:
                    _check_overlap(reference, scan)
                    if together := share_a_brain_mask(reference, scan):
                        state.scans[sequence] = scan.with_brain_of(reference)
                    moving = fixed.showing(scan) if together else Miniature(scan)
                    searches[sequence] = pool.submit(_place, fixed, moving, together)

        findings: Findings = {}
        for sequence, search in searches.items():
            transform, agreement, stripped_together = search.result()
            pair, measured = f"{sequence.name} to {reference.sequence.name}", f"edge agreement {agreement:.2f}"
            if agreement < MIN_EDGE_AGREEMENT and not stripped_together:
                raise InputError(
                    f"the alignment of {pair} failed ({measured}; at least {MIN_EDGE_AGREEMENT} is needed). "
                    "Check that both show the same patient at the same visit, without heavy motion."
                )
            if agreement < (MIN_EDGE_AGREEMENT if stripped_together else GOOD_EDGE_AGREEMENT):
                state.warnings.append(
                    f"The alignment of {pair} is doubtful ({measured}). "
                    "Check it in the pictures, and that both scans are this patient's."
                )
            if transform:
                state.alignment[sequence] = transform
            findings[sequence] = {
                "already_aligned": transform is None,
                "moved_mm": round(movement_mm(transform, fixed.points_mm), 2) if transform else 0.0,
                "edge_agreement": round(agreement, 3),
            }
        return findings


def _check_overlap(reference: Scan, scan: Scan) -> None:
    if scan.grid.contains(reference.brain_points_mm).mean() < MIN_OVERLAP:
        raise InputError(
            f"{scan.sequence.name} and {reference.sequence.name} don't overlap in patient space. "
            "Check that both are from the same visit and that their headers kept the scanner's positions."
        )


def share_a_brain_mask(reference: Scan, scan: Scan) -> bool:
    """Whether one brain mask was applied to both, which is done only after aligning them."""
    if not (reference.grid.matches(scan.grid) and reference.is_stripped):
        return False
    return dice(reference.foreground, scan.foreground) > SAME_MASK_DICE


def _place(fixed: Miniature, moving: Miniature, stripped_together: bool) -> Placement:
    """The best placement found. A scan moves only if that makes its edges agree better."""
    best = Placement(None, edge_agreement(fixed, moving, None), stripped_together)
    if stripped_together and best.edge_agreement >= GOOD_EDGE_AGREEMENT:
        return best
    for match_centres in (True, False):
        try:
            transform = register(fixed, moving, match_centres=match_centres)
        except RuntimeError as error:  # ITK's word for a search that left the image; the check on agreement reports it.
            raise_shortage(error)
        else:
            agreement = edge_agreement(fixed, moving, transform)
            gain = agreement - best.edge_agreement
            if (
                gain > (MIN_GAIN if stripped_together else 0)
                and movement_mm(transform, fixed.points_mm) > NEGLIGIBLE_MM
            ):
                best = Placement(transform, agreement)
        if best.edge_agreement >= GOOD_EDGE_AGREEMENT:
            break
    return best
