"""The organiser's view of a review: its summary, and a model that has learnt from it."""

from collections.abc import Callable
from pathlib import Path

from SlicerPrepAblation.bridge import controls, installation, preferences
from SlicerPrepAblation.bridge.model_selector import ModelSelector
from SlicerPrepAblation.bridge.process import Job
from SlicerPrepAblation.bridge.runner import JobRunner
from SlicerPrepAblation.data.file_names import REPORT
from SlicerPrepAblation.data.labels import Region
from SlicerPrepAblation.errors import InputError
from SlicerPrepAblation.models.locations import DEFAULT_MODEL
from SlicerPrepAblation.review.packet import KEY, reading


class ResultSection:
    def __init__(self, runner: JobRunner) -> None:
        self._runner, button = runner, runner.button
        self._folder: Path | None = None
        self._shares: list[Path] = []
        self._outcomes: dict[str, dict] = {}
        self._summary, self._verdict = controls.text_label("summary"), controls.text_label("verdict")
        self._report = button("Report", "report", "Open the whole summary in a browser", lambda: self._open("summary"))
        summarising = controls.row(
            button("Summarise", "summarise", "Unblind the ratings so far, or count the causes", self._summarise),
            self._report,
            button("Add copy…", "add_copy", "A raters' folder that was moved, or a copy that came back", self._add),
            button("Export cohort…", "export", "Write the accepted and corrected masks as a cohort", self._export),
        )
        self._model = ModelSelector(runner, lambda: None)
        self._steps = controls.text_box("steps", "The budget in optimisation steps", "The usual for fine-tuning")
        self._scores = controls.table("scores", "Dice of the cases that were kept out of the training")
        self._scores.setProperty("minimumHeight", 130)
        self._judgement = controls.column(
            self._verdict,
            self._scores,
            controls.row(
                button("Report", "comparison", "Open the whole comparison in a browser", lambda: self._open("retrain")),
                button("Adopt", "adopt", "Put the fine-tuned model in the lists of models", self._adopt),
            ),
        )
        tuning, layout = controls.form()
        layout.addRow(self._model.widget)
        layout.addRow("Steps:", self._steps)
        tip = "Fine-tune the model on the accepted and corrected masks, and score it on patients kept out of that"
        layout.addRow(button("Retrain and compare", "retrain", tip, self._retrain))
        layout.addRow(self._judgement)
        self.widget = controls.column(
            controls.section("Summary", controls.column(summarising, self._summary)),
            controls.section("Retrain", tuning),
        )
        self.present(None)

    def present(self, folder: Path | None) -> None:
        """`folder` holds the key."""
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
        controls.fill_table(self._scores, ["Case", "Region", "Before", "After"], cells)

    def _run(self, action: str, options: list[str], on_end: Callable[[Job], None] | None = None) -> None:
        installation.install_missing(installation.Needs.RESEARCH, ask=True)

        def keep(job: Job) -> None:
            if job.was_cancelled and action == "retrain":
                raise InputError("Cancelled. With the same masks and settings, fine-tuning goes on from there.")
            (self._outcomes[action],) = job.rows()
            self._update()

        self._outcomes.pop(action, None)
        self._update()
        shares = [f"--share={share}" for share in self._shares]
        self._runner.start(
            "Starting", ["review", action, str(self._folder), *shares, *options, "--json"], on_end or keep
        )

    def _summarise(self) -> None:
        self._run("summary", [])

    def _retrain(self) -> None:
        if (steps := self._steps.property("text").strip()) and not steps.isdecimal():
            raise InputError("Give the steps as a whole number, or leave them empty.")
        budget = [f"--steps={steps}"] if steps else []
        self._run("retrain", [f"--from={self._model.model}", *budget, f"--device={self._model.device}"])

    def _export(self) -> None:
        if folder := controls.ask_for_folder(self.widget, "Choose an empty folder", preferences.results_folder()):
            self._run(
                "cohort",
                [f"--output={folder}"],
                lambda job: self._runner.say(f"{len(job.rows())} cases are in {folder}."),
            )

    def _add(self) -> None:
        if folder := controls.ask_for_folder(self.widget, "Choose a raters' folder", preferences.results_folder()):
            self._shares = list(dict.fromkeys([*self._shares, folder]))
            self._runner.say("\n".join(["Answers are now read from only:", *map(str, self._shares)]))

    def _open(self, action: str) -> None:
        controls.open_file(Path(self._outcomes[action]["folder"]) / REPORT)

    def _adopt(self) -> None:
        model = Path(self._outcomes["retrain"]["model"])
        preferences.add_model(model)
        self._model.refresh()
        self._runner.say(f"{model.name} is now in the lists of models. It lies in {model.parent}.")


def _usual_model(folder: Path) -> str:
    with reading(folder / KEY) as key:
        return "ms" if key["regions"] == [Region.LESION] else DEFAULT_MODEL
