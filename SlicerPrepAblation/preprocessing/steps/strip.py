"""The step `strip`: skull stripping, with checks that the sequences agree on the brain and all show it."""

from typing import Literal

import numpy as np
import SimpleITK as sitk
from pydantic import Field

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.grid import Grid, bounding_box
from SlicerPrepAblation.core.shapes import dice, filled, largest_component
from SlicerPrepAblation.preprocessing.case_state import CaseState
from SlicerPrepAblation.preprocessing.step import Findings, Step
from SlicerPrepAblation.storage.schema import ExtensibleSchema

BRAIN_PROBABILITY = 0.5
MIN_AGREEMENT = 0.85
MIN_GIVEN_AGREEMENT = 0.5
FULL_COVERAGE = 0.95
MIN_COVERAGE = 0.5


class Strip(Step, ExtensibleSchema):
    """Mask everything but the brain, and crop to it. A scan that is already stripped keeps its own mask."""

    ADDED = ("only_heads",)

    stage = "Finding the brain"
    is_costly = True
    step: Literal["strip"] = "strip"
    crop: bool = True
    only_heads: bool = Field(False, description="Leave scans that are stripped already exactly as they are")

    def apply(self, state: CaseState) -> Findings:
        given = state.given_brain
        findings: Findings = {"already_stripped": state.reference.is_stripped, "given": given is not None}
        if given is not None:
            brain = _checked_given_mask(state.to_working_grid(given, state.grid, nearest=True) > 0, state)
        elif state.reference.is_stripped and self.only_heads:
            brain = np.logical_or.reduce([state.foreground(sequence) for sequence in state.scans])
        elif state.reference.is_stripped:
            brain = _above(0.5, sitk.Cast(state.reference.foreground_image(), sitk.sitkFloat32), state)
        else:
            probability, findings["agreement"] = _consensus(state)
            brain = _above(BRAIN_PROBABILITY, _as_one_solid(probability), state)
        own_grid = state.reference.grid if state.warp else state.grid
        own_voxels = np.count_nonzero(state.to_patient_grid(state.grid.image(brain), own_grid, nearest=True))
        findings["brain_ml"] = round(int(own_voxels) * own_grid.voxel_ml, 1)
        state.set_brain(brain, crop=self.crop)
        findings["coverage"] = _coverage(state)
        return findings


def _checked_given_mask(given: np.ndarray, state: CaseState) -> np.ndarray:
    """The user's brain mask, after a warning or a refusal if it lies elsewhere than the estimated brain."""
    agreement = dice(given, state.estimated_brain(state.grid))
    message = f"agrees with the brain in the {state.reference.sequence.name} at Dice {agreement:.2f} only."
    if agreement < MIN_GIVEN_AGREEMENT:
        raise InputError(f"the brain mask that was given {message} Check that it is this case's, in that scan's space.")
    if agreement < MIN_AGREEMENT:
        state.warnings.append(f"The brain mask that was given {message} Check it in the pictures.")
    return given


def _consensus(state: CaseState) -> tuple[sitk.Image, Findings]:
    """The mean brain probability of the sequences in the reference's space, and each one's Dice with it.

    The brain network knows the standard sequences best, so others have a say only if there are none of those.
    """
    grid = Grid.of(state.reference.brain)
    scans = {s: scan for s, scan in state.scans.items() if s.is_standard} or state.scans
    estimates = np.stack([grid.sample(scan.brain, state.alignment.get(s), outside=np.nan) for s, scan in scans.items()])
    mean = np.nanmean(estimates, axis=0)
    agreement: Findings = {}
    for sequence, estimate in zip(scans, estimates, strict=True):
        own = dice(estimate > 0.5, (mean > 0.5) & ~np.isnan(estimate))
        if own < MIN_AGREEMENT:
            raise InputError(
                f"the brain mask failed: {sequence.name} and the other sequences disagree on where the brain is "
                f"(Dice {own:.2f}; at least {MIN_AGREEMENT} is needed). Look for artefacts and for a scan that "
                "lacks part of the brain, or give a brain mask with --brain-mask."
            )
        agreement[sequence] = round(own, 3)
    return grid.image(mean), agreement


def _as_one_solid(probability: sitk.Image) -> sitk.Image:
    """The probabilities with stray parts set to 0, and holes in the largest part to 1."""
    values = sitk.GetArrayViewFromImage(probability)
    likely = values > BRAIN_PROBABILITY
    solid = filled(largest_component(likely))
    return Grid.of(probability).image(np.where(solid == likely, values, solid))


def _above(threshold: float, image: sitk.Image, state: CaseState) -> np.ndarray:
    """The mask, on the working grid, of where an image in the reference's space exceeds a threshold."""
    if state.warp:
        return state.to_working_grid(image, state.grid) > threshold
    # Interpolating only around the brain takes half the time.
    box = state.grid.box_holding(Grid.of(image).cropped(bounding_box(sitk.GetArrayViewFromImage(image) > threshold)))
    mask = np.zeros(state.grid.shape, bool)
    mask[box] = state.grid.cropped(box).sample(image) > threshold
    return mask


def _coverage(state: CaseState) -> Findings:
    """The share of the brain that each sequence shows. One that lacks part of it is set to NaN there."""
    grid = state.grid.with_spacing(4)
    brain = state.brain_on(grid)
    coverage: Findings = {}
    for sequence, scan in state.scans.items():
        if scan is state.reference:
            share = _reference_coverage(state)
        else:
            share = float(state.foreground(sequence, grid)[brain].mean())
        message = f"{sequence.name} shows only {share:.0%} of the brain that the other sequences show."
        if share < MIN_COVERAGE:
            raise InputError(f"{message} Give a scan of the whole brain.")
        if share < FULL_COVERAGE:
            state.warnings.append(f"{message} A lesion in the rest may be missed.")
            state.processed[sequence] = state.grid.image(
                np.where(state.foreground(sequence), state.channel(sequence), np.nan)
            )
        coverage[sequence] = round(share, 3)
    return coverage


def _reference_coverage(state: CaseState) -> float:
    """The share that the reference shows of the other scans' brains. Its own mask ends where it does."""
    reference = state.reference
    shown = reference.foreground_image()
    shares = []
    for sequence, scan in state.scans.items():
        if sequence.is_standard and scan.brain is not reference.brain:
            grid = scan.grid.with_spacing(4)
            back = state.alignment[sequence].GetInverse() if sequence in state.alignment else None
            shares.append(float(grid.sample(shown, back, nearest=True)[grid.sample(scan.brain) > 0.9].mean()))
    return min(shares, default=1.0)
