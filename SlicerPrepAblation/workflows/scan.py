"""The work of `scan`: listing the volumes that an input holds, and which of them would be used."""

from dataclasses import dataclass, replace

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.progress import OnProgress, ignore
from SlicerPrepAblation.core.sequences import T1_WEIGHTED, Sequence, in_order, others_among
from SlicerPrepAblation.datasets.cases import Case
from SlicerPrepAblation.io.volumes import Source
from SlicerPrepAblation.workflows.runner import Failed, Runner


@dataclass(frozen=True)
class Found:
    """One volume of an input. `chosen` says whether a run would use it. One with a `problem` has no geometry."""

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


def with_contrast_decided(cases: list[Case], on_progress: OnProgress = ignore) -> list[Case]:
    """Tell T1 from T1CE by the pixels, wherever names and headers could not. Where that fails, doubt stays."""
    if not (doubtful := [case for case in cases if case.undecided and any(map(case.is_in_doubt, T1_WEIGHTED))]):
        return cases
    from SlicerPrepAblation.preprocessing.checks.enhancement import decided_by_pixels  # noqa: PLC0415 (slow to import)

    decided = Runner(on_progress, stops_on_shortage=True).each("Looking for contrast", decided_by_pixels, doubtful)
    return [case if isinstance(new := decided.get(case.name, case), Failed) else new for case in cases]


def scan(cases: list[Case], on_progress: OnProgress = ignore) -> list[Found]:
    """List every volume of the cases, from headers alone."""
    return [volume for own in Runner(on_progress).all("Checking", _volumes_of, cases).values() for volume in own]


def _volumes_of(case: Case) -> list[Found]:
    reasons = dict.fromkeys(others_among(case.scans), "only by a model that takes it") | dict(case.reasons)
    chosen = [_found(case, s, case.scans[s], reasons.get(s, "")) for s in in_order(case.scans)]
    return chosen + [_found(case, other.sequence, other.source, other.reason) for other in case.others]


def _found(case: Case, sequence: Sequence | None, source: Source, reason: str) -> Found:
    uid = source.series_names[-1] if source.series_names else None
    row = Found(case.name, sequence, source in case.scans.values(), source.description, reason, uid)
    try:
        grid = source.grid()
    except InputError as error:
        return replace(row, problem=str(error))
    return replace(row, shape=grid.size, spacing_mm=grid.spacing_mm, affine_ras=grid.ijk_to_ras.tolist())
