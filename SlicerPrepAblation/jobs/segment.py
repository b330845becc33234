"""Segmenting a cohort: every case that can be done is done, once."""

import functools
import itertools
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from SlicerPrepAblation.data.cases import Case
from SlicerPrepAblation.data.labels import Region
from SlicerPrepAblation.errors import InputError, cause_of
from SlicerPrepAblation.jobs.results_folder import ResultsFolder
from SlicerPrepAblation.jobs.segment_case import CaseJob
from SlicerPrepAblation.models.building import choose_device
from SlicerPrepAblation.models.folder import Model, open_model
from SlicerPrepAblation.models.locations import DEFAULT_MODEL
from SlicerPrepAblation.models.predictor import Predictor
from SlicerPrepAblation.progress import OnProgress, Progress, ignore

# Writing the table reads every result, so it gets a bounded share of the time rather than a turn after each case.
TABLE_TIME_SHARE = 0.01


@dataclass(frozen=True)
class CaseOutcome:
    """`kept` is a result from an earlier run that is still current. `message` is the cause of failure, or warnings."""

    case: str
    status: Literal["done", "kept", "failed"]
    message: str = ""
    folder: Path | None = None
    volumes_ml: dict[Region, float | None] | None = None
    confidence: float | None = None
    needs_review: bool = False


def segment(
    cases: list[Case],
    output: Path,
    *,
    model: str | Path = DEFAULT_MODEL,
    card: Path | None = None,
    device: str = "auto",
    save_aligned: bool = False,
    on_progress: OnProgress = ignore,
    on_outcome: Callable[[CaseOutcome], None] = ignore,
) -> list[CaseOutcome]:
    """Segment `cases` into `output`, and return an outcome for each, in order.

    All headers are checked first; if no case passes, nothing is written. A case that fails doesn't stop the others.
    `card` is for a TorchScript file whose card doesn't lie beside it.
    """
    opened = open_model(model, card)
    predictor = Predictor.load(opened, choose_device(device))
    if output.exists() and not output.is_dir():
        raise InputError(f"{output} is a file. Give a folder as --output.")

    outcomes: dict[str, CaseOutcome] = {}
    for done, case in enumerate(cases):
        on_progress(Progress("Checking", done, len(cases), case.name))
        try:
            case.check(opened.card.inputs_for(case))
        except InputError as error:
            outcomes[case.name] = CaseOutcome(case.name, "failed", str(error))
            on_outcome(outcomes[case.name])
    pending = [case for case in cases if case.name not in outcomes]

    results = ResultsFolder(output)
    if pending:
        results.create()
        for outcome in outcomes.values():
            results.record(outcome.case, outcome.message)
        table_due = 0.0
        calls: list[Callable[[], CaseJob]] = [functools.partial(CaseJob, c, opened, save_aligned) for c in pending]
        reads = _read_ahead(calls) if all(case.reads_in_threads for case in pending) else calls
        for done, (case, read) in enumerate(zip(pending, reads, strict=True)):
            on_stage = _stage_reporter(on_progress, Progress("Segmenting", done, len(pending), case.name), opened)
            outcomes[case.name] = _attempt(case, read, predictor, results, on_stage)
            on_outcome(outcomes[case.name])
            if (started := time.monotonic()) > table_due:
                results.write_table()
                table_due = started + (time.monotonic() - started) / TABLE_TIME_SHARE
        results.write_table()
        on_progress(Progress("Segmenting", len(pending), len(pending)))
    return [outcomes[case.name] for case in cases]


def _read_ahead(reads: list[Callable[[], CaseJob]]) -> Iterator[Callable[[], CaseJob]]:
    """The same calls, each of which begins while the case before it is being segmented."""
    with ThreadPoolExecutor(1) as pool:
        current = pool.submit(reads[0])
        for read in reads[1:]:
            following = pool.submit(read)
            yield current.result
            current = following
        yield current.result


def _stage_reporter(on_progress: OnProgress, at: Progress, model: Model) -> Callable[[str], None]:
    stages = 1 + len(model.card.recipe) + 2  # Reading, the recipe, predicting and writing.
    begun = itertools.count()
    return lambda stage: on_progress(replace(at, stage=stage, share_done=next(begun) / stages))


def _attempt(
    case: Case,
    read: Callable[[], CaseJob],
    predictor: Predictor,
    results: ResultsFolder,
    on_stage: Callable[[str], None],
) -> CaseOutcome:
    with results.claim(case.name):
        try:
            on_stage("Reading")
            outcome = _keep_or_make(read(), predictor, results, on_stage)
        except Exception as error:
            cause = cause_of(error)
        else:
            results.record(case.name, None)
            return outcome
        results.record(case.name, cause)
        return CaseOutcome(case.name, "failed", cause)


def _keep_or_make(
    job: CaseJob, predictor: Predictor, results: ResultsFolder, on_stage: Callable[[str], None]
) -> CaseOutcome:
    name = job.case.name
    status: Literal["done", "kept"]
    if result := results.current(name, job.key):
        status = "kept"
        notes = [
            f"{file} has been edited; the volumes are those of the automatic mask."
            for file in results.edited_files(name)
        ]
    else:
        results.check_replaceable(name)
        shelf = results.shelf_for(name, {scan.fingerprint for scan in job.inputs.values()})
        with results.draft(name, shelf) as folder:
            result = job.run(predictor, folder, on_stage)
        status = "done"
        notes = [f"An earlier result of this name, from quite other scans, was moved to {shelf}."] if shelf else []
    message = " ".join([*result.warnings, *notes])
    return CaseOutcome(
        name, status, message, results.folder(name), result.volumes_ml, result.confidence, result.needs_review
    )
