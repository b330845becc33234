"""Judging a case's earlier result: whether it is still current, and whether a new failure outdates it."""

from dataclasses import replace

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.datasets.cases import Case
from SlicerPrepAblation.io.volumes import fingerprint
from SlicerPrepAblation.results.record import Result
from SlicerPrepAblation.storage.case_folders import FolderTakenError
from SlicerPrepAblation.storage.versions import SEGMENTING_CODE, code_digest
from SlicerPrepAblation.workflows.segment.case import CaseJob, Request


def is_current(result: Result, job: CaseJob) -> bool:
    """Tell whether this code and model made a result from the job's scans, with every warning that they now get."""
    return (
        (result.key, result.code, result.visit) == (job.key, code_digest(SEGMENTING_CODE), job.visit)
        and result.fingerprints == job.fingerprints
        and set(job.case.warnings) <= set(result.input_warnings)
    )


def is_only_outdated(result: Result, job: CaseJob) -> bool:
    """Tell whether a result is of the job's scans and options, and only our code or our bundled model has changed."""
    used, model = result.model, job.request.model
    if used.fingerprint == model.fingerprint:
        is_our_change = result.code != code_digest(SEGMENTING_CODE)
    else:
        is_our_change = used.is_bundled and model.is_bundled and used.name == model.card.about.name
    key_then = job.key_with(result.inputs, used.fingerprint, result.versions["SlicerPrepAblation"])
    return is_our_change and result.fingerprints == job.fingerprints and result.key == key_then


def survives(result: Result, error: Exception, case: Case, request: Request) -> bool:
    """Tell whether a result stands after a failure: its scans are unchanged, and they were not the cause."""
    is_about_the_scans = isinstance(error, InputError) and not isinstance(error, FolderTakenError)
    if is_about_the_scans and not _is_another_request(result, case, request):
        return False
    try:
        images = replace(case, brain=None).read(tuple(result.inputs))
    except InputError:
        return False
    except MemoryError:
        return True
    return result.fingerprints == {sequence: fingerprint(image) for sequence, image in images.items()}


def _is_another_request(result: Result, case: Case, request: Request) -> bool:
    """Tell whether the run had another model, left out a scan, or added a brain mask or a grade."""
    had_brain = any(step.findings.get("given") for step in result.steps)
    try:
        has_new_grade = bool(request.model.card.grading) and case.grade not in (None, result.grade)
    except InputError:  # No result can have been made with a grade that can't be read.
        has_new_grade = True
    return (
        request.model.fingerprint != result.model.fingerprint
        or any(sequence not in case.with_only(request.sequences).scans for sequence in result.inputs)
        or (case.brain is not None and not had_brain)
        or has_new_grade
    )
