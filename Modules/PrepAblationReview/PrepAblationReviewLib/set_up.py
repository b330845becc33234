"""The organiser's controls for creating a reading study or a queue."""

import json
from collections.abc import Callable
from pathlib import Path

from SlicerPrepAblation.bridge import controls, installation, preferences
from SlicerPrepAblation.bridge.file_chooser import COHORT_SUFFIXES, FileChooser
from SlicerPrepAblation.bridge.process import Job
from SlicerPrepAblation.bridge.runner import JobRunner
from SlicerPrepAblation.data import file_names
from SlicerPrepAblation.data.choices import DEFAULT_AGREEMENT
from SlicerPrepAblation.data.labels import REGION_NAMES
from SlicerPrepAblation.errors import InputError
from SlicerPrepAblation.models.locations import bundled_models


class SetUp:
    """`on_created` gets the key's folder."""

    def __init__(self, runner: JobRunner, on_created: Callable[[Path], None]) -> None:
        self._runner, self._on_created, button = runner, on_created, runner.button
        self._sources: dict[str, tuple[str, str]] = {}
        self._cohort = FileChooser(runner, "cohort", "The table of cases", "Choose…", COHORT_SUFFIXES, self._update)
        self._adder = controls.combo_box("add_source", "Add a source of masks. A study's folder adds each of its arms")
        runner.on(self._adder.activated, self._add)
        self._table = controls.table("sources", "The sources of masks, whose names raters of a study never see")
        self._table.setProperty("minimumHeight", 110)
        self._table.setProperty("maximumHeight", 130)
        self._remove = button(
            "Remove", "remove_source", "Take the selected source, or the last, off the list", self._remove_source
        )
        self._raters = controls.text_box("raters", "Who will rate, with commas between", "Names, with commas between")
        self._align = controls.check_box(
            "Align the sequences", "align", "Turn this off for scans that are aligned already", checked=True
        )
        self._region = controls.combo_box("region", "The region in which the two masks are compared")
        regions = [(name, region.value) for region, name in REGION_NAMES.items()]
        controls.fill(self._region, [("Tumour core, or lesion", ""), *regions])
        self._below = controls.number_box("below", "Queue cases with a lower Dice", DEFAULT_AGREEMENT, (0.01, 1), 2)
        self._create = button(
            "Create reading study…", "create", "Asks for two new folders: the key's and the raters'", self._start_study
        )
        self._queue = button(
            "Queue disagreements…", "queue", "Of two sources, the worst first. Asks for a new folder", self._start_queue
        )
        self.widget, layout = controls.form()
        layout.addRow("Cohort:", self._cohort.widget)
        layout.addRow("Masks:", controls.row(self._adder, self._remove, stretch_first=True))
        layout.addRow(self._table)
        layout.addRow("Raters:", self._raters)
        layout.addRow(self._align)
        layout.addRow(self._create)
        layout.addRow("Dice under:", controls.row(self._below, self._region))
        layout.addRow(self._queue)
        self._update()

    def forget(self) -> None:
        self._sources.clear()
        self._cohort.choose(None)
        self._update()

    def _update(self) -> None:
        kinds = [
            ("Add…", ""),
            ("Manual: the cohort's own", "cohort"),
            ("Manual: a table…", "table"),
            ("Manual: a folder…", "manual"),
            ("Automatic: a folder of results or masks, a study or a model…", "automatic"),
        ]
        controls.fill(self._adder, kinds + [(f"Automatic: the model {name}", f":{name}") for name in bundled_models()])
        rows = [[name, kind, Path(address).name] for name, (kind, address) in self._sources.items()]
        controls.fill_table(self._table, ["Source", "Kind", "From"], rows)
        self._remove.setEnabled(bool(rows))
        self._create.setEnabled(bool(self._cohort.path and rows))
        self._queue.setEnabled(bool(self._cohort.path) and len(rows) == 2)

    def _add(self) -> None:
        wish = controls.chosen_key(self._adder)
        self._update()
        if wish.startswith(":"):
            self._list(wish[1:], "automatic", wish[1:])
        elif wish == "cohort":
            if self._cohort.path is None:
                raise InputError("Choose the cohort first.")
            self._list("reference", "manual", str(self._cohort.path))
        elif wish == "table":
            if table := controls.ask_for_file(self.widget, "Choose the table of masks", "Tables", COHORT_SUFFIXES):
                self._list(table.stem, "manual", str(table))
        elif wish and (
            folder := controls.ask_for_folder(self.widget, "Choose the masks", preferences.results_folder())
        ):
            if (folder / file_names.STUDY).is_file():
                for arm in json.loads((folder / file_names.STUDY).read_bytes())["arms"]:
                    self._list(arm, wish, f"{folder}#{arm}")
            else:
                self._list(folder.name, wish, str(folder))

    def _list(self, name: str, kind: str, address: str) -> None:
        if (kind, address) not in self._sources.values():
            name = name.replace("=", " ")
            while name.casefold() in map(str.casefold, self._sources):
                name += "'"
            self._sources[name] = (kind, address)
        self._update()

    def _remove_source(self) -> None:
        del self._sources[list(self._sources)[self._table.currentRow()]]
        self._update()

    def _rater_options(self) -> list[str]:
        return [f"--rater={name.strip()}" for name in self._raters.property("text").split(",") if name.strip()]

    def _start_study(self) -> None:
        if not self._rater_options():
            raise InputError("Name at least one rater.")
        if (output := self._ask("the key, out of the raters' reach")) and (share := self._ask("the raters")):
            self._start(output, ["create", f"--share={share}"])

    def _start_queue(self) -> None:
        region = controls.chosen_key(self._region)
        if output := self._ask("the queue"):
            self._start(
                output, ["queue", f"--below={self._below.property('value')}", *[f"--region={region}"] * bool(region)]
            )

    def _ask(self, purpose: str) -> Path | None:
        return controls.ask_for_folder(
            self.widget, f"Choose an empty folder for {purpose}", preferences.results_folder()
        )

    def _start(self, output: Path, action: list[str]) -> None:
        installation.install_missing(installation.Needs.RESEARCH, ask=True)

        def on_end(job: Job) -> None:
            (made,) = job.rows()
            self._on_created(output)
            what = "Masks to rate" if action[0] == "create" else "Cases in the queue"
            lines = [f"{what}: {made['items']}. Raters open {made['share']}.", *made["notices"]]
            self._runner.say("\n".join(lines), is_problem=bool(made["notices"]))

        options = [f"--{kind}={name}={address}" for name, (kind, address) in self._sources.items()]
        options += [*self._rater_options(), *["--no-align"] * (not self._align.isChecked()), f"--output={output}"]
        self._runner.start("Starting", ["review", *action, str(self._cohort.path), *options, "--json"], on_end)
