"""Finding the studies and series in a folder as a PACS exports it."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

from SlicerPrepAblation.core.errors import InputError, raise_shortage
from SlicerPrepAblation.core.progress import OnProgress, Progress, ignore
from SlicerPrepAblation.datasets.cases import Case
from SlicerPrepAblation.datasets.dicom.recognition import recognise
from SlicerPrepAblation.datasets.dicom.selection import choose
from SlicerPrepAblation.io.archives import original_path
from SlicerPrepAblation.io.dicom.headers import Instance, quietly, read_instance
from SlicerPrepAblation.io.dicom.series import Series, assemble
from SlicerPrepAblation.io.volumes import Visit
from SlicerPrepAblation.storage.digests import digest


@dataclass(frozen=True)
class SeriesIndex:
    """All the DICOM series that some files hold."""

    series: list[Series]

    def cases(self) -> list[Case]:
        """Make a case of each study, with the best series for each sequence."""
        studies: dict[tuple[Visit, str], list[Series]] = defaultdict(list)
        for series in self.series:
            studies[series.visit, series.first.study_uid].append(series)
        return sorted(map(_case_of, studies.values()), key=lambda case: case.name)

    def find(self, number_or_uid: str) -> Series:
        """Find the series with this number or UID, or the only series if the text is empty."""
        found = [series for series in self.series if number_or_uid in ("", *series.series_names)]
        if len(found) == 1:
            return found[0]
        if not self.series:
            raise InputError("there are no DICOM images there. Check the path.")
        choices = ", ".join(series.description for series in self.series[:20])
        fault = f"{len(found)} series there match" if found else f"there is no series {number_or_uid} there"
        raise InputError(f"{fault}. Name one as FOLDER#NUMBER, as 'prepablation scan' does. There are: {choices}.")


def _case_of(study: list[Series]) -> Case:
    """One study as a case, named by its date and a digest that says nothing about the patient."""
    first, candidates = study[0].first, [series.candidate() for series in study]
    name = f"{first.visit.date or 'study'}-{digest([first.study_uid, first.visit.patient])[:8]}"
    case = choose(name, list(zip(candidates, recognise(candidates), strict=True)))
    counted_once = {
        sequence: f"{case.reasons[sequence]} {series.copies} duplicated files, identical to others, were counted once."
        for sequence, series in case.scans.items()
        if isinstance(series, Series) and series.copies
    }
    patient = first.patient_id or f"patient-{first.visit.patient[:8]}"
    return replace(case, columns={"patient": patient}, reasons={**case.reasons, **counted_once})


def index_series(files: list[Path], on_progress: OnProgress = ignore) -> SeriesIndex:
    """Read the headers of those files that are DICOM images, and group them into series."""
    grouped: dict[tuple[Visit, str, str], list[Instance]] = defaultdict(list)
    damaged: Counter[Path] = Counter()
    with quietly():
        for done, path in enumerate(files, 1):
            try:
                if instance := read_instance(path):
                    grouped[instance.visit, instance.study_uid, instance.series_uid].append(instance)
            except Exception as error:  # pydicom has no one exception for a broken header.
                raise_shortage(error)
                damaged.update(original_path(path).parents)
            on_progress(Progress("Reading headers", done, len(files)))

    found = [series for instances in grouped.values() for series in assemble(instances)]
    below = Counter((folder, series.number) for series in found for folder in (series.folder, *series.folder.parents))
    found = [
        replace(s, by_uid=not s.first.series_number or below[s.folder, s.number] > 1, damaged=damaged[s.folder])
        for s in found
    ]
    return SeriesIndex(sorted(found, key=lambda series: (len(series.first.series_number), series.number)))
