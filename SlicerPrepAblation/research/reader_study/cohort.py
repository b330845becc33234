"""Choosing the mask of each case that the raters accepted or corrected, and writing those as a cohort."""

from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path
from statistics import fmean

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.label_conventions import own_convention
from SlicerPrepAblation.core.labels import LabelScheme
from SlicerPrepAblation.core.masks import check_inside
from SlicerPrepAblation.core.progress import OnProgress, ignore
from SlicerPrepAblation.datasets.cases import Case, read_scan
from SlicerPrepAblation.datasets.cohort_table import write_cohort_table
from SlicerPrepAblation.io.volumes import fingerprint, write_image
from SlicerPrepAblation.research.reader_study.key import CASES, Responses
from SlicerPrepAblation.research.reader_study.packet import WRONG_REFERENCE, Correction
from SlicerPrepAblation.research.reader_study.ratings import ACCEPTABLE
from SlicerPrepAblation.storage.atomic import new_folder
from SlicerPrepAblation.storage.file_names import folder_name
from SlicerPrepAblation.workflows.runner import Runner

COHORT = "cohort.csv"


class Origin(StrEnum):
    """Why a mask was chosen, as the cohort's column `mask_origin` says it."""

    CORRECTED = "corrected"
    ACCEPTED = "accepted"
    REFERENCE = "reference"


@dataclass(frozen=True)
class ChosenMask:
    """The mask chosen for a case, by its ID. `is_automatic` is whether it began as a model's."""

    mask: str
    origin: Origin
    source: str
    is_automatic: bool
    correction: Correction | None = None


def accepted_mask(responses: Responses, case: str) -> ChosenMask | None:
    """Choose a case's latest correction, or else its best rated mask that nobody found unacceptable."""
    return next(iter(_candidates(responses, case)), None)


def reference_mask(responses: Responses, case: str) -> ChosenMask | None:
    """Choose the mask to score models against. It is never a model's unedited mask, which would favour that model."""
    candidates = _candidates(responses, case)
    manual = [one for one in candidates if not one.is_automatic]
    if corrected := [one for one in manual if one.correction]:
        return corrected[0]
    if (reference := responses.key.cases[case].reference) and not _is_reference_doubted(responses, case):
        return ChosenMask(reference, Origin.REFERENCE, "", is_automatic=False)
    return next(iter(manual or [one for one in candidates if one.correction]), None)


def _candidates(responses: Responses, case: str) -> list[ChosenMask]:
    key = responses.key

    def chosen(mask: str, correction: Correction | None = None) -> ChosenMask:
        source, origin = key.masks[mask].source, Origin.CORRECTED if correction else Origin.ACCEPTED
        return ChosenMask(mask, origin, source, key.sources.get(source) == "automatic", correction)

    masks = [name for name, mask in key.masks.items() if mask.case == case]
    corrections = sorted((one for one in responses.corrections.values() if one.mask in masks), key=lambda one: one.time)
    good = [chosen(mask) for mask in masks if max(_ratings(responses, mask), default=ACCEPTABLE + 1) <= ACCEPTABLE]
    good = [one for one in good if not key.masks[one.mask].is_partial]
    good.sort(key=lambda one: (fmean(_ratings(responses, one.mask)), one.is_automatic, one.source))
    return [chosen(one.mask, one) for one in reversed(corrections)] + good


def _ratings(responses: Responses, mask: str) -> list[int]:
    """All raters' ratings of a mask. A queue's items have other IDs than its masks, so these have none."""
    return [answer.choice for rater in responses.key.raters if (answer := responses.answers.get((rater, mask)))]


def _is_reference_doubted(responses: Responses, case: str) -> bool:
    key = responses.key
    answers = [answer for answer in responses.answers.values() if key.items[answer.item] == case]
    if key.queue:
        return any(answer.choice == WRONG_REFERENCE for answer in answers)
    return any(key.masks[answer.item].is_reference and answer.choice > ACCEPTABLE for answer in answers)


def accepted_masks(responses: Responses) -> dict[str, ChosenMask]:
    """Choose the `accepted_mask` of every case that has one, and refuse a review in which none has."""
    if not (chosen := {case: one for case in sorted(responses.key.cases) if (one := accepted_mask(responses, case))}):
        raise InputError("No mask has been accepted or corrected yet. Rate or correct some first.")
    return chosen


def write_cohort(
    responses: Responses,
    chosen: dict[str, ChosenMask],
    output: Path,
    splits: dict[str, str] | None = None,
    on_progress: OnProgress = ignore,
    scheme: LabelScheme | None = None,
) -> Path:
    """Write a new folder with each chosen mask on its scan's grid, and a table that names the original scans.

    With `scheme`, the masks keep only its segments. Returns the table's path.
    """
    known = responses.cases()

    def write(case: Case) -> Case:
        one, keyed = chosen[case.name], responses.key.cases[case.name]
        scan = case.scans.get(keyed.scan)
        if scan is None or fingerprint(read_scan(scan)) != keyed.fingerprint:
            raise InputError(
                f"its {keyed.scan.name} is not the one that was reviewed. "
                f"Put that back, or correct its path in {CASES} in the key's folder."
            )
        mask = responses.corrected_mask(one.correction) if one.correction else responses.mask(one.mask)
        check_inside(mask, scan.grid(), f"the {keyed.scan.name}")
        mask, seg = mask.in_scheme(scheme or mask.scheme), draft / f"{folder_name(case.name)}.nii.gz"
        write_image(mask.on(scan.grid()).image(), seg, like=scan)
        columns = {**case.columns, "mask_origin": one.origin.value, "mask_source": one.source}
        columns |= {"split": splits[case.name]} if splits else {}
        return replace(case, seg=seg, labels=own_convention(mask.scheme).name, columns=columns)

    with new_folder(output) as draft:
        cases = Runner(on_progress).all("Collecting masks", write, (known.get(name, Case(name, {})) for name in chosen))
        write_cohort_table(draft / COHORT, list(cases.values()))
    return output / COHORT
