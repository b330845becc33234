"""The accepted and corrected masks, as a cohort."""

from dataclasses import replace
from pathlib import Path

from SlicerPrepAblation.core.errors import InputError, about
from SlicerPrepAblation.core.label_conventions import own_convention
from SlicerPrepAblation.core.masks import check_inside
from SlicerPrepAblation.core.progress import OnProgress, Progress, ignore
from SlicerPrepAblation.datasets.cases import Case, folder_name, read_scan
from SlicerPrepAblation.datasets.cohort_table import write_cohort_table
from SlicerPrepAblation.datasets.inputs import find_cases
from SlicerPrepAblation.datasets.references import read_mask
from SlicerPrepAblation.io.volumes import fingerprint, write_image
from SlicerPrepAblation.research.reader_study.acceptance import Chosen, accepted
from SlicerPrepAblation.research.reader_study.key import CASES
from SlicerPrepAblation.research.reader_study.returns import Returns
from SlicerPrepAblation.storage.files import new_folder

COHORT = "cohort.csv"


def accepted_masks(returns: Returns) -> dict[str, Chosen]:
    if not (chosen := {case: one for case in sorted(returns.key.cases) if (one := accepted(returns, case))}):
        raise InputError("No mask has been accepted or corrected yet. Rate or correct some first.")
    return chosen


def cases_of(returns: Returns) -> dict[str, Case]:
    return {case.name: case for case in find_cases(returns.folder / CASES)}


def write_cohort(
    returns: Returns,
    chosen: dict[str, Chosen],
    output: Path,
    splits: dict[str, str] | None = None,
    on_progress: OnProgress = ignore,
) -> Path:
    """A new folder with each case's mask on its scan's grid, and a table that names the original scans."""
    key, known, cases = returns.key, cases_of(returns), []
    with new_folder(output) as draft:
        for done, (name, one) in enumerate(chosen.items()):
            on_progress(Progress("Collecting masks", done, len(chosen), name))
            with about(name):
                sequence = key.cases[name].scan
                scan = known[name].scans.get(sequence) if name in known else None
                if scan is None or fingerprint(read_scan(scan)) != key.cases[name].fingerprint:
                    raise InputError(
                        f"its {sequence.name} is not the one that was reviewed. "
                        f"Put that back, or correct its path in {CASES} in the key's folder."
                    )
                mask = read_mask(one.correction.file) if one.correction else returns.mask(one.mask)
                check_inside(mask, scan.grid(), f"the {sequence.name}")
            seg = draft / f"{folder_name(name)}.nii.gz"
            write_image(mask.on(scan.grid()).image(), seg, like=scan)
            columns = {**known[name].columns, "mask_origin": one.origin.value, "mask_source": one.source}
            columns |= {"split": splits[name]} if splits else {}
            cases.append(replace(known[name], seg=seg, labels=own_convention(key.scheme).name, columns=columns))
        write_cohort_table(draft / COHORT, cases)
    return output / COHORT
