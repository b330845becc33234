"""Going through one patient's visits in order: numbering the lesions, and describing and drawing each change."""

import datetime
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from SlicerPrepAblation.core.errors import about
from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.label_schemes import ET, GLIOMA, TC
from SlicerPrepAblation.core.sequences import Sequence, in_order
from SlicerPrepAblation.core.shapes import deepest_voxel
from SlicerPrepAblation.evaluation import rano
from SlicerPrepAblation.evaluation.calipers import ras_of, slicing
from SlicerPrepAblation.evaluation.changes import MASKS_REPEATABILITY_PERCENT, REPEATABILITY_PERCENT, Found
from SlicerPrepAblation.evaluation.measurements import numbered_lesions
from SlicerPrepAblation.evaluation.tracking import Shapes, Tracker, points_by_number, reach_mm
from SlicerPrepAblation.io.volumes import ImageFile, write_image
from SlicerPrepAblation.preprocessing.visit_pair import VisitPair, VisitScans
from SlicerPrepAblation.reports.follow_pictures import change_pictures
from SlicerPrepAblation.reports.slices import Picture
from SlicerPrepAblation.results.follow_up import Change, Comparison, FollowedVisit, Kind, Threshold, TrackedLesion
from SlicerPrepAblation.results.measured import anatomy_of
from SlicerPrepAblation.results.record import Result
from SlicerPrepAblation.storage import file_names
from SlicerPrepAblation.storage.digests import digest
from SlicerPrepAblation.workflows.follow.masks import Visit
from SlicerPrepAblation.workflows.follow.pair import Pair

# A lesion is new, or gone, if at least this share of it has changed.
WHOLE_SHARE = 0.5
_UNSEEN = "From a correction: the scans don't differ here."
_UNMASKED = "In neither mask: seen only in the scans."
# The order in which a visit's changes are numbered.
_KINDS: tuple[Kind, ...] = ("new", "grown", "shrunk", "gone")
_FLIP = np.diag([-1.0, -1.0, 1.0, 1.0])


def image_bytes(image: sitk.Image, name: str, case_folder: Path | None = None) -> bytes:
    """Return the content of an image's file. With a `case_folder`, it is stored just as that case's mask is."""
    with tempfile.TemporaryDirectory() as folder:
        like = ImageFile(case_folder / file_names.MASK) if case_folder else None
        write_image(image, path := Path(folder) / name, like=like)
        return path.read_bytes()


@dataclass
class History:
    """What has been learnt from a patient's visits so far.

    Attributes:
        files: The content of the files for the later visits, by their paths within the patient's folder.
        pictures: The pictures of each change, by its key.
        repeatability_percent: The smallest change of a volume that is called one.
    """

    save_aligned: bool
    visits: list[FollowedVisit] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    files: dict[str, bytes] = field(default_factory=dict)
    pictures: dict[str, list[Picture]] = field(default_factory=dict)
    repeatability_percent: float = REPEATABILITY_PERCENT
    _timepoints: list[rano.Timepoint] = field(default_factory=list)
    _tracker: Tracker = field(default_factory=Tracker)
    _uids: dict[int, str] = field(default_factory=dict)
    _last: tuple[Visit, VisitScans] | None = None

    def add(self, visit: Visit, scans: VisitScans, date: datetime.date | None) -> None:
        """Take in the next visit, and compare it with the one before."""
        result, small = visit.result, visit.mask.cropped()
        lesions, pair = Shapes(points_by_number(numbered_lesions(small), small.grid)), None
        if self._last:
            with about(both := f"{self._last[0].result.case} and {result.case}"):
                pair = Pair(self._last[0], visit, VisitPair(self._last[1], scans))
                self.warnings += [f"{both}: {warning}" for warning in pair.warnings()]
            if pair.is_corrected or not pair.uses_network:
                self.repeatability_percent = MASKS_REPEATABILITY_PERCENT
            self._tracker.move(np.linalg.inv(pair.scans.matrix))
        self._last = visit, scans
        reach = reach_mm(small.grid, *([pair.earlier.mask.grid] if pair else []))
        naming = _Naming(self._tracker, lesions, reach)
        tracked = tuple(
            TrackedLesion(
                number=(number := naming.numbers[own]),
                uid=self._uids.setdefault(number, _uid(result, number, lesion.centre_ras_mm)),
                volume_ml=lesion.volume_ml,
                centre_ras_mm=lesion.centre_ras_mm,
            )
            for own, lesion in enumerate(result.lesions or (), 1)
        )
        followed = FollowedVisit(
            case=result.case,
            date=date,
            study=result.visit and result.visit.study,
            folder=visit.folder.relative_to(visit.case_folder.parent).as_posix(),
            correction=result.correction and result.correction.number,
            sequences=tuple(in_order(result.inputs)),
            volumes_ml=result.volumes_ml,
            lower_bounds=result.lower_bounds,
            lesions=tracked,
            comparison=pair and self._comparison(pair, naming, tracked),
            warnings=result.warnings,
        )
        self.visits.append(self._judged(followed, result) if result.scheme.includes(GLIOMA) else followed)

    def _comparison(self, pair: Pair, naming: "_Naming", tracked: tuple[TrackedLesion, ...]) -> Comparison:
        later, changes = pair.later, []
        volumes = [{one.number: one.volume_ml for one in own} for own in (self.visits[-1].lesions, tracked)]
        anatomy = anatomy_of(later.folder, later.result, later.mask) if pair.found else None
        scans = [visit.result.fingerprints for visit in (pair.earlier, later)]
        numbers = np.zeros(later.mask.grid.shape, np.uint16)
        named = sorted(zip(pair.found, naming.names(pair), strict=True), key=lambda one: _KINDS.index(one[1][1]))
        for number, (found, (lesion, kind)) in enumerate(named, 1):
            inside, grid = pair.shape_of(found)
            point_mm = _point_in(inside, grid)
            before_ml, after_ml = found.volumes_ml or (own.get(lesion or 0, 0.0) for own in volumes)
            place = anatomy and anatomy.place_of(inside, grid, with_zone=later.mask.scheme.lists_lesions)
            shows_core = found.region in (TC, ET) and Sequence.T1CE in pair.scans.sequences
            sequence = Sequence.T1CE if shows_core else pair.scans.sequences[0]
            change = Change(
                number=number,
                key=digest([scans, found.is_gain, found.region, len(found.voxels), ras_of(point_mm)])[:16],
                lesion=lesion,
                kind=kind,
                region=found.region,
                volume_ml=round(len(found.voxels) * grid.voxel_ml, 4),
                before_ml=round(before_ml, 4),
                after_ml=round(after_ml, 4),
                change_ml={key: round(ml, 4) for key, ml in found.change_ml.items()},
                point_ras_mm=ras_of(point_mm, 2),
                sequence=sequence,
                place=", ".join(filter(None, (str(place), place.zone))) if place else "",
                note=_UNSEEN if not found.is_seen else "" if before_ml or after_ml else _UNMASKED,
            )
            changes.append(change)
            numbers[pair.box][*found.voxels.T] = number
            self.pictures[change.key] = change_pictures(pair.scans, sequence, inside, grid, point_mm, kind)
        self._add_files(pair, numbers, {change.sequence for change in changes if change.sequence})
        return Comparison(
            earlier=pair.earlier.result.case,
            sequence=pair.scans.sequences[0],
            to_earlier_ras=(_FLIP @ pair.scans.matrix @ _FLIP).round(6).tolist(),
            edge_agreement=round(pair.scans.edge_agreement, 3),
            change_ml={key: round(ml, 4) for key, ml in pair.change_ml().items()},
            changes=tuple(changes),
        )

    def _add_files(self, pair: Pair, numbers: np.ndarray, shown: set[Sequence]) -> None:
        folder, name = pair.later.case_folder, file_names.CHANGE_NUMBERS
        self.files[f"{folder.name}/{name}"] = image_bytes(pair.later.mask.grid.image(numbers), name, folder)
        for sequence in sorted({pair.scans.sequences[0], *shown}) if self.save_aligned else ():
            before, after = pair.scans.matched(sequence, pair.grid)
            names = file_names.CHANGE_SCANS if sequence == pair.scans.sequences[0] else file_names.CHANGE_T1CE_SCANS
            for name, voxels in zip(names, (before, after, after - before), strict=True):
                self.files[f"{folder.name}/{name}"] = image_bytes(pair.grid.image(np.nan_to_num(voxels)), name)

    def _judged(self, visit: FollowedVisit, result: Result) -> FollowedVisit:
        """Add RANO's sum of products to a glioma's visit, and the thresholds that it crosses."""
        to_first = self._timepoints[-1].to_first @ visit.comparison.to_earlier_ras if visit.comparison else np.eye(4)
        self._timepoints.append(rano.Timepoint(result, visit.title, to_first))
        crossed = (
            Threshold(text=one.text, since=self.visits[one.since].case, is_rise=one.is_rise)
            for one in rano.crossed(self._timepoints)
        )
        findings = {
            "sum_of_products_mm2": rano.sums_of_products(self._timepoints)[-1],
            "crossed": tuple(crossed),
            "not_judged": rano.limits(self._timepoints) if visit.comparison else "",
        }
        return visit.model_copy(update=findings)


class _Naming:
    """Takes a visit's lesions into a tracker, and tells for each change which lesion it is of, and of what kind."""

    def __init__(self, tracker: Tracker, lesions: Shapes, within_mm: float) -> None:
        self.tracker, self.later, self.within_mm = tracker, lesions, within_mm
        self.earlier = Shapes({number: tracker.known[number] for number in tracker.present - tracker.gone})
        self.numbers = tracker.visit(lesions, within_mm)

    def names(self, pair: Pair) -> list[tuple[int | None, Kind]]:
        """Return the lesion's number and the kind of each of a pair's changes."""
        changed = {
            is_gain: Shapes(
                {n: pair.positions_mm(one) for n, one in enumerate(pair.found, 1) if one.is_gain == is_gain}
            )
            for is_gain in (False, True)
        }
        main = pair.later.mask.scheme.regions[0].key
        return [self._name(one, pair.positions_mm(one), changed[one.is_gain], main) for one in pair.found]

    def _name(self, found: Found, points: np.ndarray, changed: Shapes, main: str) -> tuple[int | None, Kind]:
        own, then = (shapes.touched(points, self.within_mm) for shapes in (self.later, self.earlier))
        now = self.numbers[own] if own else None
        number = (now or then) if found.is_gain else (then or now)
        if number is None and found.region == main:
            unseen = Shapes({n: known for n, known in self.tracker.known.items() if n not in self.numbers.values()})
            number = self.tracker.note(points, unseen.touched(points, self.within_mm))
        is_whole = found.is_whole
        if is_whole is None:
            lesion = self.later.points.get(own or 0) if found.is_gain else self.earlier.points.get(then or 0)
            is_mostly = lesion is None or changed.contacts(lesion, self.within_mm).total() >= WHOLE_SHARE * len(lesion)
            is_whole = is_mostly and number not in (self.earlier.points if found.is_gain else self.numbers.values())
            is_whole &= found.is_gain or now is None
        if is_whole and not found.is_gain and number:
            self.tracker.gone.add(number)
        kinds: tuple[Kind, Kind] = ("grown", "new") if found.is_gain else ("shrunk", "gone")
        return number, kinds[is_whole]


def _point_in(inside: np.ndarray, grid: Grid) -> np.ndarray:
    """The LPS position that lies deepest in a mask, on the slice that has most of it."""
    across, widest = slicing(grid)[0], np.zeros_like(inside)
    slices = np.moveaxis(inside, 2 - across, 0)
    at = np.count_nonzero(slices, axis=(1, 2)).argmax()
    np.moveaxis(widest, 2 - across, 0)[at] = slices[at]
    spacing_mm = np.where(np.arange(3) == across, grid.extent_mm.max(), grid.spacing_mm)
    return grid.positions_mm(deepest_voxel(widest, tuple(spacing_mm))[::-1])


def _uid(result: Result, number: int, centre_ras_mm: tuple[float, ...]) -> str:
    """Make a DICOM UID for a lesion, from the visit and the place at which a mask first had it."""
    return f"2.25.{int(digest([result.fingerprints, result.case, number, centre_ras_mm])[:32], 16)}"
