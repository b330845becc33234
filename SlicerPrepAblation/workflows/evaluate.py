"""Scoring a folder of results against reference masks."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import NamedTuple

from SlicerPrepAblation.core.errors import InputError, cause_of
from SlicerPrepAblation.core.labels import RegionKey
from SlicerPrepAblation.core.progress import OnProgress, Progress, ignore
from SlicerPrepAblation.datasets.cases import Case
from SlicerPrepAblation.datasets.nesting import Nesting, misread, nesting_of
from SlicerPrepAblation.datasets.references import read_mask, read_reference
from SlicerPrepAblation.evaluation.scores import Scores, score_mask, summarise
from SlicerPrepAblation.evaluation.statistics.score_table import TRAINED_ON
from SlicerPrepAblation.preprocessing.mask_space import reference_for
from SlicerPrepAblation.results.folder import ResultsFolder
from SlicerPrepAblation.results.provenance import check_same_scan, how_learnt, training_behind
from SlicerPrepAblation.results.record import ModelRecord, Result
from SlicerPrepAblation.storage.file_names import MASK

COLUMNS = ["case", "region", *(score.name for score in fields(Scores)), TRAINED_ON]


@dataclass
class Evaluation:
    """The scores of each case, and the cause for each that has none.

    Attributes:
        edited: The cases whose masks were saved over.
        trained_on: The cases that the model learnt from, and how that is known. They belong in no mean.
        warnings: About single cases, or about all.
    """

    scores: dict[str, dict[RegionKey, Scores]] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    edited: list[str] = field(default_factory=list)
    trained_on: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def rows(self) -> list[dict[str, object]]:
        return [
            {"case": case, "region": region, **asdict(scores), TRAINED_ON: case in self.trained_on}
            for case, regions in self.scores.items()
            for region, scores in regions.items()
        ]

    def summary(self) -> dict[RegionKey, dict[str, int | float]]:
        """The means over the cases that the model did not learn from."""
        return summarise([scores for case, scores in self.scores.items() if case not in self.trained_on])


class _Scored(NamedTuple):
    scores: dict[RegionKey, Scores]
    nesting: Nesting
    how_learnt: str
    warnings: list[str]
    model: ModelRecord | None


def evaluate(folder: Path, references: list[Case], on_progress: OnProgress = ignore) -> Evaluation:
    """Score `folder/<case>/mask.nii.gz` for every reference case. One that fails stops no other."""
    if not folder.is_dir():
        raise InputError(f"There is no folder {folder}. Give the --output of 'prepablation segment'.")
    results, evaluation, scored = ResultsFolder(folder), Evaluation(), {}
    for done, case in enumerate(references):
        on_progress(Progress("Scoring", done, len(references), case.name))
        try:
            is_edited = MASK in results.edited_files(case.name)
            scored[case.name] = _score(case, results)
            evaluation.edited += [case.name] * is_edited
        except Exception as error:
            evaluation.failures[case.name] = cause_of(error)
    refused, doubtful = misread((case, scored[case.name].nesting) for case in references if case.name in scored)
    evaluation.failures |= refused
    warnings = [f"{name}: {doubt}" for name, doubt in doubtful.items()]
    for name, one in scored.items():
        if name not in refused:
            evaluation.scores[name] = one.scores
            evaluation.trained_on |= {name: one.how_learnt} if one.how_learnt else {}
            warnings += one.warnings
    warnings += _mixture(scored[name].model for name in evaluation.scores)
    evaluation.warnings = list(dict.fromkeys(warnings))
    return evaluation


def _mixture(models: Iterable[ModelRecord | None]) -> list[str]:
    """A run with another model leaves corrected cases, and those that it was not given, as they were."""
    counts = Counter((model.fingerprint, model.name) for model in models if model)
    if len(counts) < 2:
        return []
    shares = ", ".join(f"{count} by {name}" for (_, name), count in counts.items())
    return [f"The means mix {len(counts)} models' results: {shares}. Give each model its own --output."]


def _score(case: Case, results: ResultsFolder) -> _Scored:
    if failure := results.failure(case.name):
        raise InputError(f"its segmentation failed: {failure.cause}")
    path = results.folder(case.name) / MASK
    if not path.is_file():
        raise InputError("it has no result in the folder. Segment it, under the same case name.")
    result = results.result(case.name)
    learnt, warnings = _check_origin(case, result, results) if result else ("", [])
    case = replace(case, scheme=result.scheme if result else None)
    is_aligned = result and any(step.step == "align" for step in result.steps)
    reference = reference_for(case, result.mask_grid) if result and is_aligned else read_reference(case)
    mask = read_mask(path, result.labels if result else "brats2023", scheme=case.scheme)
    scores = score_mask(mask, reference, result.not_assessable if result else ())
    warnings += [f"{case.name}: {warning}" for warning in reference.warnings]
    return _Scored(scores, nesting_of(reference), learnt, warnings, result.model if result else None)


def _check_origin(case: Case, result: Result, results: ResultsFolder) -> tuple[str, list[str]]:
    """Refuse a result of other scans. Returns how the model is known to have learnt from the case, and any doubts."""
    named = [sequence for sequence in result.inputs if sequence in case.scans]
    at_hand = [sequence for sequence in named if case.scans[sequence].address()[0].exists()]
    images = case.read(at_hand)
    unsure = [check_same_scan(sequence, image, result.inputs[sequence]) for sequence, image in images.items()]
    training = training_behind(results, result)
    how = how_learnt(training, case, images, result)
    doubts = {
        **{f"{case.name}: {doubt}": doubt for doubt in unsure},
        f"{case.name}: {how}, the model was trained on this patient. Its scores are too good, and in no mean.": how,
        f"{case.name}: the scans that its result was made from are not in the reference, so can't be checked.": (
            case.scans and not at_hand
        ),
        f"Whom the model {result.model.name} was trained on is not known here. Check that it was none of these.": (
            training is None
        ),
    }
    return how, [doubt for doubt, applies in doubts.items() if applies]
