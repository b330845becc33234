"""The second step: the volumes over time, each visit's changes, the report and the export."""

from collections.abc import Callable
from functools import partial

from slicer.i18n import tr as _

from PrepAblationFollowLib.change_list import ChangeList
from PrepAblationFollowLib.comparison import Comparison, date_of
from PrepAblationFollowLib.follow_up import FollowUp
from SlicerPrepAblation.bridge import controls, database
from SlicerPrepAblation.bridge.exporting import ExportOptions
from SlicerPrepAblation.bridge.parameters import Parameters
from SlicerPrepAblation.bridge.runner import JobRunner
from SlicerPrepAblation.bridge.tasks import Task
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.labels import NOT_ASSESSABLE

_VOLUMES_HEIGHT, _NOTES_HEIGHT = 88, 100


class ReviewStep:
    """The controls after a run. `comparison` is what the views show, or `None` while this step is closed."""

    def __init__(self, runner: JobRunner, parameters: Parameters, on_back: Callable[[], None]) -> None:
        self._runner, self._is_saving, button = runner, False, runner.button
        self.comparison: Comparison | None = None
        self._owner, self._notes = controls.text_label("owner"), controls.text_label("notes")
        self._owner.setStyleSheet("font-weight: bold")
        self._volumes = controls.short_table("volumes", _("The volumes of each visit's mask"), _VOLUMES_HEIGHT)
        self._shown = controls.combo_box("visit", _("The two visits in the views"))
        runner.on(self._shown.activated, self._on_visit)
        self._changes, self._options = ChangeList(runner, self._save_decisions), ExportOptions(parameters)
        self._exported = controls.combo_box("exported_visit", _("The visit to export"))
        runner.on(self._exported.activated, self.update)
        back = button(_("Other patient"), "back", _("Choose another patient, other visits or another model"), on_back)
        report = button(_("Report"), "report", _("Open the report on all visits"), self._open_report)
        self._export = button(
            _("Export…"), "export", _("Write this visit's mask, report and objects for a PACS"), self._on_export
        )
        self._idle_only = (back, report, self._export, self._shown, self._exported)
        self.widget = controls.column(
            controls.row(self._owner, back, stretch_first=True),
            self._volumes,
            self._shown,
            controls.scrolling(self._notes, _NOTES_HEIGHT),
            self._changes.widget,
            self._options.widget,
            controls.row(report, self._exported, self._export),
        )

    def opening(self, followed: FollowUp, case: str = "") -> Task[str]:
        """Show a visit against the one before it; by default the latest."""
        compared = [visit for visit in followed.visits if visit["comparison"]]
        if not compared:
            raise InputError("\n".join(_notes(followed, followed.visits[-1])))
        visit = next((one for one in compared if one["case"] == case), compared[-1])
        self.close()
        comparison = yield from Comparison.load(followed, visit["case"])
        comparison.show()
        yield None  # The views take their new size before they are zoomed.
        self.comparison = comparison
        self._owner.setText(database.patient_of(followed.study_uid(visit["case"])).title)
        entries = [(_pair(followed, one), one["case"]) for one in compared]
        controls.fill(self._shown, entries, visit["case"])
        controls.fill(self._exported, [(date_of(one), one["case"]) for one in followed.visits], visit["case"])
        self._changes.open(comparison)
        return ""

    def close(self) -> None:
        """Let go of the comparison."""
        self.comparison = None
        self._changes.open(None)

    def update(self) -> None:
        """Show the record as it now is, and enable the controls that can be used."""
        if not self.comparison:
            return
        followed = self.comparison.followed
        for widget in self._idle_only:
            widget.setEnabled(not self._runner.is_busy)
        self._changes.widget.setEnabled(self._is_saving or not self._runner.is_busy)
        self._changes.update()
        self._options.turn_to((followed.folder, controls.chosen_key(self._exported)))
        self._notes.setText("\n".join(_notes(followed, followed.visit(self.comparison.case))))
        regions = followed.record["regions"]
        rows = [[_dated(one), *(_volume(one, region) for region in regions)] for one in reversed(followed.visits)]
        controls.fill_table(self._volumes, [_("In mL"), *regions.values()], rows)

    @property
    def _followed(self) -> FollowUp:
        assert self.comparison
        return self.comparison.followed

    def _on_visit(self) -> None:
        self._runner.run(_("Loading the scans"), self.opening(self._followed, controls.chosen_key(self._shown)))

    def _save_decisions(self) -> None:
        def task(followed: FollowUp) -> Task[str]:
            try:
                yield from followed.save_decisions(self._options.reader)
            finally:
                self._is_saving = False
            return _("The decisions are saved, and are in the report.")

        if not self._is_saving:
            self._is_saving = True
            self._runner.run(_("Saving the decisions"), task(self._followed))

    def _open_report(self) -> None:
        controls.open_file(self._followed.report)

    def _on_export(self) -> None:
        export = partial(self._followed.export, controls.chosen_key(self._exported))
        if task := self._options.exporting(self._export, export):
            self._runner.run(_("Exporting"), task)


def _pair(followed: FollowUp, visit: dict) -> str:
    earlier = followed.visit(visit["comparison"]["earlier"])
    return _("{later} against {earlier}").format(later=date_of(visit), earlier=date_of(earlier))


def _dated(visit: dict) -> str:
    return _("{date}, corrected").format(date=date_of(visit)) if visit["correction"] else date_of(visit)


def _volume(visit: dict, region: str) -> str:
    if (volume_ml := visit["volumes_ml"].get(region)) is None:
        return NOT_ASSESSABLE
    return "≥ " * (region in visit["lower_bounds"]) + f"{volume_ml:.{2 if volume_ml < 10 else 1}f}"


def _notes(followed: FollowUp, visit: dict) -> list[str]:
    """What the reader has to know about a visit: any study that was left out, thresholds, changes and warnings."""
    earlier = [followed.visit(visit["comparison"]["earlier"])] if visit["comparison"] else []
    is_below, summary = followed.record["is_glioma"] and not visit["thresholds"], followed.summaries.get(visit["case"])
    lapsed = _("{lapsed_decisions} earlier decision(s) no longer apply, as those changes now differ or are gone.")
    return [
        *(_("Left out: {failure}").format(failure=failure) for failure in followed.failures),
        *visit["thresholds"],
        *filter(None, [visit["not_judged"] or _("No threshold of RANO is crossed.") * is_below, summary]),
        *[lapsed.format(**followed.record)] * bool(followed.record["lapsed_decisions"]),
        *followed.record["warnings"],
        *(f"{date_of(one)}: {warning}" for one in (visit, *earlier) for warning in one["warnings"]),
    ]
