"""The work of `evaluate`: scoring a folder of results, or of plain masks, against reference masks."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field, fields, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.label_conventions import HOW_TO_STATE, own_convention
from SlicerPrepAblation.core.labels import LabelScheme, Region, RegionKey
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.core.progress import OnProgress, ignore
from SlicerPrepAblation.datasets.cases import Case, is_usable
from SlicerPrepAblation.datasets.drawn_slices import check_is_whole
from SlicerPrepAblation.datasets.nesting import Nesting, judge_conventions, nesting_of
from SlicerPrepAblation.datasets.references import read_mask, read_reference
from SlicerPrepAblation.evaluation.scores import Scores, score_mask, summarise
from SlicerPrepAblation.evaluation.statistics.score_table import TRAINED_ON
from SlicerPrepAblation.preprocessing.mask_space import reference_for
from SlicerPrepAblation.results.folder import ResultsFolder
from SlicerPrepAblation.results.provenance import check_same_scan, how_learnt, training_behind
from SlicerPrepAblation.results.record import ModelRecord, Result
from SlicerPrepAblation.storage.file_names import MASK
from SlicerPrepAblation.storage.listing import printable
from SlicerPrepAblation.workflows.mask_folders import described_scheme, plain_masks
from SlicerPrepAblation.workflows.pools import THIS_PROCESS, Pool
from SlicerPrepAblation.workflows.runner import Failed, Runner

COLUMNS = ["case", "region", *(score.name for score in fields(Scores)), TRAINED_ON]


@dataclass
class Evaluation:
    """The scores of each case, and the cause for each that has none.

    Attributes:
        edited: The cases whose masks were saved over.
        trained_on: The cases that the model learnt from, and how that is known. They belong in no mean.
        not_assessable: For each region, in how many cases it was not scored for lack of the sequence that shows it.
        warnings: About single cases, or about all.
    """

    scores: dict[str, dict[RegionKey, Scores]] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    edited: list[str] = field(default_factory=list)
    trained_on: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    not_assessable: Counter[Region] = field(default_factory=Counter)

    def rows(self) -> list[dict[str, object]]:
        """Return the scores as a table, with a row for each case and region."""
        return [
            {"case": case, "region": region, **asdict(scores), TRAINED_ON: case in self.trained_on}
            for case, regions in self.scores.items()
            for region, scores in regions.items()
        ]

    def __iter__(self) -> Iterator[dict[str, object]]:
        return iter(self.rows())

    def summary(self) -> dict[RegionKey, dict[str, int | float]]:
        """Return each region's means over the cases that the model did not learn from."""
        return summarise([scores for case, scores in self.scores.items() if case not in self.trained_on])


class _Scored(NamedTuple):
    """One case's scores, with all that `evaluate` needs to decide whether they count."""

    scores: dict[RegionKey, Scores]
    nesting: Nesting
    how_learnt: str
    warnings: list[str]
    model: ModelRecord | None
    is_edited: bool
    not_assessable: list[Region]


@dataclass(frozen=True)
class _Masks:
    """The masks to score: results, and `plain` files. `labels` and `scheme` say what the values of those mean."""

    results: ResultsFolder
    plain: dict[str, Path]
    labels: str
    scheme: LabelScheme | None

    def file_of(self, case: Case) -> Path:
        """Find a case's mask, and refuse a case that has none."""
        if failure := self.results.failure(case.name):
            raise InputError(f"its segmentation failed: {failure.cause}")
        if (path := self.results.folder(case.name) / MASK).is_file():
            return path
        if case.name.casefold() not in self.plain:
            raise InputError("it has no result in the folder. Segment it, under the same case name.")
        return self.plain[case.name.casefold()]

    def doubts(self, references: list[Case]) -> list[str]:
        """Say what is unknown or assumed of the plain files, and which of them are not scored."""
        strays = sorted(self.plain.keys() - {case.name.casefold() for case in references})
        is_scored = len(strays) < len(self.plain)
        doubts = {
            f"{len(strays)} of the folder's masks are of no reference case, and are not scored: "
            f"{', '.join(printable(self.plain[name].name) for name in strays[:5])}.": strays,
            "Whom the masks' model was trained on is not known here. Check that it was none of these.": is_scored,
            "The masks are taken to have the label values of their references. If not, give --predicted-labels.": (
                is_scored and not (self.labels or self.scheme)
            ),
        }
        return [doubt for doubt, applies in doubts.items() if applies]


def evaluate(
    folder: Path, references: list[Case], on_progress: OnProgress = ignore, pool: Pool = THIS_PROCESS, labels: str = ""
) -> Evaluation:
    """Score `folder/<case>/mask.nii.gz`, or else `folder/<case>.nii.gz`, for every reference case.

    One that fails stops no other. `labels` is the convention of masks that have no record. Without it, a plain file has
    the values in the folder's `dataset.json`, or else those of its reference.
    """
    if not folder.is_dir():
        raise InputError(
            f"There is no folder {folder}. Give the --output of 'prepablation segment', or a folder of masks."
        )
    results, runner = ResultsFolder(folder), Runner(on_progress, pool, shared=(folder,))
    masks = _Masks(results, plain_masks(folder), labels, described_scheme(folder))
    products = runner.each("Scoring", partial(_score, masks), references, check=masks.file_of)
    scored = {name: one for name, one in products.items() if not isinstance(one, Failed)}
    evaluation = Evaluation(
        failures={name: one.cause for name, one in products.items() if isinstance(one, Failed)},
        edited=[name for name, one in scored.items() if one.is_edited],
    )
    nestings = [(case, scored[case.name].nesting) for case in references if case.name in scored]
    refused, doubtful = judge_conventions(nestings)
    evaluation.failures |= refused
    warnings = [f"{name}: {doubt}" for name, doubt in doubtful.items()]
    for name, one in scored.items():
        if name not in refused:
            evaluation.scores[name] = one.scores
            evaluation.trained_on |= {name: one.how_learnt} if one.how_learnt else {}
            evaluation.not_assessable.update(one.not_assessable)
            warnings += one.warnings
    warnings += _mixed_models(scored[name].model for name in evaluation.scores)
    warnings += masks.doubts(references)
    evaluation.warnings = list(dict.fromkeys(warnings))
    return evaluation


def _mixed_models(models: Iterable[ModelRecord | None]) -> list[str]:
    """Warn of results by several models, as when a run with another left the corrected cases as they were."""
    counts = Counter((model.fingerprint, model.name) for model in models if model)
    if len(counts) < 2:
        return []
    shares = ", ".join(f"{count} by {name}" for (_, name), count in counts.items())
    return [f"The means mix {len(counts)} models' results: {shares}. Give each model its own --output."]


def _score_plain(masks: _Masks, path: Path, case: Case) -> _Scored:
    """Score a mask from another program, which has no record of its scans or its model."""
    stated = masks.labels or (masks.scheme and own_convention(masks.scheme).name)
    reference = read_reference(case)
    labels = stated or case.labels or (own_convention(case.scheme).name if case.scheme else "")
    try:
        mask = read_mask(path, labels, scheme=case.scheme)
    except InputError as error:
        raise InputError(str(error).replace(HOW_TO_STATE, "State its convention with --predicted-labels.")) from error
    warnings = [f"{case.name}: {warning}" for warning in reference.warnings]
    if not any(mask.grid.coincides_with(grid) for grid in _grids(case, reference)):
        warnings.append(
            f"{case.name}: its mask lies on the grid of no scan or reference. Check that it is this case's."
        )
    nesting = nesting_of(reference)
    if not stated and (fault := nesting_of(mask).fault) in nesting.ruled_out:
        warnings.append(f"{case.name}: read as its reference is, in its mask {fault}. Check --predicted-labels.")
    return _Scored(score_mask(mask, reference), nesting, "", warnings, None, False, [])


def _grids(case: Case, reference: Mask) -> Iterator[Grid]:
    yield reference.grid
    yield from (scan.grid() for scan in case.scans.values() if is_usable(scan))


def _score(masks: _Masks, case: Case) -> _Scored:
    check_is_whole(case)
    results, path = masks.results, masks.file_of(case)
    if path != results.folder(case.name) / MASK:
        return _score_plain(masks, path, case)
    found = results.contents(case.name)
    result = found.record
    learnt, warnings = _check_origin(case, result, results) if result else ("", [])
    case = replace(case, scheme=result.scheme if result else None)
    is_aligned = result and any(step.step == "align" for step in result.steps)
    reference = reference_for(case, result.mask_grid) if result and is_aligned else read_reference(case)
    mask = read_mask(path, result.labels if result else masks.labels or "brats2023", scheme=case.scheme)
    if not (scores := score_mask(mask, reference, result.unscored if result else ())):
        raise InputError("its reference has only regions that its sequences can't show. Segment it with more of them.")
    warnings += [f"{case.name}: {warning}" for warning in reference.warnings]
    unseen = [one for one in mask.scheme.regions if result and one.key in result.unscored]
    model = result.model if result else None
    return _Scored(scores, nesting_of(reference), learnt, warnings, model, MASK in found.edited, unseen)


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
