"""Segmenting a cohort: every case that can be done is done, once."""

import functools
import itertools
import time
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from SlicerPrepAblation.core.errors import InputError, cause_of
from SlicerPrepAblation.core.labels import RegionKey
from SlicerPrepAblation.core.progress import OnProgress, Progress, ignore
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.datasets.cases import Case
from SlicerPrepAblation.inference.predictor import Predictor
from SlicerPrepAblation.models.building import choose_device
from SlicerPrepAblation.models.folder import Model, open_model
from SlicerPrepAblation.models.locations import DEFAULT_MODEL
from SlicerPrepAblation.results.folder import OUTDATED, TABLE, ResultsFolder
from SlicerPrepAblation.results.provenance import remember_training
from SlicerPrepAblation.results.record import Result
from SlicerPrepAblation.workflows.failures import survives
from SlicerPrepAblation.workflows.segment_case import CaseJob

# Writing the table reads every result, so it gets a bounded share of the time rather than a turn after each case.
TABLE_TIME_SHARE = 0.01
_SPARED = (
    f"{OUTDATED} It is kept because its folder holds your corrections or edits. "
    "For a new result, segment the case into another --output."
)


@dataclass(frozen=True)
class CaseOutcome:
    """`message` is the cause of failure, or warnings.

    `kept` is an earlier run's result that is still current, or that is only of older code and holds someone's work.
    """

    case: str
    status: Literal["done", "kept", "failed"]
    message: str = ""
    folder: Path | None = None
    volumes_ml: dict[RegionKey, float | None] | None = None
    confidence: float | None = None
    needs_review: bool = False
    lower_bounds: tuple[RegionKey, ...] = ()


def segment(
    cases: list[Case],
    output: Path,
    *,
    model: str | Path = DEFAULT_MODEL,
    card: Path | None = None,
    sequences: Collection[Sequence] = tuple(Sequence),
    device: str = "auto",
    save_aligned: bool = False,
    on_progress: OnProgress = ignore,
    on_outcome: Callable[[CaseOutcome], None] = ignore,
    on_notice: Callable[[str], None] = ignore,
) -> list[CaseOutcome]:
    """Segment `cases` into `output`, and return an outcome for each, in order.

    All headers are checked first; if no case passes, no folder is made. A case that fails doesn't stop the others.
    No other `sequences` are used than those named. `card` is for a TorchScript file whose card doesn't lie beside it.
    """
    opened = open_model(model, card)
    predictor = Predictor.load(opened, choose_device(device))
    if output.exists() and not output.is_dir():
        raise InputError(f"{output} is a file. Give a folder as --output.")

    run = _Run(ResultsFolder(output), opened, predictor, {case.name: case for case in cases})
    cases = [case.with_only(sequences) for case in cases]
    refused = []
    for done, case in enumerate(cases):
        on_progress(Progress("Checking", done, len(cases), case.name))
        try:
            case.check(opened.card.inputs_for(case))
        except InputError as error:
            refused.append((case, error))
    names = {case.name for case, _ in refused}
    pending = [case for case in cases if case.name not in names]

    is_writing = bool(pending) or any(map(run.earlier_result, names))
    if is_writing:
        run.results.create()
        run.results.clear_leftovers()
        remember_training(run.results, opened)
    outcomes: dict[str, CaseOutcome] = {}
    for case, refusal in refused:
        outcomes[case.name] = run.fail(case, refusal) if is_writing else CaseOutcome(case.name, "failed", str(refusal))
        on_outcome(outcomes[case.name])
    if pending:
        table_due = 0.0
        calls: list[Callable[[], CaseJob]] = [functools.partial(CaseJob, c, opened, save_aligned) for c in pending]
        reads = _read_ahead(calls) if all(case.reads_in_threads for case in pending) else calls
        for done, (case, read) in enumerate(zip(pending, reads, strict=True)):
            on_stage = _stage_reporter(on_progress, Progress("Segmenting", done, len(pending), case.name), opened)
            outcomes[case.name] = run.attempt(case, read, on_stage)
            on_outcome(outcomes[case.name])
            if (started := time.monotonic()) > table_due:
                run.results.write_table(wait=False)
                table_due = started + (time.monotonic() - started) / TABLE_TIME_SHARE
        on_progress(Progress("Segmenting", len(pending), len(pending)))
    if is_writing and (table := run.results.write_table()).name != TABLE:
        on_notice(f"{TABLE} is open in another program, and out of date. Use {table}, or close it and run this again.")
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


@dataclass(frozen=True)
class _Run:
    """`cases` are as they were found, before any sequence was left out."""

    results: ResultsFolder
    model: Model
    predictor: Predictor
    cases: dict[str, Case]

    def attempt(self, case: Case, read: Callable[[], CaseJob], on_stage: Callable[[str], None]) -> CaseOutcome:
        with self.results.claim(case.name):
            try:
                on_stage("Reading")
                outcome = self._keep_or_make(read(), on_stage)
            except Exception as error:
                return self.fail(case, error)
            self.results.record(case.name, None)
            return outcome

    def fail(self, case: Case, error: Exception) -> CaseOutcome:
        cause, earlier = cause_of(error), self.earlier_result(case.name)
        if earlier and survives(earlier, error, self.cases[case.name], case, self.model):
            return CaseOutcome(case.name, "failed", f"{cause} Its earlier result stands.")
        self.results.record(case.name, cause)
        return CaseOutcome(case.name, "failed", cause)

    def earlier_result(self, case: str) -> Result | None:
        with suppress(InputError):
            return self.results.result(case)
        return None

    def _keep_or_make(self, job: CaseJob, on_stage: Callable[[str], None]) -> CaseOutcome:
        name, results = job.case.name, self.results
        status: Literal["done", "kept"]
        result = results.result(name)
        is_current = result is not None and job.would_repeat(result)
        is_spared = result is not None and job.would_update(result) and bool(results.users_files(name))
        if result and (is_current or is_spared) and results.is_whole(name):
            status = "kept"
            notes = [] if is_current else [*(w for w in job.case.warnings if w not in result.warnings), _SPARED]
            notes += [
                f"{file} has been edited; the volumes are those of the automatic mask."
                for file in results.edited_files(name)
            ]
        else:
            results.check_replaceable(name)
            with results.draft(name) as folder:
                result = job.run(self.predictor, folder, on_stage)
                shelf = results.publish(folder, result)
            status = "done"
            notes = (
                [f"An earlier result, of other scans, model, options or code, was moved to {shelf}."] if shelf else []
            )
        message = " ".join([*result.warnings, *notes])
        return CaseOutcome(
            name,
            status,
            message,
            results.folder(name),
            result.volumes_ml,
            result.confidence,
            result.needs_review,
            result.lower_bounds,
        )
