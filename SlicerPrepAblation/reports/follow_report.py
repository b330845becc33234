"""The report of one patient's visits: what changed, volumes against date, and the pictures of each change."""

import math
from typing import NamedTuple

import numpy as np

from SlicerPrepAblation.core.labels import NOT_ASSESSABLE, RegionKey
from SlicerPrepAblation.core.text import in_words
from SlicerPrepAblation.evaluation.changes import REPEATABILITY_PERCENT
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
        repeatability=REPEATABILITY_PERCENT,
    )


def summary(record: FollowUp, earlier: FollowedVisit, later: FollowedVisit) -> str:
    """Say what has changed at a visit, in sentences that can be pasted."""
    found = later.comparison
    assert found
    counts = {"new": found.new_lesions, "enlarged": found.enlarged_lesions, "shrunk or gone": found.shrunk_lesions}
    lesions = in_words([f"{count} {kind}" for kind, count in counts.items()])
    since = f" ({(later.date - earlier.date).days} days)" if later.date and earlier.date else ""
    sentences = [f"Lesions at {later.title}, compared with {earlier.title}{since}: {lesions}."]
    for key, percent in found.volume_change_percent.items():
        if percent is None:
            change = f"from {_volume(earlier, key)} to {_volume(later, key)} mL"
            change = change if key in found.change_ml else "can't be compared"
        elif abs(percent) < REPEATABILITY_PERCENT:
            change = "no change seen"
        else:
            change = f"{percent:+.0f}%"
        sentences.append(f"{record.regions[key]} volume: {change}.")
    return " ".join(sentences)


def millilitres(volume_ml: float) -> str:
    """Write a volume with as many decimals as its size calls for."""
    return f"{volume_ml:.{1 if volume_ml >= 1 else 2 if volume_ml else 0}f}"


def _volume(visit: FollowedVisit, region: RegionKey) -> str:
    if (volume_ml := visit.volumes_ml.get(region)) is None:
        return NOT_ASSESSABLE
    return "≥ " * (region in visit.lower_bounds) + millilitres(volume_ml)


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
        cells = {lesion.number: millilitres(max(lesion.volume_ml, 0.01)) for lesion in visit.lesions}
        changes = visit.comparison.standing if visit.comparison else []
        for number in {change.lesion for change in changes if change.lesion}:
            kinds = dict.fromkeys(change.kind for change in changes if change.lesion == number)
            cells[number] = f"{cells.get(number, '')} ({', '.join(kinds)})".lstrip()
        for number, cell in cells.items():
            rows.setdefault(number, [""] * len(record.visits))[at] = cell
    return dict(sorted(rows.items()))
