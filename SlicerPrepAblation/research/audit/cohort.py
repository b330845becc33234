"""Findings across a cohort: how its scans vary, and who is in it twice."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from SlicerPrepAblation.core.grouping import grouped
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.datasets.cases import Case
from SlicerPrepAblation.forensics.thumbnail import SAME_HEAD, SAME_SCAN
from SlicerPrepAblation.research.audit.volume import Findings
from SlicerPrepAblation.training.splits import split_called


@dataclass(frozen=True)
class Audited:
    """One audited volume. `identity` is a digest of its DICOM patient. One with a `problem` has no findings."""

    case: Case
    sequence: Sequence | None
    description: str
    findings: Findings | None = None
    thumbnail: np.ndarray | None = None
    identity: str = ""
    preview: bytes = b""
    problem: str | None = None


@dataclass(frozen=True)
class Spread:
    """How the volumes of one sequence vary.

    The sizes are the least, the median and the greatest voxel size, along each volume's finest and coarsest axis.
    """

    sequence: str
    volumes: int
    finest_mm: list[float]
    coarsest_mm: list[float]
    shapes: int
    protocols: list[str]


@dataclass(frozen=True)
class Duplicate:
    """Two cases that seem to be one person, and the reason to think so."""

    first: str
    second: str
    why: str
    across_splits: bool

    def __str__(self) -> str:
        leak = " They are in different splits, so scores on them are too good." * self.across_splits
        return f"{self.first} and {self.second} {self.why}.{leak} Remove one, or give both one 'patient' and split."


def spreads(volumes: list[Audited]) -> list[Spread]:
    """Sum up the voxel sizes, shapes and protocols of each sequence's volumes."""
    by_sequence = grouped(
        (one.sequence.name if one.sequence else "Others", one.findings) for one in volumes if one.findings
    )
    return [
        Spread(
            name,
            len(own),
            finest_mm=np.percentile([min(one.spacing_mm) for one in own], (0, 50, 100)).tolist(),
            coarsest_mm=np.percentile([max(one.spacing_mm) for one in own], (0, 50, 100)).tolist(),
            shapes=len({one.shape for one in own}),
            protocols=sorted({one.protocol for one in own} - {""}),
        )
        for name, own in by_sequence.items()
    ]


def duplicates(volumes: list[Audited]) -> list[Duplicate]:
    """Find the pairs of cases that are one person, with those in different splits first.

    A pair is left out if the table gives both cases one patient and one split.
    """
    cases = {volume.case.name: volume.case for volume in volumes}
    reasons: dict[tuple[str, ...], str] = {}
    for why, key_of in (
        ("are one patient in the table", lambda volume: volume.case.patient_key),
        ("are one patient in their DICOM headers", lambda volume: volume.identity),
    ):
        firsts: dict[str, dict[str | None, str]] = defaultdict(dict)  # A person's first case in each split.
        for volume in filter(key_of, volumes):
            own = firsts[key_of(volume)]
            own.setdefault(_split(volume.case), volume.case.name)
            for earlier in own.values():
                if (volume.case.name, earlier) not in reasons:
                    reasons.setdefault((earlier, volume.case.name), why)
    for pair, correlation in _correlated_pairs(volumes).items():
        kind = "hold the same scan" if correlation >= SAME_SCAN else "look like the same head"
        reasons.setdefault(pair, f"{kind} (correlation {correlation:.2f})")

    found = []
    for (one, other), why in reasons.items():
        splits = {_split(cases[name]) for name in (one, other)} - {None}
        if one != other and (len(splits) > 1 or cases[one].patient_key != cases[other].patient_key):
            found.append(Duplicate(one, other, why, len(splits) > 1))
    return sorted(found, key=lambda duplicate: not duplicate.across_splits)


def _split(case: Case) -> str | None:
    stated = case.columns.get("split", "").casefold()
    return split_called(stated) or stated or None


def _correlated_pairs(volumes: list[Audited]) -> dict[tuple[str, ...], float]:
    """Return the highest correlation between two cases' scans, for the pairs in which it is high."""
    seen: dict[tuple[str, ...], list[float]] = defaultdict(list)
    for sequence in {volume.sequence for volume in volumes}:
        own = [volume for volume in volumes if volume.sequence == sequence and volume.thumbnail is not None]
        thumbnails = np.array([volume.thumbnail for volume in own])
        for number, volume in enumerate(own):
            correlations = thumbnails[:number] @ thumbnails[number]
            for earlier in np.flatnonzero(correlations >= SAME_HEAD):
                seen[own[earlier].case.name, volume.case.name].append(float(correlations[earlier]))
    return {pair: max(values) for pair, values in seen.items()}
