"""The module's panel: scans to examine, their audit, and the inverse-crime experiments on them."""

from collections.abc import Callable
from pathlib import Path

from PrepAblationAuditLib.findings import FindingsTable
from PrepAblationAuditLib.source_selector import SourceSelector
from SlicerPrepAblation.bridge import charts, controls, installation, preferences
from SlicerPrepAblation.bridge.installation import Needs
from SlicerPrepAblation.bridge.process import Job
from SlicerPrepAblation.bridge.runner import JobRunner
from SlicerPrepAblation.data import file_names
from SlicerPrepAblation.data.choices import RECONSTRUCTIONS
from SlicerPrepAblation.errors import InputError


class Panel:
    def __init__(self) -> None:
        self.runner = runner = JobRunner(self._update)
        self._source, self._findings = SourceSelector(runner, self._update), FindingsTable(runner)
        self._hint, self._notes = controls.text_label("hint"), controls.text_label("notes")
        self._audit = runner.button("Audit", "audit", "Look for earlier processing and duplicates", self._start_audit)

        self._methods = {
            name: controls.check_box(title, f"method_{name}", f"Reconstruct by {title}", checked=True)
            for name, title in RECONSTRUCTIONS.items()
        }
        self._padding = controls.check_box(
            "Zero-padding", "padding", "Pad by 1.25 to 2, at three densities", checked=True
        )
        self._jpeg = controls.check_box("JPEG", "jpeg", "Compress at the qualities 75, 50 and 20", checked=True)
        self._crimes = runner.button(
            "Run experiments", "crimes", "All of them take about ten minutes", self._start_crimes
        )
        experiments = controls.column(
            controls.row(*self._methods.values()), controls.row(self._padding, self._jpeg), self._crimes
        )

        self._inputs = controls.column(
            controls.section("Scans", self._source.widget),
            self._hint,
            self._audit,
            controls.section("How processing flatters reconstruction", experiments),
        )
        report = runner.button("Report", "report", "Open the whole report in a browser", self._open_report)
        self._result = controls.section("Result", controls.column(self._notes, report, self._findings.widget))
        self.widget = controls.column(self._inputs, runner.widget, self._result)
        self._result.setVisible(False)
        self._output = Path()
        self.enter()

    def enter(self) -> None:
        with self.runner.reporting():
            self._source.refresh()

    def exit(self) -> None:
        """A job goes on while another module is open."""

    def cleanup(self) -> None:
        self.runner.cancel()

    def _update(self) -> None:
        self._hint.setText(self._source.obstacle)
        self._hint.setVisible(bool(self._source.obstacle))
        for button in (self._audit, self._crimes):
            button.setEnabled(not self._source.obstacle)
        self._inputs.setEnabled(not self.runner.is_busy)

    def _start_audit(self) -> None:
        installation.install_missing(Needs.RESEARCH, ask=True)
        self._start(["audit"], lambda rows: self._findings.present(rows, self._output))

    def _start_crimes(self) -> None:
        methods = [name for name, box in self._methods.items() if box.isChecked()]
        left_out = [
            option for option, box in (("--padding", self._padding), ("--quality", self._jpeg)) if not box.isChecked()
        ]
        if not methods or len(left_out) == 2:
            raise InputError("Tick at least one method and one experiment.")
        installation.install_missing(Needs.CRIMES, ask=True)
        self._start(["crimes", "--methods", *methods, *left_out], _plot)

    def _start(self, command: list[str], present: Callable[[list[dict]], None]) -> None:
        folder = preferences.new_run_folder()
        verb, *options = command

        def on_end(job: Job) -> None:
            rows, self._output = job.rows(), folder / verb
            self._notes.setText("\n\n".join(job.notes) or "No sign of earlier processing was found.")
            present(rows)
            self._findings.widget.setVisible(verb == "audit")
            self._result.setVisible(True)

        self._result.setVisible(False)
        self.runner.start(
            "Starting", [verb, str(self._source.stage(folder)), *options, f"--output={folder / verb}", "--json"], on_end
        )

    def _open_report(self) -> None:
        controls.open_file(self._output / file_names.REPORT)


def _plot(rows: list[dict]) -> None:
    """Padding's curves at a strong density, or JPEG's if only that was run."""
    is_padded = any(row["padding"] > 1 for row in rows)
    series: dict[str, dict[str, list]] = {}
    for row in rows:
        if row["density"] == "strong" and not (is_padded and row["quality"]):
            curve = series.setdefault(RECONSTRUCTIONS[row["method"]], {"x": [], "y": []})
            curve["x"].append(row["padding"] if is_padded else row["quality"] or 100)
            curve["y"].append(row["nrmse"])
    across = "Padding factor" if is_padded else "JPEG quality, with 100 for none"
    charts.show_chart(charts.new_chart("Error against the processed image", across, "NRMSE", series, lines=True))
