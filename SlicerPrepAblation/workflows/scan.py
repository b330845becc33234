"""What an input holds, and what would be used."""

from dataclasses import dataclass, replace

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.progress import OnProgress, Progress, ignore
from SlicerPrepAblation.core.sequences import T1_WEIGHTED, Sequence
from SlicerPrepAblation.datasets.cases import Case
from SlicerPrepAblation.io.volumes import Source


@dataclass(frozen=True)
class Found:
    """One volume. `chosen` says whether a run would use it. One with a `problem` has no geometry."""

    case: str
    sequence: Sequence | None
    chosen: bool
    description: str
    reason: str
    series_uid: str | None
    shape: tuple[int, ...] | None = None
    spacing_mm: tuple[float, ...] | None = None
    affine_ras: list[list[float]] | None = None
    problem: str | None = None


def settled(cases: list[Case], on_progress: OnProgress = ignore) -> list[Case]:
    """The cases, with what only names and headers left in doubt about contrast decided by the pixels."""
    doubtful = [case for case in cases if case.undecided and any(map(case.is_in_doubt, T1_WEIGHTED))]
    decided = {}
    for done, case in enumerate(doubtful):
        from SlicerPrepAblation.preprocessing.checks.enhancement import decided_by_pixels  # noqa: PLC0415 (slow, seldom needed)

        on_progress(Progress("Looking for contrast", done, len(doubtful), case.name))
        decided[case.name] = decided_by_pixels(case)
    return [decided.get(case.name, case) for case in cases]


def scan(cases: list[Case], on_progress: OnProgress = ignore) -> list[Found]:
    rows = []
    for done, case in enumerate(cases):
        on_progress(Progress("Checking", done, len(cases), case.name))
        rows += [_found(case, s, case.scans[s], case.reasons.get(s, "")) for s in Sequence if s in case.scans]
        rows += [_found(case, other.sequence, other.source, other.reason) for other in case.others]
    return rows


def _found(case: Case, sequence: Sequence | None, source: Source, reason: str) -> Found:
    uid = source.series_names[-1] if source.series_names else None
    row = Found(case.name, sequence, source in case.scans.values(), source.description, reason, uid)
    try:
        grid = source.grid()
    except InputError as error:
        return replace(row, problem=str(error))
    return replace(row, shape=grid.size, spacing_mm=grid.spacing_mm, affine_ras=grid.ijk_to_ras.tolist())
