"""One visit against the one before it, in the scene: both scans, their difference, the changes and a chart."""

import datetime
from pathlib import Path

import SimpleITK as sitk
import slicer
from slicer.i18n import tr as _

from PrepAblationFollowLib.follow_up import REJECTED, FollowUp
from SlicerPrepAblation.bridge import charts, hierarchy, nodes, scene, tasks, views
from SlicerPrepAblation.bridge.scene import Node
from SlicerPrepAblation.bridge.tasks import Task
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.storage import file_names

_MARK = "PrepAblation.Comparison"
# Of the earlier scan, the later one and their difference. Normal tissue has the value 1.
_WINDOWS = ((0.0, 2.3), (0.0, 2.3), (-0.6, 0.6))
# As in the report.
_COLOURS = {"new": (230, 75, 53), "grown": (230, 159, 0), "shrunk": (86, 180, 233), "gone": (86, 180, 233)}
_GREY = (0.55, 0.55, 0.55)
_DAYS_IN_A_MONTH = 365.25 / 12
_CLOSE_UP_MM = 120


def remove_all() -> None:
    """Remove the nodes of any comparison from the scene, also those of one that was saved with it."""
    for node in [one for one in slicer.util.getNodesByClass("vtkMRMLNode") if one.GetAttribute(_MARK)]:
        if node.IsA("vtkMRMLDisplayableNode"):
            nodes.remove(node)
        else:
            slicer.mrmlScene.RemoveNode(node)


class Comparison:
    """The nodes that show a visit's changes. `load` makes them, in place of any other comparison's."""

    def __init__(self, followed: FollowUp, case: str, images: dict[str, list[sitk.Image]], folder: Path) -> None:
        self.followed, self.case = followed, case
        visit, study = followed.visit(case), hierarchy.study_item(followed.study_uid(case))
        titles = (
            _("Before: {date}").format(date=date_of(followed.visit(visit["comparison"]["earlier"]))),
            _("After: {date}").format(date=date_of(visit)),
            _("Difference:"),
        )
        self._by_sequence = {
            sequence: list(map(_new_scan, own, [f"{title} {sequence.upper()}" for title in titles], _WINDOWS))
            for sequence, own in images.items()
        }
        self._scans = [scan for own in self._by_sequence.values() for scan in own]
        self._masks, self._chart = [], _volume_chart(followed)
        if self.changes:
            name = f"{hierarchy.node_prefix(study)} changes"
            self._masks.append(nodes.load_outline(folder / file_names.CHANGE_NUMBERS, name, self._scans[1], _GREY))
        for node in (made := [*self._scans, *self._masks, *charts.connected_components(self._chart)]):
            node.SetAttribute(_MARK, "1")
            node.SetAttribute(scene.OURS, "1")
        hierarchy.file_under(study, made)

    @classmethod
    def load(cls, followed: FollowUp, case: str) -> Task["Comparison"]:
        """Bring a later visit's comparison into the scene, under that visit's study."""
        visit = followed.visit(case)
        folder, compared = followed.folder / visit["folder"].partition("/")[0], visit["comparison"]
        files = {compared["sequence"]: file_names.CHANGE_SCANS}
        for change in compared["changes"]:
            files.setdefault(change["sequence"], file_names.CHANGE_T1CE_SCANS)
        try:
            images = yield from tasks.in_thread(
                lambda: {key: [nodes.read_image(folder / name) for name in names] for key, names in files.items()}
            )
        except RuntimeError as error:
            message = _("The scans in {folder} could not be read. Check its drive, and follow again.")
            raise InputError(message.format(folder=folder)) from error
        remove_all()
        return cls(followed, case, images, folder)

    @property
    def changes(self) -> list[dict]:
        return self.followed.visit(self.case)["comparison"]["changes"]

    @property
    def is_in_views(self) -> bool:
        """Whether its nodes are still in the scene, and no other scan has taken their place."""
        return all(map(scene.is_present, (*self._scans, *self._masks))) and views.shows_only(self._scans)

    def show(self) -> None:
        """Fill the views."""
        views.compare(self._scans[:3], self._masks, self._chart)

    def leave(self) -> None:
        """Put the later scan in every view, as three scans in three planes would mislead."""
        if self.is_in_views:
            views.show(self._scans[1], self._masks, reset=True)

    def draw_outlines(self, region: str, *, are_shown: bool) -> None:
        """Outline one region's changes in the colour of their kind, or in grey if they were rejected."""
        by_number = {change["number"]: change for change in self.changes}
        for mask in self._masks:
            mask.SetDisplayVisibility(are_shown)
            for segment_id in nodes.segment_ids(mask):
                segment = mask.GetSegmentation().GetSegment(segment_id)
                change = by_number[segment.GetLabelValue()]
                mask.GetDisplayNode().SetSegmentVisibility(segment_id, change["region"] == region)
                is_rejected = self.followed.decision(self.case, change) == REJECTED
                segment.SetName(self.followed.title_of(change))
                segment.SetColor(*(_GREY if is_rejected else (byte / 255 for byte in _COLOURS[change["kind"]])))

    def go_to(self, change: dict, *, close_up: bool) -> None:
        """Centre the views on a change, in the sequence that shows it. `close_up` also zooms in."""
        views.exchange(self._by_sequence[change["sequence"]])
        if close_up:
            views.zoom(_CLOSE_UP_MM + 10 * change["volume_ml"] ** (1 / 3))
        views.centre_on(change["point_ras_mm"])
        views.mark(change["point_ras_mm"])


def _new_scan(image: sitk.Image, name: str, window: tuple[float, float]) -> Node:
    scan = nodes.new_volume(image, name, window)
    scan.SetName(name)  # Slicer numbers a name that was used before, even if that node is gone.
    return scan


def date_of(visit: dict) -> str:
    """A visit's date, or its case's name if it has none."""
    return visit["date"] or visit["case"]


def _volume_chart(followed: FollowUp) -> Node:
    """Plot each region's volume against the time since the first visit, from zero up."""
    visits, series = followed.visits, {}
    if all(visit["date"] for visit in visits):
        dates = [datetime.date.fromisoformat(visit["date"]) for visit in visits]
        times = [(date - dates[0]).days / _DAYS_IN_A_MONTH for date in dates]
        title = _("Months since {date}").format(date=dates[0])
    else:
        times, title = [float(number) for number, _visit in enumerate(visits, 1)], _("Visit")
    for region, name in followed.record["regions"].items():
        points = [(time, one["volumes_ml"].get(region), date_of(one)) for time, one in zip(times, visits, strict=True)]
        if known := [point for point in points if point[1] is not None]:
            series[name] = dict(zip(("x", "y", "label"), zip(*known, strict=True), strict=True))
    chart = charts.new_chart(_("Volume over time"), title, _("Volume (mL)"), series, lines=True, markers=True)
    chart.SetYAxisRangeAuto(False)
    chart.SetYAxisRange(0, 1.35 * max((max(one["y"]) for one in series.values()), default=0) or 1)
    return chart
