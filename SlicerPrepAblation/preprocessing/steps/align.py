"""The step `align`: rigid registration of a patient's sequences to the reference scan, with a check of the result."""

from typing import Literal, NamedTuple

import SimpleITK as sitk
from pydantic import Field

from SlicerPrepAblation.core.errors import InputError, raise_shortage
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.core.shapes import dice
from SlicerPrepAblation.core.threads import map_in_threads
from SlicerPrepAblation.preprocessing.case_state import CaseState
from SlicerPrepAblation.preprocessing.registration import EdgeAgreement, RegistrationImage, movement_mm, register
from SlicerPrepAblation.preprocessing.scan import Scan
from SlicerPrepAblation.preprocessing.step import Findings, Step
from SlicerPrepAblation.storage.schema import ExtensibleSchema

MIN_OVERLAP = 0.2
NEGLIGIBLE_MM = 0.5
SAME_MASK_DICE = 0.995
MIN_EDGE_AGREEMENT = 0.15
GOOD_EDGE_AGREEMENT = 0.25
# An agreement between those two is trusted if its peak is this sharp. The scans of two people reach 0.06.
GOOD_SHARPNESS = 0.075
# Scans that were stripped together were aligned before. One is moved only if its edge agreement gains this much.
MIN_GAIN = 0.05


class Alignment(NamedTuple):
    """A candidate alignment of one scan. Without a transform, the scan stays where its header puts it."""

    transform: sitk.Euler3DTransform | None
    agreement: EdgeAgreement
    stripped_together: bool = False

    @property
    def is_good(self) -> bool:
        """Whether the edges agree well, or less well but with a peak that only one person's scans give."""
        score = self.agreement.score
        return score >= GOOD_EDGE_AGREEMENT or (
            score >= MIN_EDGE_AGREEMENT and self.agreement.sharpness() >= GOOD_SHARPNESS
        )


class Align(Step, ExtensibleSchema):
    """Register each sequence rigidly to the reference. One that is already in place is left alone."""

    ADDED = ("trust_shared_grid",)

    stage = "Aligning the sequences"
    is_costly = True
    step: Literal["align"] = "align"
    trust_shared_grid: bool = Field(False, description="Take scans that all have one grid to be aligned already")

    def apply(self, state: CaseState) -> Findings:
        reference = state.reference
        if self.trust_shared_grid and all(reference.grid.matches(scan.grid) for scan in state.scans.values()):
            return {}
        fixed = RegistrationImage(reference)
        others = [sequence for sequence in state.scans if sequence != reference.sequence]
        for sequence in others:
            _check_overlap(reference, state.scans[sequence])
            if share_a_brain_mask(reference, state.scans[sequence]):
                state.scans[sequence] = state.scans[sequence].with_brain_of(reference)

        findings: Findings = {}
        for sequence, found in map_in_threads(lambda one: _best_alignment(fixed, state.scans[one]), others).items():
            _check_agreement(found, sequence, state)
            if found.transform:
                state.alignment[sequence] = found.transform
            findings[sequence] = {
                "already_aligned": found.transform is None,
                "moved_mm": round(movement_mm(found.transform, fixed.points_mm), 2) if found.transform else 0.0,
                "edge_agreement": round(found.agreement.score, 3),
            }
        return findings


def share_a_brain_mask(reference: Scan, scan: Scan) -> bool:
    """Whether both scans were skull-stripped with one mask, which shows that someone had aligned them."""
    if not (reference.grid.matches(scan.grid) and reference.is_stripped):
        return False
    return dice(reference.foreground, scan.foreground) > SAME_MASK_DICE


def _check_overlap(reference: Scan, scan: Scan) -> None:
    if scan.grid.contains(reference.brain_points_mm).mean() < MIN_OVERLAP:
        raise InputError(
            f"{scan.sequence.name} and {reference.sequence.name} don't overlap in patient space. "
            "Check that both are from the same visit and that their headers kept the scanner's positions."
        )


def _check_agreement(found: Alignment, sequence: Sequence, state: CaseState) -> None:
    """Refuse an alignment that failed, and warn of one that is doubtful."""
    score = found.agreement.score
    pair, measured = f"{sequence.name} to {state.reference.sequence.name}", f"edge agreement {score:.2f}"
    if score < MIN_EDGE_AGREEMENT and not found.stripped_together:
        raise InputError(
            f"the alignment of {pair} failed ({measured}; at least {MIN_EDGE_AGREEMENT} is needed). "
            "Check that both show the same patient at the same visit, without heavy motion."
        )
    if score < MIN_EDGE_AGREEMENT if found.stripped_together else not found.is_good:
        state.warnings.append(
            f"The alignment of {pair} is doubtful ({measured}). "
            "Check it in the pictures, and that both scans are this patient's."
        )


def _best_alignment(fixed: RegistrationImage, scan: Scan) -> Alignment:
    """Search from up to two starting points. The scan is moved only if that makes its edges agree better."""
    stripped_together = scan.brain_from is not None
    moving = fixed.with_voxels_of(scan) if stripped_together else RegistrationImage(scan)
    best = Alignment(None, EdgeAgreement(fixed, moving, None), stripped_together)
    if stripped_together and best.agreement.score >= GOOD_EDGE_AGREEMENT:
        return best
    for match_centres in (True, False):
        try:
            transform = register(fixed, moving, match_centres=match_centres)
        except RuntimeError as error:  # ITK raises this when the search leaves the image, which counts as no gain.
            raise_shortage(error)
        else:
            agreement = EdgeAgreement(fixed, moving, transform)
            is_better = agreement.score - best.agreement.score > (MIN_GAIN if stripped_together else 0)
            if is_better and movement_mm(transform, fixed.points_mm) > NEGLIGIBLE_MM:
                best = Alignment(transform, agreement)
        if best.is_good:
            break
    return best
