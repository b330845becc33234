"""Choosing, for each sequence, the series of a study that is best for segmentation."""

from typing import NamedTuple

import numpy as np

from SlicerPrepAblation.core.sequences import T1_WEIGHTED, Sequence, either
from SlicerPrepAblation.datasets.cases import NONE_FOUND, Case, UnusedVolume, is_usable
from SlicerPrepAblation.datasets.dicom.recognition import Verdict
from SlicerPrepAblation.io.descriptions import names_the_head
from SlicerPrepAblation.io.dicom.protocol import Candidate
from SlicerPrepAblation.io.volumes import Source

# Left to right, front to back, and foot to head.
BRAIN_SIZE_MM = (135, 170, 130)


class Suitability(NamedTuple):
    """How well a volume suits segmentation. The fields are compared in order, and more is better."""

    is_usable: bool
    has_all_tissue: bool = False
    is_of_head: bool = False
    coverage: float = 0
    is_original: bool = False
    fineness: float = 0
    is_axial: bool = False
    acquired: str = ""


_ADVANTAGES = (
    "can be used",
    "is not a water-only image",
    "is of the head",
    "covers more of the brain",
    "is an original, not derived",
    "has finer voxels",
    "is axial",
    "was acquired later",
)


def choose(name: str, verdicts: list[tuple[Candidate, Verdict]]) -> Case:
    """Make a case with the most suitable volume for each sequence, and the reason for each choice."""
    scans: dict[Sequence, Source] = {}
    reasons: dict[Sequence, str] = {}
    others = [UnusedVolume(one.source, verdict.reason) for one, verdict in verdicts if not verdict.sequence]
    for sequence in Sequence:
        found = [(one, verdict) for one, verdict in verdicts if verdict.sequence == sequence]
        if not found:
            doubts = [f"{c.source.description} may be one ({v.reason})." for c, v in verdicts if sequence in v.may_be]
            reasons[sequence] = " ".join(doubts) or NONE_FOUND
            continue
        ranked = [
            (_suitability(one) if len(found) > 1 else Suitability(True), one.source, verdict) for one, verdict in found
        ]
        (best_rank, best, verdict), *rest = sorted(ranked, key=lambda entry: entry[0], reverse=True)
        scans[sequence], reasons[sequence] = best, f"{verdict.reason}."
        for rank, source, _ in rest:
            better = (why for why, a, b in zip(_ADVANTAGES, best_rank, rank, strict=True) if a != b)
            advantage = next(better, "is as good")
            reasons[sequence] += f" Preferred to {source.description}: it {advantage}."
            others.append(UnusedVolume(source, f"another {sequence.name}; {best.description} {advantage}", sequence))
    notes = [
        f"{one.source.description} was not used as the {either(lacking)}, since it is {verdict.reason}."
        for one, verdict in verdicts
        if (lacking := [sequence for sequence in verdict.resembles if sequence not in scans])
    ]
    notes += [
        f"The {verdict.sequence.name} is a water-only Dixon image, as no usable one has fat as well."
        for one, verdict in verdicts
        if verdict.sequence and one.protocol.is_water_image and one.source == scans[verdict.sequence]
    ]
    undecided = tuple(one for one, verdict in verdicts if verdict.may_be == T1_WEIGHTED)
    unrecognised = frozenset(s for _, verdict in verdicts if verdict.may_be != T1_WEIGHTED for s in verdict.may_be)
    return Case(
        name,
        scans,
        reasons=reasons,
        others=tuple(others),
        notes=tuple(notes),
        undecided=undecided,
        unrecognised=unrecognised,
    )


def _suitability(candidate: Candidate) -> Suitability:
    if not is_usable(candidate.source):
        return Suitability(is_usable=False)
    grid, protocol = candidate.source.grid(), candidate.protocol
    nearest_axis = np.abs(grid.axes).argmax(axis=0)
    coverage = np.minimum(grid.extent_mm / np.take(BRAIN_SIZE_MM, nearest_axis), 1).prod()
    return Suitability(
        is_usable=True,
        has_all_tissue=not protocol.is_water_image,
        # Scanners often fill Body Part Examined from the coil, so it only ranks.
        is_of_head=not protocol.body_part or names_the_head(protocol.body_part),
        coverage=round(float(coverage), 1),
        is_original=not protocol.is_derived,
        # Detail below 1 mm is lost in resampling anyway.
        fineness=-round(float(np.maximum(grid.spacing_mm, 1).prod()), 1),
        is_axial=bool(nearest_axis[2] == 2),
        acquired=candidate.acquired,
    )
