"""The organiser's view of a review: its summary, and a model that has learnt from it."""

from collections.abc import Callable
from pathlib import Path

from slicer.i18n import tr as _

from SlicerPrepAblation.bridge import controls, preferences
from SlicerPrepAblation.bridge.cards import read_card
from SlicerPrepAblation.bridge.jobs import Job
from SlicerPrepAblation.bridge.model_selector import ModelSelector
from SlicerPrepAblation.bridge.parameters import Parameters
from SlicerPrepAblation.bridge.runner import JobRunner
from SlicerPrepAblation.bridge.schemes import scheme_of_record
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.models.locations import DEFAULT_MODEL, bundled_models
from SlicerPrepAblation.research.reader_study.packet import KEY, reading
from SlicerPrepAblation.storage.file_names import REPORT


class ResultSection:
    """The organiser's controls for summarising a review, exporting its masks and fine-tuning on them."""

    def __init__(self, runner: JobRunner, parameters: Parameters) -> None:
        self._runner, button = runner, runner.button
        self._folder: Path | None = None
        self._shares: list[Path] = []
        self._outcomes: dict[str, dict] = {}
        self._summary, self._verdict = controls.text_label("summary"), controls.text_label("verdict")
        self._report = button(
            _("Report"), "report", _("Open the whole summary in a browser"), lambda: self._open("summary")
        )
        summarising = controls.row(
            button(_("Summarise"), "summarise", _("Unblind the ratings so far, or count the causes"), self._summarise),
            self._report,
            button(
                _("Add copy…"), "add_copy", _("A raters' folder that was moved, or a copy that came back"), self._add
            ),
            button(
                _("Export cohort…"), "export", _("Write the accepted and corrected masks as a cohort"), self._export
            ),
        )
        self._model = ModelSelector(runner, lambda: None)
        parameters.keep_combo(self._model.device_box)
        self._steps = controls.text_box("steps", _("The budget in optimisation steps"), _("The usual for fine-tuning"))
        self._scores = controls.table("scores", _("Dice of the cases that were kept out of the training"))
        self._scores.setProperty("minimumHeight", 130)
        self._judgement = controls.column(
            self._verdict,
            self._scores,
            controls.row(
                button(
                    _("Report"),
                    "comparison",
                    _("Open the whole comparison in a browser"),
                    lambda: self._open("retrain"),
                ),
                button(_("Adopt"), "adopt", _("Put the fine-tuned model in the lists of models"), self._adopt),
            ),
        )
        tuning, layout = controls.form()
        layout.addRow(self._model.widget)
        layout.addRow(_("Steps:"), self._steps)
        tip = _("Fine-tune the model on the accepted and corrected masks, and score it on patients kept out of that")
        layout.addRow(button(_("Retrain and compare"), "retrain", tip, self._retrain))
        layout.addRow(self._judgement)
        layout.addRow(
            controls.section(_("Advanced"), controls.column(self._model.headline, self._model.advanced), collapsed=True)
        )
        self.widget = controls.column(
            controls.section(_("Summary"), controls.column(summarising, self._summary)),
            controls.section(_("Retrain"), tuning),
        )
        self.present(None)

    def present(self, folder: Path | None) -> None:
        """Show the controls for the review whose key is in `folder`, or hide them for `None`."""
        self._folder, self._shares, self._outcomes = folder, [], {}
        self._model.refresh(_usual_model(folder) if folder else "")
        self._update()

    def _update(self) -> None:
        summary, retrained = (self._outcomes.get(action) for action in ("summary", "retrain"))
        self.widget.setVisible(self._folder is not None)
        self._report.setEnabled(summary is not None)
        self._summary.setText("\n".join(summary["notices"] + summary["headlines"]) if summary else "")
        self._judgement.setVisible(retrained is not None)
        self._verdict.setText("\n".join([retrained["headline"], *retrained["notices"]]) if retrained else "")
        rows: dict[tuple[str, str], list[str]] = {}
        for score in retrained["scores"] if retrained else ():
            rows.setdefault((score["case"], score["region"]), []).append(f"{score['dice']:.3f}")
        cells = [[*names, *dice] for names, dice in rows.items()]
        controls.fill_table(self._scores, [_("Case"), _("Region"), _("Before"), _("After")], cells)

    def _run(self, action: str, options: list[str], on_end: Callable[[Job], None] | None = None) -> None:
        def keep(job: Job) -> None:
            if job.was_cancelled and action == "retrain":
                raise InputError(_("Cancelled. With the same masks and settings, fine-tuning goes on from there."))
            (self._outcomes[action],) = job.rows()
            self._update()

        self._outcomes.pop(action, None)
        self._update()
        shares = [f"--share={share}" for share in self._shares]
        self._runner.start(["review", action, str(self._folder), *shares, *options], on_end or keep)

    def _summarise(self) -> None:
        self._run("summary", [])

    def _retrain(self) -> None:
        if (steps := self._steps.property("text").strip()) and not steps.isdecimal():
            raise InputError(_("Give the steps as a whole number, or leave them empty."))
        budget = [f"--steps={steps}"] if steps else []
        self._run("retrain", [f"--from={self._model.model}", *budget, f"--device={self._model.device}"])

    def _export(self) -> None:
        if folder := controls.ask_for_folder(self.widget, _("Choose an empty folder"), preferences.results_folder()):
            self._run(
                "cohort",
                [f"--output={folder}"],
                lambda job: self._runner.show_status(
                    _("{rows} cases are in {folder}.").format(rows=len(job.rows()), folder=folder)
                ),
            )

    def _add(self) -> None:
        if folder := controls.ask_for_folder(self.widget, _("Choose a raters' folder"), preferences.results_folder()):
            self._shares = list(dict.fromkeys([*self._shares, folder]))
            self._runner.show_status("\n".join([_("Answers are now read from only:"), *map(str, self._shares)]))

    def _open(self, action: str) -> None:
        controls.open_file(Path(self._outcomes[action]["folder"]) / REPORT)

    def _adopt(self) -> None:
        model = Path(self._outcomes["retrain"]["model"])
        preferences.add_model(model)
        self._model.refresh()
        self._runner.show_status(
            _("{name} is now in the lists of models. It lies in {parent}.").format(name=model.name, parent=model.parent)
        )


def _usual_model(folder: Path) -> str:
    """The bundled model that segments what the review's masks show, if there is one."""
    with reading(folder / KEY) as key:
        scheme = scheme_of_record(key["regions"], key)
    return next((name for name in (DEFAULT_MODEL, *bundled_models()) if scheme.includes(read_card(name).scheme)), "")
