"""Finding the scan that a mask was drawn on, among those that `--series` may mean."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import SimpleITK as sitk

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.core.progress import OnProgress, ignore
from SlicerPrepAblation.core.sequences import REFERENCE_ORDER, Sequence
from SlicerPrepAblation.datasets.addresses import AddressResolver
from SlicerPrepAblation.datasets.cases import read_scan
from SlicerPrepAblation.datasets.inputs import find_cases
from SlicerPrepAblation.io.mask_formats.stamps import signature_of, signatures_match
from SlicerPrepAblation.io.volumes import Source, fingerprint
from SlicerPrepAblation.results.record import InputRecord, Result
from SlicerPrepAblation.results.visits import visit_record


class NamedSeries:
    """The series at an address, or those of a folder with one study, of which the reference sequence comes first.

    `study` has the scans to choose among, if the caller has found them there already.
    """

    def __init__(self, address: str, study: Mapping[Sequence, Source] | None = None) -> None:
        self._study = study or (_only_study(Path(address)) if Path(address).exists() else {})
        self._whole = Path(address.rpartition("#")[0] or address)
        self.candidates = list(self._study.values()) or [AddressResolver(Path()).source(address)]
        self.first = self.candidates[0]
        self.first.grid()

    def with_signature(self, signature: str) -> Source:
        """Find the series that has this signature of its voxels, or refuse."""
        for source in self.candidates:
            if signatures_match(signature, signature_of(read_scan(source))):
                return source
        raise self._other_scan()

    def segmented_as(self, scan: InputRecord) -> Source | None:
        """Find the series that a result records, or refuse. An old record of a converted file gives `None`."""
        if scan.signature:
            return self.with_signature(scan.signature)
        for source in self.candidates:
            if fingerprint(read_scan(source)) == scan.fingerprint:
                return source
        if scan.description.startswith("series "):
            raise self._other_scan()
        return None

    def study_images(self) -> Iterator[tuple[Sequence | None, sitk.Image]]:
        """Read the first series, and then the others that were recognised in its study, each with its sequence."""
        study, names = self._study or _only_study(self._whole), self.first.series_names
        yield next((s for s, source in study.items() if source.series_names == names), None), read_scan(self.first)
        for sequence, source in study.items():
            if source.series_names != names and source.visit == self.first.visit:
                with suppress(InputError):
                    yield sequence, read_scan(source)

    def _other_scan(self) -> InputError:
        return InputError(
            f"The mask was made on another scan than {self.first.description}: another patient's, visit's or "
            "sequence's, or a resampled copy. Name the series that was segmented."
        )


class SeriesSearch:
    """The DICOM at an address, which may hold the studies of many results."""

    def __init__(self, address: str, on_progress: OnProgress = ignore) -> None:
        self._address, path = address, Path(address)
        self._studies = find_cases(path, on_progress=on_progress) if path.exists() else []

    def for_result(self, result: Result) -> NamedSeries:
        """Narrow the choice to the series that a result's record describes, recognised or not, or else to its study."""
        sequence, wanted = result.mask_grid, result.visit and result.visit.study
        for study in self._studies:
            sources = [*study.scans.values(), *(other.source for other in study.others)]
            if wanted and sources and visit_record(study, sources[0]).study == wanted:
                described = [one for one in sources if one.description == result.inputs[sequence].description]
                return NamedSeries(self._address, {sequence: described[0]} if len(described) == 1 else study.scans)
        if len(self._studies) > 1:
            raise InputError(
                f"none of the {len(self._studies)} studies in --series is known to be the one that was segmented. "
                "Give the folder of that study alone."
            )
        return NamedSeries(self._address)


def _only_study(path: Path) -> dict[Sequence, Source]:
    with suppress(InputError):
        if len(studies := find_cases(path)) == 1:
            scans = studies[0].scans
            return {sequence: scans[sequence] for sequence in REFERENCE_ORDER if sequence in scans}
    return {}


def check_not_moved(mask: Mask, series: Source) -> None:
    """Refuse a mask of ours that lacks the series' grid, which means that the scan was moved before segmenting."""
    if not mask.grid.coincides_with(series.grid()):
        raise InputError(
            f"the mask was not made on {series.description} as it lies in DICOM. "
            "Name the series that was segmented, and segment it without moving or resampling it."
        )
