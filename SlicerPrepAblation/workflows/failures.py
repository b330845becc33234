"""Whether a failure outdates a case's earlier result. It does unless only the request was at fault."""

from dataclasses import replace

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.datasets.cases import Case
from SlicerPrepAblation.io.volumes import fingerprint
from SlicerPrepAblation.models.folder import Model
from SlicerPrepAblation.results.folder import FolderTakenError
from SlicerPrepAblation.results.record import Result


def survives(result: Result, error: Exception, case: Case, asked: Case, model: Model) -> bool:
    """`case` has all of its scans, and `asked` those that this run was to use."""
    is_about_the_scans = isinstance(error, InputError) and not isinstance(error, FolderTakenError)
    if is_about_the_scans and not _is_another_request(result, asked, model):
        return False
    try:
        images = replace(case, brain=None).read(tuple(result.inputs))
    except InputError:
        return False
    except MemoryError:
        return True
    return result.fingerprints == {sequence: fingerprint(image) for sequence, image in images.items()}


def _is_another_request(result: Result, asked: Case, model: Model) -> bool:
    """Whether the run had another model, left out a scan, or added a brain mask or a grade."""
    had_brain = any(step.findings.get("given") for step in result.steps)
    grade = asked.columns.get("grade", "") if model.card.grading else ""
    return (
        model.fingerprint != result.model.fingerprint
        or any(sequence not in asked.scans for sequence in result.inputs)
        or (asked.brain is not None and not had_brain)
        or grade not in ("", result.grade)
    )
