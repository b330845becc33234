"""Segmenting a cohort: every case that can be done is done, once."""

import time
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from SlicerPrepAblation.core.errors import InputError, cause_of
from SlicerPrepAblation.core.labels import RegionKey
from SlicerPrepAblation.core.progress import OnProgress, ignore
from SlicerPrepAblation.core.sequences import Sequence, sequences_to_use
from SlicerPrepAblation.datasets.cases import Case, unused_sequences
from SlicerPrepAblation.inference.predictor import Predictor
from SlicerPrepAblation.models.folder import open_model
from SlicerPrepAblation.models.locations import DEFAULT_MODEL
from SlicerPrepAblation.results.folder import TABLE, ResultsFolder
from SlicerPrepAblation.results.provenance import remember_training
from SlicerPrepAblation.results.record import Result
from SlicerPrepAblation.results.table import OUTDATED
from SlicerPrepAblation.storage.file_names import DICOM_SEG, MASK, REPORT
from SlicerPrepAblation.workflows.pools import THIS_PROCESS, Pool, report_stage
from SlicerPrepAblation.workflows.report import add_documents
from SlicerPrepAblation.workflows.runner import Failed, Outcome, Runner
from SlicerPrepAblation.workflows.segment.case import COMPUTING_AT_ONCE, CaseJob, Request
from SlicerPrepAblation.workflows.segment.earlier import is_current, is_only_outdated, survives

# Writing the table reads every result, so it gets a bounded share of the time rather than a turn after each case.
TABLE_TIME_SHARE = 0.01
_SPARED = (
    f"{OUTDATED} It is kept because its folder holds your corrections or edits. "
    "For a new result, segment the case into another --output."
)


@dataclass(frozen=True)
class CaseOutcome(Outcome):
    """What became of a case in `segment`, with the main figures of its result.

    A result is `kept` if it is still current, or if it is only of older code and holds someone's work.
    """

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
    sequences: Collection[Sequence] = (),
    device: str = "auto",
    save_aligned: bool = False,
    mask_only: bool = False,
    pool: Pool = THIS_PROCESS,
    on_progress: OnProgress = ignore,
    on_outcome: Callable[[CaseOutcome], None] = ignore,
    on_notice: Callable[[str], None] = ignore,
) -> list[CaseOutcome]:
    """Segment `cases` into `output`, and return an outcome for each, in order.

    All headers are checked first; if no case passes, no folder is made. A case that fails doesn't stop the others.
    If `sequences` are named, no others are used. `card` is for a TorchScript file whose card doesn't lie beside it.
    `mask_only` leaves the report and the DICOM SEG for later, and saves the aligned scans that the report needs.
    """
    opened = open_model(model, card)
    used = sequences_to_use(sequences, opened.card.sequences)
    for notice in () if sequences else unused_sequences(cases, used, "The model doesn't take it."):
        on_notice(notice)
    request = Request(opened, used, device, save_aligned or mask_only, mask_only)
    # Workers load their own predictor. A model that doesn't load is refused here all the same.
    predictor = Predictor.load(request.model, "cpu" if pool.executor else device)
    results = ResultsFolder(output)
    run = _Run(results, request, None if pool.executor else predictor)
    runner = Runner(on_progress, pool, shared=(output,))
    if not pool.executor and all(case.reads_in_threads for case in cases):
        runner = runner.here(COMPUTING_AT_ONCE + 1)  # The spare thread writes the last case and reads the next.

    refusals = runner.refusals(cases, request.check)
    is_writing = len(refusals) < len(cases) or any(map(run.earlier_result, refusals))
    if is_writing:
        results.create()
        remember_training(results, request.model)
    outcomes: dict[str, CaseOutcome] = {}
    table_due = 0.0

    def on_done(name: str, product: CaseOutcome | Failed) -> None:
        nonlocal table_due
        outcomes[name] = CaseOutcome(name, "failed", product.cause) if isinstance(product, Failed) else product
        on_outcome(outcomes[name])
        if name not in refusals and len(outcomes) < len(cases) and (started := time.monotonic()) > table_due:
            results.write_table(wait=False)
            table_due = started + (time.monotonic() - started) / TABLE_TIME_SHARE

    for case in cases:
        if refusal := refusals.get(case.name):
            on_done(case.name, run.fail(case, InputError(refusal.cause)) if is_writing else refusal)
    runner.each("Segmenting", run.attempt, [case for case in cases if case.name not in refusals], on_done=on_done)
    if is_writing and (table := results.write_table()).name != TABLE:
        on_notice(f"{TABLE} is open in another program, and out of date. Use {table}, or close it and run this again.")
    return [outcomes[case.name] for case in cases]


@dataclass(frozen=True)
class _Run:
    """One call of `segment`. It is sent to workers without its predictor."""

    results: ResultsFolder
    request: Request
    predictor: Predictor | None

    def attempt(self, case: Case) -> CaseOutcome:
        """Keep or make a case's result, and note in the output whether that succeeded."""
        predictor = self.predictor or Predictor.load(self.request.model, self.request.device)
        with self.results.claim(case.name):
            try:
                report_stage("Reading")
                outcome = self._keep_or_make(CaseJob(case, self.request), predictor)
            except Exception as error:
                return self.fail(case, error)
            self.results.note_attempt(case.name, None)
            return outcome

    def fail(self, case: Case, error: Exception) -> CaseOutcome:
        """Note a failure in the output, unless it says nothing against the case's earlier result."""
        cause, earlier = cause_of(error), self.earlier_result(case.name)
        if earlier and survives(earlier, error, case, self.request):
            return CaseOutcome(case.name, "failed", f"{cause} Its earlier result stands.")
        self.results.note_attempt(case.name, cause)
        return CaseOutcome(case.name, "failed", cause)

    def earlier_result(self, case: str) -> Result | None:
        """Read a case's result, if it has one that is not damaged."""
        with suppress(InputError):
            return self.results.record(case)
        return None

    def _keep_or_make(self, job: CaseJob, predictor: Predictor) -> CaseOutcome:
        name, found = job.case.name, self.results.contents(job.case.name)
        earlier = found.record
        if earlier and not found.lost:
            notes = [f"{file} has been edited; the volumes are those of the automatic mask." for file in found.edited]
            if is_current(earlier, job):
                return self._outcome("kept", self._completed(earlier, job), notes)
            if found.users_files and is_only_outdated(earlier, job):
                new_warnings = [warning for warning in job.case.warnings if warning not in earlier.warnings]
                return self._outcome("kept", earlier, [*new_warnings, _SPARED, *notes])
        with self.results.draft(name) as draft:
            result = job.run(predictor, draft)
            differs = earlier is not None and _identity(earlier) != _identity(result)
            shelf = self.results.publish(name, draft, keep_earlier=differs)
        moved = f"An earlier result, of other scans, model, options or code, was moved to {shelf}."
        return self._outcome("done", result, [moved] if shelf else [])

    def _completed(self, result: Result, job: CaseJob) -> Result:
        """Add the report and the DICOM SEG that a run with `mask_only` left out, unless this is such a run too."""
        is_dicom = bool(job.reference.series_names)
        if self.request.mask_only or {REPORT, *[DICOM_SEG] * is_dicom} <= result.files.keys():
            return result
        find_series = (lambda _result, _mask: job.reference) if is_dicom else None
        return add_documents(self.results.folder(result.case), find_series).result

    def _outcome(self, status: Literal["done", "kept"], result: Result, notes: list[str]) -> CaseOutcome:
        message, folder = " ".join([*result.warnings, *notes]), self.results.folder(result.case)
        figures = (result.volumes_ml, result.confidence, result.needs_review, result.lower_bounds)
        return CaseOutcome(result.case, status, message, folder, *figures)


def _identity(result: Result) -> object:
    """Return what two results must share for the one to replace the other without a trace."""
    return result.model.fingerprint, result.fingerprints, result.files.get(MASK)
