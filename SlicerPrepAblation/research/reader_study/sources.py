"""The sources of a review's masks: models, their results, the arms of experiments, and mask files."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

import SimpleITK as sitk

from SlicerPrepAblation.core.errors import InputError, about, is_accepted
from SlicerPrepAblation.core.label_conventions import own_convention
from SlicerPrepAblation.core.label_schemes import GLIOMA, LESION, LESIONS, RC, WITH_CAVITY, if_custom
from SlicerPrepAblation.core.labels import LabelScheme, RegionKey
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.core.progress import OnProgress
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.datasets.cases import Case, read_scan
from SlicerPrepAblation.datasets.drawn_slices import COLUMN, check_is_whole
from SlicerPrepAblation.datasets.inputs import find_cases
from SlicerPrepAblation.datasets.references import read_mask, read_reference
from SlicerPrepAblation.evaluation.statistics.score_table import read_scores
from SlicerPrepAblation.io.volumes import image_stem
from SlicerPrepAblation.models.folder import open_model
from SlicerPrepAblation.models.locations import find_model
from SlicerPrepAblation.preprocessing.mask_space import drawn_on
from SlicerPrepAblation.research.ablation.record import ExperimentRecord
from SlicerPrepAblation.results.folder import ResultsFolder, scheme_of_results
from SlicerPrepAblation.results.provenance import check_same_image, how_learnt, training_behind
from SlicerPrepAblation.storage.file_names import MASK, SCORES, STUDY, folder_name
from SlicerPrepAblation.storage.listing import visible
from SlicerPrepAblation.storage.schema import read_stored
from SlicerPrepAblation.workflows.mask_folders import described_scheme
from SlicerPrepAblation.workflows.segment import segment


class SourceMask(NamedTuple):
    """A case's mask as its source has it.

    Attributes:
        scan: The sequence that it was made on.
        labels: The convention that a user stated for it.
        was_trained_on: Whether the model that made it was trained on the patient.
        inputs: The sequences that the model took, where that is known.
    """

    mask: Mask
    scan: Sequence
    not_assessable: tuple[RegionKey, ...] = ()
    labels: str = ""
    was_trained_on: bool = False
    inputs: tuple[Sequence, ...] = ()


MaskFinder = Callable[[Case], SourceMask | None]


class Source(NamedTuple):
    """A named source. `address` is a model, `segment`'s output, `STUDY_FOLDER#ARM`, a cohort or a folder of masks."""

    name: str
    kind: Literal["automatic", "manual"]
    address: str


@dataclass(frozen=True)
class SourceOpener:
    """Opens sources. `labels` is for masks that state no convention, and models' results are kept in `results`."""

    cases: list[Case]
    labels: str
    results: Path
    device: str
    on_progress: OnProgress

    def open(self, source: Source) -> MaskFinder:
        """Return a function that reads a case's mask from a source. A model first segments all the cases."""
        path, arm = _folder_and_arm(source.address)
        with about(f"The source '{source.name}'"):
            is_study, is_results = (path / STUDY).is_file(), path.is_dir() and ResultsFolder(path).exists()
            is_model = not (is_study or is_results) and is_accepted(find_model, source.address)
            if source.kind == "manual" and (is_study or is_results or is_model):
                raise InputError("its masks are a model's. Give it as automatic.")
            if is_study:
                return _arm_finder(path, arm)
            if is_results or is_model:
                return partial(_mask_in_results, ResultsFolder(path if is_results else self._segmented(source)))
            return self._file_finder(path)

    def _segmented(self, source: Source) -> Path:
        output = self.results / folder_name(source.name)
        outcomes = segment(self.cases, output, model=source.address, device=self.device, on_progress=self.on_progress)
        if all(outcome.status == "failed" for outcome in outcomes):
            raise InputError(f"it failed on every case. {outcomes[0].case}: {outcomes[0].message}")
        return output

    def _file_finder(self, path: Path) -> MaskFinder:
        names = {case.name.casefold() for case in self.cases}
        files = [file for file in visible(path.iterdir()) if _stem(file) in names] if path.is_dir() else []
        described = described_scheme(path) if files else None
        labels = own_convention(described).name if described else self.labels
        masks = {_stem(file): (file, labels, "") for file in files}
        if len(masks) < len(files):
            raise InputError("it has two files for one case. Keep one.")
        if not masks:
            cohort = find_cases(path, self.labels, scheme=self.cases[0].scheme)
            masks = {
                case.name.casefold(): (case.seg, case.labels, case.columns.get(COLUMN, ""))
                for case in cohort
                if case.seg
            }
        if names.isdisjoint(masks):
            raise InputError("it has no mask for any of the cohort's cases. Check that they have the same names.")

        def find(case: Case) -> SourceMask | None:
            seg, labels, drawn = masks.get(case.name.casefold(), (None, "", ""))
            return reference_of(replace(case, seg=seg, labels=labels, columns={**case.columns, COLUMN: drawn}))

        return find


def custom_scheme_of(sources: list[Source]) -> LabelScheme | None:
    """The custom label scheme of the first source that has one. Manual masks are then read in that scheme."""
    for source in sources:
        path, _ = _folder_and_arm(source.address)
        with about(f"The source '{source.name}'"):
            if (path / STUDY).is_file():
                scheme = read_stored(ExperimentRecord, path / STUDY).label_scheme
            elif is_accepted(find_model, source.address):
                scheme = open_model(source.address).card.label_scheme
            else:
                scheme = scheme_of_results(path) or (if_custom(described_scheme(path)) if path.is_dir() else None)
        if scheme:
            return scheme
    return None


def reference_of(case: Case) -> SourceMask | None:
    """Read a case's own mask, if it has one, and tell which scan it was drawn on."""
    if case.seg is None:
        return None
    check_is_whole(case)
    scan = drawn_on(case, mask := read_reference(case))
    assert scan
    return SourceMask(mask, scan, labels=case.labels)


def _folder_and_arm(address: str) -> tuple[Path, str]:
    """Split `STUDY_FOLDER#ARM`, in which either part may hold a # of its own."""
    for at, letter in enumerate(address):
        if letter == "#" and (Path(address[:at]) / STUDY).is_file():
            return Path(address[:at]), address[at + 1 :]
    return Path(address), ""


def _stem(file: Path) -> str:
    return (image_stem(file) or "").casefold()


def _mask_in_results(results: ResultsFolder, case: Case) -> SourceMask | None:
    if failure := results.failure(case.name):
        raise InputError(f"its segmentation failed: {failure.cause}")
    if (result := results.record(case.name)) is None:
        return None
    if MASK in results.contents(case.name).edited:
        raise InputError("its mask has been edited, so it is not the model's. Segment the case again.")
    image = _checked_scan(case, result.mask_grid, result.inputs[result.mask_grid].fingerprint)
    was_trained_on = bool(how_learnt(training_behind(results, result), case, {result.mask_grid: image}, result))
    mask = read_mask(results.folder(case.name) / MASK, result.labels, scheme=result.scheme)
    return SourceMask(
        mask, result.mask_grid, result.unscored, was_trained_on=was_trained_on, inputs=tuple(result.inputs)
    )


def _checked_scan(case: Case, sequence: Sequence, expected: str | None) -> sitk.Image:
    """Read the scan that a mask was made on, and refuse any other, as the mask is taken to lie on its grid."""
    if sequence not in case.scans:
        raise InputError(f"its mask was made on a {sequence.name}, and the cohort has none. Add it.")
    check_same_image(sequence, image := read_scan(case.scans[sequence]), expected)
    return image


def _arm_finder(folder: Path, wanted: str) -> MaskFinder:
    record = read_stored(ExperimentRecord, folder / STUDY)
    if (arm := next((arm for arm in record.arms if arm.casefold() == wanted.casefold()), None)) is None:
        raise InputError(f"it is a study. Add # and one of its arms: {', '.join(record.arms)}.")
    regions = read_scores(folder / SCORES).distinct("region")
    built_in = LESIONS if LESION.key in regions else GLIOMA
    scheme = record.label_scheme or (WITH_CAVITY[built_in] if RC in regions else built_in)

    def find(case: Case) -> SourceMask | None:
        own = record.cases.get(case.name)
        if not (own and own.scan and arm in own.masks):
            return None
        _checked_scan(case, own.scan, own.fingerprint)
        mask = read_mask(folder / own.masks[arm], own_convention(scheme).name, scheme=scheme)
        return SourceMask(mask, own.scan, own.not_assessable.get(arm, ()))

    return find
