"""Scoring a folder of results against reference masks."""

from dataclasses import asdict, dataclass, field, fields
from pathlib import Path

from SlicerPrepAblation.data.cases import Case
from SlicerPrepAblation.data.file_names import MASK
from SlicerPrepAblation.data.labels import Region
from SlicerPrepAblation.data.references import read_mask, read_reference
from SlicerPrepAblation.errors import InputError
from SlicerPrepAblation.jobs.results_folder import ResultsFolder
from SlicerPrepAblation.metrics.scores import Scores, score_mask
from SlicerPrepAblation.preprocessing.mask_space import reference_for
from SlicerPrepAblation.progress import OnProgress, Progress, ignore

COLUMNS = ["case", "region", *(score.name for score in fields(Scores))]


@dataclass
class Evaluation:
    """The scores of each case, and the cause for each that has none. `edited` cases' masks were saved over."""

    scores: dict[str, dict[Region, Scores]] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    edited: list[str] = field(default_factory=list)

    def rows(self) -> list[dict[str, object]]:
        return [
            {"case": case, "region": region, **asdict(scores)}
            for case, regions in self.scores.items()
            for region, scores in regions.items()
        ]


def evaluate(folder: Path, references: list[Case], on_progress: OnProgress = ignore) -> Evaluation:
    """Score `folder/<case>/mask.nii.gz` for every reference case."""
    if not folder.is_dir():
        raise InputError(f"There is no folder {folder}. Give the --output of 'prepablation segment'.")
    results, evaluation = ResultsFolder(folder), Evaluation()
    for done, case in enumerate(references):
        on_progress(Progress("Scoring", done, len(references), case.name))
        try:
            evaluation.scores[case.name] = _score(case, results)
            if MASK in results.edited_files(case.name):
                evaluation.edited.append(case.name)
        except InputError as error:
            evaluation.failures[case.name] = str(error)
    return evaluation


def _score(case: Case, results: ResultsFolder) -> dict[Region, Scores]:
    if failure := results.failure(case.name):
        raise InputError(f"its segmentation failed: {failure.cause}")
    path = results.folder(case.name) / MASK
    if not path.is_file():
        raise InputError("it has no result in the folder. Segment it, under the same case name.")
    result = results.result(case.name)
    is_aligned = result and any(step.step == "align" for step in result.steps)
    reference = reference_for(case, result.mask_grid) if result and is_aligned else read_reference(case)
    mask = read_mask(path, result.labels if result else "brats2023")
    return score_mask(mask, reference, result.not_assessable if result else ())
