"""Skull stripping."""

from typing import Literal

import numpy as np

from SlicerPrepAblation.data.grid import Grid, bounding_box
from SlicerPrepAblation.data.shapes import filled, largest_part
from SlicerPrepAblation.errors import InputError
from SlicerPrepAblation.preprocessing.study import Findings, Step, Study

# Below one half, because cutting into a tumour at the surface costs more than keeping some dura.
BRAIN_PROBABILITY = 0.4
MIN_AGREEMENT = 0.85
MARGIN_MM = 6
FULL_COVERAGE = 0.95
MIN_COVERAGE = 0.5


class Strip(Step):
    """Mask everything but the brain, and crop to it. A scan that is already stripped keeps its own mask."""

    stage = "Finding the brain"
    step: Literal["strip"] = "strip"

    def apply(self, study: Study) -> Findings:
        findings: Findings = {"already_stripped": study.reference.is_stripped}
        if study.reference.is_stripped:
            own = study.reference.grid.image(study.reference.foreground.astype(np.float32))
            brain = study.grid.sample(own) > 0.5
        else:
            probability, findings["agreement"] = _consensus(study)
            brain = filled(largest_part(probability > BRAIN_PROBABILITY))
        box = bounding_box(brain, round(MARGIN_MM / min(study.grid.spacing_mm)))
        study.grid = study.grid.cropped(box)
        study.brain = study.grid.image(brain[box])
        findings["brain_ml"] = round(int(brain.sum()) * study.grid.voxel_ml, 1)
        findings["coverage"] = _coverage(study)
        return findings


def _consensus(study: Study) -> tuple[np.ndarray, Findings]:
    """The mean brain probability of all sequences on the working grid, and each one's Dice with it."""
    grid = Grid.of(study.reference.brain)
    estimates = np.stack(
        [grid.sample(scan.brain, study.alignment.get(s), outside=np.nan) for s, scan in study.scans.items()]
    )
    mean = np.nanmean(estimates, axis=0)
    agreement: Findings = {}
    for sequence, estimate in zip(study.scans, estimates, strict=True):
        own, shared = estimate > 0.5, (mean > 0.5) & ~np.isnan(estimate)
        dice = 2 * int((own & shared).sum()) / max(int(own.sum() + shared.sum()), 1)
        if dice < MIN_AGREEMENT:
            raise InputError(
                f"the brain mask failed: {sequence.name} and the other sequences disagree on where the brain is "
                f"(Dice {dice:.2f}; at least {MIN_AGREEMENT} is needed). Look at the scans for artefacts, "
                "or strip the skull with another tool and run again."
            )
        agreement[sequence] = round(dice, 3)
    return study.grid.sample(grid.image(mean)), agreement


def _coverage(study: Study) -> Findings:
    """The share of the brain that each sequence shows. Where it is blank it gets no value, rather than a dark one."""
    grid = study.grid.with_spacing(4)
    brain = study.brain_on(grid)
    coverage: Findings = {}
    for sequence, scan in study.scans.items():
        foreground, transform = scan.grid.image(scan.foreground), study.alignment.get(sequence)
        if scan is study.reference:
            share = _reference_coverage(study)
        else:
            share = float(grid.sample(foreground, transform, nearest=True)[brain].mean())
        message = f"{sequence.name} shows only {share:.0%} of the brain that the other sequences show."
        if share < MIN_COVERAGE:
            raise InputError(f"{message} Give a scan of the whole brain.")
        if share < FULL_COVERAGE:
            study.warnings.append(f"{message} A lesion in the rest may be missed.")
            shown = study.grid.sample(foreground, transform, nearest=True) > 0
            study.processed[sequence] = study.grid.image(np.where(shown, study.channel(sequence), np.nan))
        coverage[sequence] = round(share, 3)
    return coverage


def _reference_coverage(study: Study) -> float:
    """The brain mask ends where the reference does, so only the other scans can show what it lacks."""
    reference = study.reference
    shown = reference.grid.image(reference.foreground)
    shares = []
    for sequence, scan in study.scans.items():
        if scan.brain is not reference.brain:
            grid = scan.grid.with_spacing(4)
            back = study.alignment[sequence].GetInverse() if sequence in study.alignment else None
            shares.append(float(grid.sample(shown, back, nearest=True)[grid.sample(scan.brain) > 0.9].mean()))
    return min(shares, default=1.0)
