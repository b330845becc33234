"""Shows an experiment's results: the recommendation, each arm's verdict, and each case's Dice."""

import math

import slicer
from slicer.i18n import tr as _

from PrepAblationStudyLib.patient_view import PatientView
from PrepAblationStudyLib.results import Results
from SlicerPrepAblation.bridge import charts, controls
from SlicerPrepAblation.bridge.jobs import Job
from SlicerPrepAblation.bridge.runner import JobRunner
from SlicerPrepAblation.bridge.scene import Node, is_present
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.storage import file_names


class ResultSection:
    """The tables of results, with buttons for the report, for Slicer's own tables and plot, and for a paper's files."""

    def __init__(self, runner: JobRunner) -> None:
        self._runner = runner
        self._results: Results | None = None
        self._cases: list[str] = []
        self._shown: dict[str, list[Node]] = {}
        self.patient = PatientView(runner)
        self._advice, self._notices = controls.text_label("recommendation"), controls.text_label("notices")
        self._advice.setStyleSheet("font-weight: bold")
        self._region = controls.combo_box("region", _("The region that the tables and the plot are of"))
        self._verdicts = controls.table("verdicts", _("Each arm's mean Dice, and its difference from the baseline's"))
        self._patients = controls.table(
            "patients", _("Each case's Dice with the first seed, the worst first. Click one to open its masks")
        )
        runner.on(self._region.activated, self._fill)
        runner.on(self._patients.cellClicked, self._open_patient)
        buttons = controls.row(
            runner.button(_("Report"), "report", _("Open the whole report in a browser"), self._open_report),
            runner.button(
                _("Tables"), "tables", _("Put the comparison and all scores into Slicer tables"), self._show_tables
            ),
            runner.button(
                _("Plot"), "plot", _("Plot each case's Dice in every arm against the baseline's"), self._show_plot
            ),
        )
        self._saved = controls.text_label("saved_for_paper")
        for_paper = controls.row(
            runner.button(
                _("Save for a paper…"),
                "save_for_paper",
                _("Save the figures as PDF and SVG, the tables as LaTeX and CSV, and the methods"),
                self._save_for_paper,
            ),
            runner.button(
                _("Methods"), "methods", _("Open the methods paragraph with its references"), self._open_methods
            ),
        )
        content = controls.column(
            self._advice,
            self._notices,
            buttons,
            for_paper,
            self._saved,
            self._region,
            self._verdicts,
            self._patients,
            self.patient.widget,
        )
        self.widget = controls.section(_("Result"), content)
        self.present(None)

    def present(self, results: Results | None) -> None:
        """Show an experiment's results, or hide the section for `None`."""
        self._results = results
        self.widget.setVisible(results is not None)
        self.patient.forget()
        controls.show_text(self._saved, "")
        if results:
            self._advice.setText(results.record["recommendation"])
            self._notices.setText("\n".join(results.record["notices"]))
            controls.fill(self._region, [(region, region) for region in results.regions])
            self._fill()

    @property
    def results(self) -> Results:
        assert self._results
        return self._results

    def _fill(self) -> None:
        results, region = self.results, controls.chosen_key(self._region)
        verdicts = [
            [row["arm"], f"{row['n']:.0f}", _shown(row["mean"]), _interval(row), row["verdict"]]
            for row in results.comparisons
            if row["region"] == region
        ]
        controls.fill_table(self._verdicts, [_("Arm"), "n", _("Dice"), _("Difference"), _("Verdict")], verdicts)
        dice = results.dice(region)
        arms = sorted(results.arms, key=lambda arm: arm != results.baseline)
        self._cases = sorted(dice, key=lambda case: min(-1 if math.isnan(one) else one for one in dice[case].values()))
        rows = [[case, *(_shown(dice[case].get(arm, math.nan)) for arm in arms)] for case in self._cases]
        controls.fill_table(self._patients, [_("Case"), *arms], rows)

    def _open_patient(self) -> None:
        self.patient.open(self.results, self._cases[self._patients.currentRow()])

    def _open_report(self) -> None:
        controls.open_file(self.results.folder / file_names.REPORT)

    def _save_for_paper(self) -> None:
        experiment = self.results.folder
        if not (chosen := controls.ask_for_folder(self.widget, _("Choose where to save them"), experiment)):
            return
        folder = chosen / "paper" if chosen.resolve() == experiment.resolve() else chosen

        def on_end(job: Job) -> None:
            job.rows()
            saved = _("The figures, tables and methods are in {folder}.").format(folder=folder)
            controls.show_text(self._saved, " ".join([saved, *job.texts("warning")]))
            controls.open_file(folder)

        self._runner.start(["compare", str(experiment), f"--output={folder}"], on_end, _("Drawing the figures"))

    def _open_methods(self) -> None:
        if not (path := self.results.folder / file_names.METHODS).is_file():
            raise InputError(_("This experiment has no methods paragraph yet. Press Resume under Set-up to write it."))
        controls.open_file(path)

    def _show_tables(self) -> None:
        tables = [
            charts.new_table(
                f"{self.results.record['title']} {name}", {column: [row[column] for row in rows] for column in rows[0]}
            )
            for name, rows in (("Comparison", self.results.comparisons), ("Scores", self.results.scores))
        ]
        self._replace("tables", tables)
        charts.show_table(tables[0])

    def _show_plot(self) -> None:
        results, region = self.results, controls.chosen_key(self._region)
        dice = results.dice(region)
        series: dict[str, dict[str, list]] = {}
        for arm in results.arms:
            cases = [
                c
                for c, own in dice.items()
                if not math.isnan(own.get(arm, math.nan) + own.get(results.baseline, math.nan))
            ]
            if arm != results.baseline and cases:
                series[arm] = {
                    "x": [dice[c][results.baseline] for c in cases],
                    "y": [dice[c][arm] for c in cases],
                    "label": cases,
                }
        chart = charts.new_chart(f"{region} Dice", results.baseline, _("Each other arm"), series, lines=False)
        self._replace("plot", charts.connected_components(chart))
        charts.show_chart(chart)

    def _replace(self, kind: str, new: list[Node]) -> None:
        for node in filter(is_present, self._shown.get(kind, [])):
            slicer.mrmlScene.RemoveNode(node)
        self._shown[kind] = new


def _shown(value: float, form: str = ".3f") -> str:
    return "none" if math.isnan(value) else format(value, form)


def _interval(row: dict) -> str:
    difference, low, high = (_shown(row[name], "+.3f") for name in ("difference", "ci_low", "ci_high"))
    return "" if math.isnan(row["difference"]) else f"{difference} ({low}, {high})"
