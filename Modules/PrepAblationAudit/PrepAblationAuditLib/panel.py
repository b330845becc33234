"""The module's panel: scans to examine, their audit, and the inverse-crime experiments on them."""

from collections.abc import Callable
from pathlib import Path

from slicer.i18n import tr as _

from PrepAblationAuditLib.findings import FindingsTable
from PrepAblationAuditLib.source_selector import SourceSelector
from SlicerPrepAblation.bridge import charts, controls, installation, preferences
from SlicerPrepAblation.bridge.jobs import Job
from SlicerPrepAblation.bridge.panel import BasePanel
from SlicerPrepAblation.bridge.parameters import Parameters
from SlicerPrepAblation.core.choices import RECONSTRUCTIONS
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.storage import file_names


class Panel(BasePanel):
    """The controls of PrepAblation Audit."""

    def __init__(self, parameters: Parameters) -> None:
        super().__init__()
        runner = self.runner
        self._source, self._findings = SourceSelector(runner, parameters, self.update), FindingsTable(runner)
        self._hint, self._notes = controls.text_label("hint"), controls.text_label("notes")
        self._audit = runner.button(
            _("Audit"), "audit", _("Look for earlier processing and duplicates"), self._start_audit
        )

        self._methods = {
            name: controls.check_box(
                title, f"method_{name}", _("Reconstruct by {title}").format(title=title), checked=True
            )
            for name, title in RECONSTRUCTIONS.items()
        }
        self._padding = controls.check_box(
            _("Zero-padding"), "padding", _("Pad by 1.25 to 2, at three densities"), checked=True
        )
        self._jpeg = controls.check_box("JPEG", "jpeg", _("Compress at the qualities 75, 50 and 20"), checked=True)
        self._crimes = runner.button(
            _("Run experiments"), "crimes", _("All of them take about ten minutes"), self._start_crimes
        )
        for box in (*self._methods.values(), self._padding, self._jpeg):
            parameters.keep_check(box)
        experiments = controls.column(*self._methods.values(), controls.row(self._padding, self._jpeg), self._crimes)

        self._inputs = controls.column(
            controls.section(_("Scans"), self._source.widget),
            self._audit,
            self._hint,
            controls.section(_("How processing flatters reconstruction"), experiments, collapsed=True),
        )
        report = runner.button(_("Report"), "report", _("Open the whole report in a browser"), self._open_report)
        self._result = controls.section(_("Result"), controls.column(self._notes, report, self._findings.widget))
        self.widget = controls.page(self._inputs, runner.widget, self._result)
        self._result.setVisible(False)
        self._output = Path()
        self._audited: object = None

    def enter(self) -> None:
        self._source.enter()

    def exit(self) -> None:
        self._source.exit()

    def cleanup(self) -> None:
        super().cleanup()
        self._source.exit()

    def update(self) -> None:
        controls.show_text(self._hint, self._source.obstacle)
        for button in (self._audit, self._crimes):
            button.setEnabled(not self._source.obstacle)
        self._result.setVisible(self._audited == self._source.chosen)
        self._inputs.setEnabled(not self.runner.is_busy)

    def _start_audit(self) -> None:
        self._start(["audit"], lambda rows: self._findings.present(rows, self._output))

    def _start_crimes(self) -> None:
        methods = [name for name, box in self._methods.items() if box.isChecked()]
        left_out = [
            option for option, box in (("--padding", self._padding), ("--quality", self._jpeg)) if not box.isChecked()
        ]
        if not methods or len(left_out) == 2:
            raise InputError(_("Tick at least one method and one experiment."))
        self._start(["crimes", "--methods", *methods, *left_out], _plot)

    def _start(self, command: list[str], present: Callable[[list[dict]], None]) -> None:
        verb, *options = command
        installation.install_for(verb)  # Before a folder is made for the run.
        folder = preferences.new_run_folder()

        def on_end(job: Job) -> None:
            rows, self._output = job.rows(), folder / verb
            self._notes.setText("\n\n".join(job.texts("note")) or _("No sign of earlier processing was found."))
            present(rows)
            self._findings.widget.setVisible(verb == "audit")
            self._audited = chosen

        chosen, self._audited = self._source.chosen, None
        self.runner.start(
            [verb, str(self._source.write_input(folder)), *options, f"--output={folder / verb}"],
            on_end,
        )

    def _open_report(self) -> None:
        controls.open_file(self._output / file_names.REPORT)


def _plot(rows: list[dict]) -> None:
    """Plot each method's error against the padding at a strong density, or else against the JPEG quality."""
    is_padded = any(row["padding"] > 1 for row in rows)
    series: dict[str, dict[str, list]] = {}
    for row in rows:
        if row["density"] == "strong" and not (is_padded and row["quality"]):
            curve = series.setdefault(RECONSTRUCTIONS[row["method"]], {"x": [], "y": []})
            curve["x"].append(row["padding"] if is_padded else row["quality"] or 100)
            curve["y"].append(row["nrmse"])
    across = _("Padding factor") if is_padded else _("JPEG quality, with 100 for none")
    charts.show_chart(charts.new_chart(_("Error against the processed image"), across, "NRMSE", series, lines=True))
