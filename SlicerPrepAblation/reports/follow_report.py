"""The report of one patient's visits: what changed, volumes against date, and the pictures of each change."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from SlicerPrepAblation.core.label_schemes import TC, WT
from SlicerPrepAblation.core.labels import RegionKey
from SlicerPrepAblation.core.text import in_words
from SlicerPrepAblation.evaluation.changes import NOTABLE_GAP_PERCENT
from SlicerPrepAblation.reports import findings
from SlicerPrepAblation.reports.follow_pictures import COLOURS
from SlicerPrepAblation.reports.pages import render_page
from SlicerPrepAblation.reports.slices import Picture
from SlicerPrepAblation.results.follow_up import FollowedVisit, FollowUp

# The plotted area of a chart, in the units of its SVG.
_LEFT, _RIGHT, _TOP, _BOTTOM = 70, 300, 30, 130
_LABEL_WIDTH = 70


class Point(NamedTuple):
    """A visit in a chart. One that lies too near a labelled one has no `title`."""

    x: float
    y: float
    value: str
    title: str


def follow_report(record: FollowUp, pictures: dict[str, list[Picture]]) -> str:
    """Make the page of a patient's visits. `pictures` has those of each change, by its key."""
    pairs = list(zip(record.visits, record.visits[1:], strict=False))[::-1]
    return render_page(
        "follow.html",
        record=record,
        pairs=[(earlier, later, summary(record, earlier, later)) for earlier, later in pairs],
        charts={name: points for key, name in record.regions.items() if (points := _points(record.visits, key))},
        lesions=_lesion_rows(record),
        pictures=pictures,
        colours=COLOURS,
        millilitres=millilitres,
        volume=_volume,
        change_of=partial(_change, record),
    )


def summary(record: FollowUp, earlier: FollowedVisit, later: FollowedVisit) -> str:
    """Say what has changed at a visit, in sentences that can be pasted."""
    found = later.comparison
    assert found
    counts = {"new": found.new_lesions, "enlarged": found.enlarged_lesions, "shrunk or gone": found.shrunk_lesions}
    lesions = in_words([f"{count} {kind}" for kind, count in counts.items()])
    since = f" ({(later.date - earlier.date).days} days)" if later.date and earlier.date else ""
    sentences = [f"Lesions at {later.title}, compared with {earlier.title}{since}: {lesions}."]
    gained, lost = ({one.lesion for one in found.standing if one.kind in kinds} for kinds in (("grown",), ("shrunk",)))
    if mixed := sorted(filter(None, gained & lost)):
        sentences.append(
            f"Counted as both enlarged and shrunk, in different parts: lesion {in_words([*map(str, mixed)])}."
        )
    if unmasked := {one.lesion for one in found.standing if one.kind == "new" and not one.after_ml}:
        sentences.append(f"Of the new ones, the mask lacks {len(unmasked)}, seen only by comparing the scans.")
    sentences += [f"{record.regions[key]} volume: {_change(record, earlier, later, key)}." for key in later.volumes_ml]
    percents = [percent for percent in found.volume_change_percent.values() if percent]
    low, high = min(percents, default=0), max(percents, default=0)
    if min(-low, high) >= record.repeatability_percent / 2 and max(-low, high) >= record.repeatability_percent:
        sentences.append("The regions change in opposite directions, which errors in the masks can cause: check both.")
    return " ".join(sentences)


def _change(record: FollowUp, earlier: FollowedVisit, later: FollowedVisit, region: RegionKey) -> str:
    """Word a region's change of volume. It is uncertain if the two whole masks tell another story."""
    assert later.comparison
    before, after = earlier.volumes_ml.get(region), later.volumes_ml.get(region)
    if before is None or after is None:
        return "can't be compared"
    if (percent := later.comparison.volume_change_percent[region]) is None:
        return f"from none to {millilitres(after)} mL" if after else "none"
    plain, is_stable = 100 * (after / before - 1), abs(percent) < record.repeatability_percent
    if abs(plain - percent) > NOTABLE_GAP_PERCENT or (plain * percent < 0 and not is_stable):
        return f"uncertain, {plain:+.0f}% by the masks and {percent:+.0f}% where the scans have changed"
    if is_stable:
        return (
            f"within {record.repeatability_percent:.0f}%, the repeatability ({percent:+.1f}%)" if percent else "stable"
        )
    return f"{percent:+.0f}%"


def millilitres(volume_ml: float | None, is_lower_bound: bool = False) -> str:
    """Write a volume with as many decimals as its size calls for."""
    return findings.millilitres(volume_ml, is_lower_bound, decimals=2 if volume_ml and volume_ml < 1 else 1)


def _volume(visit: FollowedVisit, region: RegionKey) -> str:
    return millilitres(visit.volumes_ml.get(region), region in visit.lower_bounds)


def _points(visits: tuple[FollowedVisit, ...], region: RegionKey) -> list[Point]:
    """Place a region's volumes in a chart that starts at 0 mL. Visits without dates are evenly spaced."""
    days = [visit.date.toordinal() if visit.date else n for n, visit in enumerate(visits)]
    days = days if days[0] < days[-1] else list(range(len(visits)))
    highest = max(visit.volumes_ml.get(region) or 0 for visit in visits) or 1
    points, labelled = [], math.inf
    for visit, x in zip(visits[::-1], np.interp(days[::-1], (days[0], days[-1]), (_LEFT, _RIGHT)), strict=True):
        if (volume_ml := visit.volumes_ml.get(region)) is not None:
            has_room = labelled - x >= _LABEL_WIDTH
            labelled = x if has_room else labelled
            y = _BOTTOM + (_TOP - _BOTTOM) * volume_ml / highest
            labels = (_volume(visit, region), visit.date.isoformat() if visit.date else visit.case[-12:])
            points.append(Point(round(x, 1), round(y, 1), *(labels if has_room else ("", ""))))
    return points[::-1]


def _lesion_rows(record: FollowUp) -> dict[int, list[str]]:
    """Each lesion's volume in each visit's mask, with what the scans showed of it there."""
    rows: dict[int, list[str]] = {}
    for at, visit in enumerate(record.visits):
        only_core = " on the T1CE alone" * (visit.volumes_ml.get(WT, 0) is None and TC in visit.volumes_ml)
        cells = {lesion.number: millilitres(lesion.volume_ml) + only_core for lesion in visit.lesions}
        changes = visit.comparison.standing if visit.comparison else []
        for number in {change.lesion for change in changes if change.lesion}:
            kinds = dict.fromkeys(
                f"{change.region} {change.kind}" if len(record.regions) > 1 else change.kind
                for change in changes
                if change.lesion == number
            )
            cells[number] = f"{cells.get(number, '')} ({', '.join(kinds)})".lstrip()
        for number, cell in cells.items():
            rows.setdefault(number, [""] * len(record.visits))[at] = cell
    return dict(sorted(rows.items()))
