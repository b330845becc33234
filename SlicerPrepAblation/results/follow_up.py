"""`follow.json`: one patient's visits, their lesions and what changed. And a reader's decisions on those changes."""

import datetime
from pathlib import Path
from typing import Literal

from SlicerPrepAblation.core.labels import RegionKey
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.results.measured import read_measured
from SlicerPrepAblation.storage import file_names
from SlicerPrepAblation.storage.output_folder import numbered_folder
from SlicerPrepAblation.storage.schema import Schema, read_stored, write_stored

Kind = Literal["new", "grown", "shrunk", "gone"]
Verdict = Literal["accepted", "rejected"]
# The values of `change.nii.gz`.
CHANGE_LABELS: dict[Kind, int] = {"new": 1, "grown": 2, "shrunk": 3, "gone": 3}
_DECISIONS_FILE = "decisions.json"


class TrackedLesion(Schema):
    """A lesion of one visit's mask, with the number and the DICOM tracking UID that it has at every visit."""

    number: int
    uid: str
    volume_ml: float
    centre_ras_mm: tuple[float, ...]


class Change(Schema):
    """One place where a lesion has changed since the visit before.

    Attributes:
        number: Its number among the visit's changes, which is its value in `changes.nii.gz`.
        key: A digest of its scans and voxels, by which a decision finds it again.
        lesion: The number of its lesion, unless it is of a structure outside the main region.
        volume_ml: The volume of the changed voxels.
        before_ml: The region's volume in that lesion in the earlier mask. `after_ml` is that in the later one.
        change_ml: What it adds to the change of each region's volume.
        point_ras_mm: A point deep inside it, in the space of the later mask.
        sequence: The sequence that shows it best.
    """

    number: int
    key: str
    lesion: int | None
    kind: Kind
    region: RegionKey
    volume_ml: float
    before_ml: float
    after_ml: float
    change_ml: dict[RegionKey, float]
    point_ras_mm: tuple[float, ...]
    sequence: Sequence | None = None
    place: str = ""
    note: str = ""
    decision: Verdict | None = None
    reader: str = ""


class Comparison(Schema):
    """How a visit differs from the one before it.

    Attributes:
        sequence: The sequence that the visits were aligned on.
        to_earlier_ras: The 4 x 4 matrix from this visit's RAS positions to the earlier one's.
        change_ml: The change of each region that both visits can assess, before any change is rejected.
        volume_change_percent: That change without the rejected ones, as a share of the earlier volume.
        new_lesions: As the other counts, this leaves rejected changes out.
    """

    earlier: str
    sequence: Sequence
    to_earlier_ras: tuple[tuple[float, ...], ...]
    edge_agreement: float
    change_ml: dict[RegionKey, float]
    changes: tuple[Change, ...]
    volume_change_percent: dict[RegionKey, float | None] = {}  # noqa: RUF012 (pydantic copies a default)
    new_lesions: int = 0
    enlarged_lesions: int = 0
    shrunk_lesions: int = 0

    @property
    def standing(self) -> list[Change]:
        """The changes that nobody has rejected."""
        return [change for change in self.changes if change.decision != "rejected"]


class Threshold(Schema):
    """A threshold of RANO that was crossed, in words, and the case that it was measured against."""

    text: str
    since: str
    is_rise: bool


class FollowedVisit(Schema):
    """One visit. `folder` holds the mask that was used, and is relative to the record.

    `lesions` are in the order of that result's. `thresholds` are the `crossed` ones as the report words them,
    and `not_judged` says which could not be looked for.
    """

    case: str
    date: datetime.date | None
    study: str | None
    folder: str
    correction: int | None
    sequences: tuple[Sequence, ...]
    volumes_ml: dict[RegionKey, float | None]
    lower_bounds: tuple[RegionKey, ...] = ()
    sum_of_products_mm2: float | None = None
    lesions: tuple[TrackedLesion, ...]
    comparison: Comparison | None = None
    crossed: tuple[Threshold, ...] = ()
    thresholds: tuple[str, ...] = ()
    not_judged: str = ""
    warnings: tuple[str, ...] = ()

    @property
    def title(self) -> str:
        """What a reader knows the visit by."""
        return self.date.isoformat() if self.date else self.case


class FollowUp(Schema):
    """The content of `follow.json`.

    `key` is a digest of the masks, scans, options and code that it was made from. `files` has the SHA-256 of the files
    that no decision changes. `lapsed_decisions` counts those whose change is no longer found as it was.
    """

    format_version: Literal[1] = 1
    patient: str
    model: str
    regions: dict[RegionKey, str]
    is_glioma: bool
    repeatability_percent: float
    visits: tuple[FollowedVisit, ...]
    warnings: tuple[str, ...] = ()
    lapsed_decisions: int = 0
    created: str
    key: str
    files: dict[str, str]

    @property
    def all_warnings(self) -> tuple[str, ...]:
        """The warnings about the comparisons and about the decisions."""
        lapsed = (
            f"{self.lapsed_decisions} earlier decision(s) no longer apply, as those changes now differ or are gone. "
            "Review the changes that have no decision."
        )
        return (*self.warnings, lapsed) if self.lapsed_decisions else self.warnings


class Decision(Schema):
    """A reader's verdict on the change that has `key`, and that was number `number` of `case` when it was given."""

    case: str
    number: int
    key: str
    verdict: Verdict


class Decisions(Schema):
    """The verdicts that one reader gave at one time."""

    format_version: Literal[1] = 1
    reader: str
    created: str
    decisions: tuple[Decision, ...]


def read_follow_up(folder: Path) -> FollowUp:
    """Read the record in a patient's folder."""
    return read_stored(FollowUp, folder / file_names.FOLLOW_UP)


def followed_folders(folder: Path) -> list[Path]:
    """List the folders of the results or corrections that a patient's visits were followed with, in order."""
    return [folder / visit.folder for visit in read_follow_up(folder).visits]


def tracked_lesions(folder: Path) -> tuple[TrackedLesion, ...] | None:
    """Return the lesions of a result or a correction with their numbers over time, if that mask was followed."""
    folder = folder.resolve()
    for patient in folder.parents[:3]:
        if (patient / file_names.FOLLOW_UP).is_file():
            for visit in read_follow_up(patient).visits:
                if patient / visit.folder == folder and _has_these_lesions(folder, visit):
                    return visit.lesions
    return None


def _has_these_lesions(folder: Path, visit: FollowedVisit) -> bool:
    """Tell whether a folder still holds the mask that was followed, which `segment` may since have replaced."""
    lesions = read_measured(folder)[0].lesions or ()
    return [(one.volume_ml, one.centre_ras_mm) for one in lesions] == [
        (one.volume_ml, one.centre_ras_mm) for one in visit.lesions
    ]


def add_decisions(folder: Path, decisions: Decisions) -> None:
    """Store decisions in the next `decisions/NNN` of a patient's folder."""
    with numbered_folder(folder / file_names.DECISIONS) as (_, draft):
        write_stored(decisions, draft / _DECISIONS_FILE)


def stored_decisions(folder: Path) -> list[Decisions]:
    """Read all the decisions in a patient's folder, the oldest first."""
    paths = [one for one in folder.glob(f"{file_names.DECISIONS}/*/{_DECISIONS_FILE}") if one.parent.name.isdecimal()]
    return [read_stored(Decisions, path) for path in sorted(paths, key=lambda path: int(path.parent.name))]


def reviewed(record: FollowUp, decisions: list[Decisions]) -> FollowUp:
    """Put the latest decision on each change into a record, and work out the figures that depend on them."""
    latest = {(one.case, one.key): (one.verdict, own.reader) for own in decisions for one in own.decisions}
    visits = [record.visits[0]]
    for visit in record.visits[1:]:
        assert visit.comparison
        changes = []
        for change in visit.comparison.changes:
            verdict, reader = latest.pop((visit.case, change.key), (None, ""))
            changes.append(change.model_copy(update={"decision": verdict, "reader": reader}))
        comparison = _counted(visit.comparison.model_copy(update={"changes": tuple(changes)}), visits[-1], visit)
        comparisons = {one.case: one.comparison for one in visits} | {visit.case: comparison}
        thresholds = tuple(_worded(threshold, comparisons) for threshold in visit.crossed)
        visits.append(visit.model_copy(update={"comparison": comparison, "thresholds": thresholds}))
    lapsed = sum(case in {visit.case for visit in visits} for case, _ in latest)
    return record.model_copy(update={"visits": tuple(visits), "lapsed_decisions": lapsed})


def _counted(comparison: Comparison, earlier: FollowedVisit, later: FollowedVisit) -> Comparison:
    def count(*kinds: Kind) -> set[int]:
        return {change.lesion or -change.number for change in comparison.standing if change.kind in kinds}

    percents: dict[RegionKey, float | None] = dict.fromkeys(later.volumes_ml)
    for region, change_ml in comparison.change_ml.items():
        rejected_ml = sum(one.change_ml.get(region, 0) for one in comparison.changes if one.decision == "rejected")
        if before_ml := earlier.volumes_ml[region]:
            percents[region] = max(round(100 * (change_ml - rejected_ml) / before_ml, 1) + 0.0, -100.0)
    counts = {
        "new_lesions": len(count("new")),
        "enlarged_lesions": len(count("grown") - count("new")),
        "shrunk_lesions": len(count("shrunk", "gone")),
    }
    return comparison.model_copy(update={"volume_change_percent": percents, **counts})


def _worded(threshold: Threshold, comparisons: dict[str, Comparison | None]) -> str:
    """Add a caution to a threshold if no change in its direction stands since the visit that it is measured against."""
    since = list(comparisons.values())[list(comparisons).index(threshold.since) + 1 :]
    if any((change.kind in ("new", "grown")) == threshold.is_rise for one in since if one for change in one.standing):
        return threshold.text
    return f"{threshold.text} That rests on the masks alone: the scans show no such change, or it was rejected."
