"""Whether a case's earlier result stands after a run that failed."""

from dataclasses import replace
from types import SimpleNamespace

import pytest
from support.small_model import write_cohort

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.grades import Grade
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.datasets.inputs import name_case
from SlicerPrepAblation.io.volumes import fingerprint
from SlicerPrepAblation.workflows.segment.earlier import survives


@pytest.mark.parametrize(
    ("stated", "stands"), [("HGG", False), ("GBM", False), ("n/a", False), ("LGG", True), ("3", True)]
)
def test_a_refusal_of_the_same_request_outdates_the_result_however_the_grade_is_spelt(tmp_path, stated, stands):
    write_cohort(tmp_path, "a")
    case = replace(name_case({Sequence.FLAIR: str(tmp_path / "0" / "flair.nii")}), columns={"grade": stated})
    model = SimpleNamespace(fingerprint="same", card=SimpleNamespace(grading=True))
    scans = {sequence: fingerprint(image) for sequence, image in case.read([Sequence.FLAIR]).items()}
    result = SimpleNamespace(model=model, steps=(), grade=Grade.HIGH, inputs=scans, fingerprints=scans)
    request = SimpleNamespace(model=model, sequences=tuple(Sequence))

    assert survives(result, InputError("it is refused."), case, request) == stands
