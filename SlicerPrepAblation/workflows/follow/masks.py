"""The mask that stands for a visit: its newest correction, wherever that was saved, or else the automatic one."""

import datetime
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from SlicerPrepAblation.core.errors import InputError, about
from SlicerPrepAblation.core.label_schemes import WT
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.io.mask_formats.stamps import signatures_match
from SlicerPrepAblation.preprocessing.visit_pair import VisitScans
from SlicerPrepAblation.results.files import aligned_scans, read_result, stored_mask
from SlicerPrepAblation.results.measured import read_measured, stored_brain
from SlicerPrepAblation.results.record import Result
from SlicerPrepAblation.storage import file_names
from SlicerPrepAblation.workflows.correct import save_correction

# Corrections by their folders.
Corrections = dict[Path, Result]
_BELOW = ("", "*/", "*/*/")


@dataclass(frozen=True)
class Visit:
    """A visit's mask in use with its record, and the `automatic` mask if the one in use is a correction."""

    case_folder: Path
    folder: Path
    result: Result
    mask: Mask
    automatic: Mask | None

    @classmethod
    def read(cls, case_folder: Path, folder: Path) -> "Visit":
        """Read the mask in `folder`, which is the case's own folder or that of one of its corrections.

        A whole tumour that was drawn without a T2 or FLAIR counts as not assessable, as it can't be compared.
        """
        automatic = None if folder == case_folder else stored_mask(case_folder, read_result(case_folder))
        result, mask = read_measured(folder)
        if WT in result.model.left_out:
            result = result.model_copy(update={"volumes_ml": result.volumes_ml | {WT: None}})
        return cls(case_folder, folder, result, mask, automatic)

    def scans(self) -> VisitScans:
        """Read the aligned scans and the brain mask in the case's folder."""
        with about(self.result.case):
            images = dict(aligned_scans(self.case_folder, self.result))
            if images.keys() != self.result.inputs.keys():
                raise InputError("its result has no aligned scans. Follow the patient into another --output.")
            return VisitScans(images, stored_brain(self.case_folder))


def corrections_in(places: Iterable[Path], below: Collection[str] = _BELOW) -> Corrections:
    """Read the records of the corrections of the cases that are, or lie up to two levels below, any of the folders."""
    found: Corrections = {}
    for place in places:
        for level in below:
            for path in sorted(place.glob(f"{level}{file_names.CORRECTIONS}/*/{file_names.RESULT}")):
                if path.parent.name.isdecimal():
                    with about(f"The correction in {path.parent}"):
                        found[path.parent] = read_result(path.parent)
    return found


def latest_folder(case_folder: Path) -> Path:
    """Return the folder of the last correction in a case's folder, or else that folder itself."""
    return max(corrections_in([case_folder], [""]), key=lambda folder: int(folder.name), default=case_folder)


def folder_in_use(
    case_folder: Path, elsewhere: Corrections, other_cases: Collection[str], on_notice: Callable[[str], None]
) -> Path:
    """Return the folder of a case's newest correction, or else its own. One from `elsewhere` is copied in first.

    That must have been made on the same scan and with the same segments, and not as one of the `other_cases`.
    """
    result, latest = read_result(case_folder), latest_folder(case_folder)
    own = read_result(latest)
    fitting = [f for f, other in elsewhere.items() if other.case not in other_cases and _corrects(other, result)]
    newest = max(fitting, key=lambda folder: (_time(elsewhere[folder]), folder.name), default=None)
    if newest:
        mask, present = stored_mask(newest, elsewhere[newest]), stored_mask(latest, own)
        if mask.grid.coincides_with(present.grid):
            is_same = np.array_equal(mask.on(present.grid).labels, present.labels)
            if own.correction and (is_same or _time(own) > _time(elsewhere[newest])):
                return latest
            return save_correction(case_folder, newest / file_names.SEGMENTATION, mask_only=True)[0]
    if unused := newest or next((f for f, other in elsewhere.items() if other.case == result.case), None):
        on_notice(f"{result.case}: the correction in {unused} is not used: it is of another scan, position or model.")
    return latest


def _corrects(correction: Result, result: Result) -> bool:
    """Tell whether a correction was made on the scan that a result's mask lies on, and has that mask's segments."""
    theirs, ours = correction.inputs[correction.mask_grid], result.inputs[result.mask_grid]
    with suppress(ValueError):  # A record of release 0.1.0 has no signature.
        if signatures_match(theirs.signature, ours.signature):
            return correction.scheme.includes(result.scheme)
    return theirs.fingerprint == ours.fingerprint and correction.scheme.includes(result.scheme)


def _time(result: Result) -> datetime.datetime:
    return datetime.datetime.fromisoformat(result.created)
