"""Whether the scans look like the sequences that they were given as. A swapped pair gives a plausible, wrong mask."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from SlicerPrepAblation.data.masks import Mask
from SlicerPrepAblation.data.sequences import Sequence
from SlicerPrepAblation.errors import InputError
from SlicerPrepAblation.preprocessing.study import Study

# docs/pipeline.md has the hits and false alarms at these limits.
MIN_ENHANCEMENT_RATIO = 0.4
LESION_ENHANCEMENT_DOUBTFUL, LESION_ENHANCEMENT_WRONG = -0.9, -1.5
FLUID_DOUBTFUL, FLUID_WRONG = -0.2, -0.7
SPACING_MM = 3
MIN_LESION_VOXELS = 100


class _Sign(NamedTuple):
    seen: str
    spare: Sequence
    is_doubtful: bool
    is_wrong: bool


def check_contrasts(study: Study, mask: Mask) -> list[str]:
    """Refuse an aligned and stripped study in which a pair is clearly swapped. Returns any lesser doubts."""
    signs = [] if study.brain is None else list(_signs(study, mask))
    if wrong := next((sign for sign in signs if sign.is_wrong), None):
        raise InputError(
            f"{wrong.seen}, so the two seem to be swapped. Give them the other way round or, "
            f"if they are right, leave the {wrong.spare.name} out."
        )
    return [f"{sign.seen}. Check that the two are not swapped." for sign in signs if sign.is_doubtful]


def _signs(study: Study, mask: Mask) -> Iterator[_Sign]:
    grid = study.grid.with_spacing(SPACING_MM)
    brain = study.brain_on(grid)
    voxels = np.stack([study.aligned(sequence, grid)[brain] for sequence in study.scans])
    known = ~np.isnan(voxels).any(axis=0)
    z = {s: (row - row.mean()) / (row.std() or 1) for s, row in zip(study.scans, voxels[:, known], strict=True)}

    if {Sequence.T1, Sequence.T1CE} <= set(z):
        gain = z[Sequence.T1CE] - z[Sequence.T1]
        gain -= np.median(gain)
        low, high = np.percentile(gain, [0.2, 99.8])
        lesion = gain[grid.sample(mask.image(), nearest=True)[brain][known] > 0]
        skew = np.percentile(lesion, [2, 98]).sum() if lesion.size >= MIN_LESION_VOXELS else 0
        yield _Sign(
            "the T1 shows more enhancement than the T1CE",
            Sequence.T1,
            is_doubtful=high < -MIN_ENHANCEMENT_RATIO * low or skew < LESION_ENHANCEMENT_DOUBTFUL,
            is_wrong=skew < LESION_ENHANCEMENT_WRONG,
        )
    if {Sequence.T1, Sequence.T2, Sequence.FLAIR} <= set(z):
        fluid = z[Sequence.T1] <= np.percentile(z[Sequence.T1], 15)
        lead = np.median(z[Sequence.T2][fluid]) - np.median(z[Sequence.FLAIR][fluid])
        yield _Sign(
            "fluid is brighter in the FLAIR than in the T2", Sequence.T2, lead < FLUID_DOUBTFUL, lead < FLUID_WRONG
        )
