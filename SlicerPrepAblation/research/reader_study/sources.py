"""Where a review's masks come from."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

import SimpleITK as sitk

from SlicerPrepAblation.core.errors import InputError, about
from SlicerPrepAblation.core.label_schemes import LESION
from SlicerPrepAblation.core.progress import OnProgress
from SlicerPrepAblation.core.schema import read_stored
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.datasets.cases import Case, folder_name, read_scan
from SlicerPrepAblation.datasets.inputs import find_cases
from SlicerPrepAblation.datasets.references import read_mask, read_reference
from SlicerPrepAblation.evaluation.statistics.score_table import read_scores
from SlicerPrepAblation.io.volumes import image_stem
from SlicerPrepAblation.models.locations import find_model
from SlicerPrepAblation.preprocessing.mask_space import drawn_on
from SlicerPrepAblation.research.ablation.record import StudyRecord
from SlicerPrepAblation.research.reader_study.scans import Found
from SlicerPrepAblation.results.folder import ResultsFolder
from SlicerPrepAblation.results.provenance import check_same_image, how_learnt, training_behind
from SlicerPrepAblation.storage.file_names import MASK, SCORES, STUDY
from SlicerPrepAblation.storage.files import RESULTS_MARKER, visible

Finder = Callable[[Case], Found | None]


class Source(NamedTuple):
    """`address` is a model, `segment`'s output, `STUDY_FOLDER#ARM`, a cohort, or a folder of masks named by case."""

    name: str
    kind: Literal["automatic", "manual"]
    address: str


@dataclass(frozen=True)
class Opener:
    """`labels` is for masks whose convention nothing else states. A model's results are kept under `results`."""

    cases: list[Case]
    labels: str
    results: Path
    device: str
    on_progress: OnProgress

    def open(self, source: Source) -> Finder:
        """A function that gives a case's mask, or `None` if the source has none."""
        path, arm = _folder_and_arm(source.address)
        with about(f"The source '{source.name}'"):
            is_study, is_results = (path / STUDY).is_file(), (path / RESULTS_MARKER).is_dir()
            is_model = not (is_study or is_results) and _is_model(source.address)
            if source.kind == "manual" and (is_study or is_results or is_model):
                raise InputError("its masks are a model's. Give it as automatic.")
            if is_study:
                return _arm_of(path, arm)
            if is_results or is_model:
                return partial(_result, ResultsFolder(path if is_results else self._segmented(source)))
            return self._files(path)

    def _segmented(self, source: Source) -> Path:
        from SlicerPrepAblation.workflows.segment import segment  # noqa: PLC0415 (needs torch)

        output = self.results / folder_name(source.name)
        outcomes = segment(self.cases, output, model=source.address, device=self.device, on_progress=self.on_progress)
        if all(outcome.status == "failed" for outcome in outcomes):
            raise InputError(f"it failed on every case. {outcomes[0].case}: {outcomes[0].message}")
        return output

    def _files(self, path: Path) -> Finder:
        names = {case.name.casefold() for case in self.cases}
        files = [file for file in visible(path.iterdir()) if _stem(file) in names] if path.is_dir() else []
        masks = {_stem(file): (file, self.labels) for file in files}
        if len(masks) < len(files):
            raise InputError("it has two files for one case. Keep one.")
        masks = masks or {c.name.casefold(): (c.seg, c.labels) for c in find_cases(path, self.labels) if c.seg}
        if names.isdisjoint(masks):
            raise InputError("it has no mask for any of the cohort's cases. Check that they have the same names.")

        def find(case: Case) -> Found | None:
            seg, labels = masks.get(case.name.casefold(), (None, ""))
            return reference_of(replace(case, seg=seg, labels=labels))

        return find


def reference_of(case: Case) -> Found | None:
    if case.seg is None:
        return None
    scan = drawn_on(case, mask := read_reference(case))
    assert scan
    return Found(mask, scan, labels=case.labels)


def _folder_and_arm(address: str) -> tuple[Path, str]:
    """Either may have a # of its own."""
    for at, letter in enumerate(address):
        if letter == "#" and (Path(address[:at]) / STUDY).is_file():
            return Path(address[:at]), address[at + 1 :]
    return Path(address), ""


def _stem(file: Path) -> str:
    return (image_stem(file) or "").casefold()


def _is_model(address: str) -> bool:
    try:
        find_model(address)
    except InputError:
        return False
    return True


def _result(results: ResultsFolder, case: Case) -> Found | None:
    if failure := results.failure(case.name):
        raise InputError(f"its segmentation failed: {failure.cause}")
    if (result := results.result(case.name)) is None:
        return None
    if MASK in results.edited_files(case.name):
        raise InputError("its mask has been edited, so it is not the model's. Segment the case again.")
    image = _checked_scan(case, result.mask_grid, result.inputs[result.mask_grid].fingerprint)
    is_learnt = bool(how_learnt(training_behind(results, result), case, {result.mask_grid: image}, result))
    mask = read_mask(results.folder(case.name) / MASK, result.labels)
    return Found(mask, result.mask_grid, result.not_assessable, is_learnt=is_learnt)


def _checked_scan(case: Case, sequence: Sequence, expected: str | None) -> sitk.Image:
    """It has to be the very scan, as the mask is taken to lie on its grid."""
    if sequence not in case.scans:
        raise InputError(f"its mask was made on a {sequence.name}, and the cohort has none. Add it.")
    check_same_image(sequence, image := read_scan(case.scans[sequence]), expected)
    return image


def _arm_of(folder: Path, wanted: str) -> Finder:
    record = read_stored(StudyRecord, folder / STUDY)
    if (arm := next((arm for arm in record.arms if arm.casefold() == wanted.casefold()), None)) is None:
        raise InputError(f"it is a study. Add # and one of its arms: {', '.join(record.arms)}.")
    labels = "binary" if _regions_of(folder) == {LESION.key} else "brats2023"

    def find(case: Case) -> Found | None:
        own = record.cases.get(case.name)
        if not (own and own.scan and arm in own.masks):
            return None
        _checked_scan(case, own.scan, own.fingerprint)
        return Found(read_mask(folder / own.masks[arm], labels), own.scan, own.not_assessable.get(arm, ()))

    return find


def _regions_of(study: Path) -> set[str]:
    return set(read_scores(study / SCORES).distinct("region"))
