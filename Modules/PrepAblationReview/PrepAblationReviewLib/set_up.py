"""The organiser's controls for creating a reader study or a queue."""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from slicer.i18n import tr as _

from SlicerPrepAblation.bridge import controls, preferences
from SlicerPrepAblation.bridge.cards import read_card
from SlicerPrepAblation.bridge.file_chooser import COHORT_SUFFIXES, FileChooser
from SlicerPrepAblation.bridge.jobs import Job
from SlicerPrepAblation.bridge.parameters import Parameters
from SlicerPrepAblation.bridge.runner import JobRunner
from SlicerPrepAblation.core.choices import DEFAULT_AGREEMENT
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.label_schemes import BUILT_IN
from SlicerPrepAblation.models.locations import bundled_models
from SlicerPrepAblation.storage import file_names


class SetUpSection:
    """The cohort, sources of masks and raters of a new review. `on_created` gets its key's folder."""

    def __init__(self, runner: JobRunner, parameters: Parameters, on_created: Callable[[Path], None]) -> None:
        self._runner, self._on_created, button = runner, on_created, runner.button
        self._sources: dict[str, tuple[str, str]] = {}
        self._cohort = FileChooser(
            runner, "cohort", _("The table of cases"), _("Choose…"), COHORT_SUFFIXES, self._update
        )
        self._adder = controls.combo_box(
            "add_source", _("Add a source of masks. An experiment's folder adds each of its arms")
        )
        runner.on(self._adder.activated, self._add)
        self._table = controls.table(
            "sources", _("The sources of masks, whose names the raters of a reader study never see")
        )
        self._table.setProperty("minimumHeight", 110)
        self._table.setProperty("maximumHeight", 130)
        self._remove = button(
            _("Remove"), "remove_source", _("Take the selected source, or the last, off the list"), self._remove_source
        )
        self._raters = controls.text_box(
            "raters", _("Who will rate, with commas between"), _("Names, with commas between")
        )
        self._align = controls.check_box(
            _("Align the sequences"), "align", _("Turn this off for scans that are aligned already"), checked=True
        )
        self._region = controls.combo_box(
            "region", _("Where the two masks are compared. For a glioma it is usually the core")
        )
        controls.fill(self._region, [(_("The usual region"), ""), *((name, key) for key, name in _regions().items())])
        self._below = controls.number_box("below", _("Queue cases with a lower Dice"), DEFAULT_AGREEMENT, (0.01, 1), 2)
        self._create = button(
            _("Create reader study…"),
            "create",
            _("Asks for two new folders: the key's and the raters'"),
            self._start_reader_study,
        )
        self._queue = button(
            _("Queue disagreements…"),
            "queue",
            _("Of two sources, the worst first. Asks for a new folder"),
            self._start_queue,
        )
        # The sources are never kept: a rater may be the next to open the scene.
        parameters.keep_check(self._align)
        parameters.keep_combo(self._region)
        parameters.keep_number(self._below)
        self.widget, layout = controls.form()
        layout.addRow(_("Cohort:"), self._cohort.widget)
        layout.addRow(_("Masks:"), controls.row(self._adder, self._remove, stretch_first=True))
        layout.addRow(self._table)
        layout.addRow(_("Raters:"), self._raters)
        layout.addRow(self._align)
        layout.addRow(self._create)
        layout.addRow(_("Dice under:"), controls.row(self._below, self._region))
        layout.addRow(self._queue)
        self._update()

    def forget(self) -> None:
        """Clear the cohort and the sources, which a rater must not see."""
        self._sources.clear()
        self._cohort.choose(None)
        self._update()

    def _update(self) -> None:
        kinds = [
            (_("Add…"), ""),
            (_("Manual: the cohort's own"), "cohort"),
            (_("Manual: a table…"), "table"),
            (_("Manual: a folder…"), "manual"),
            (_("Automatic: a folder of results or masks, an experiment or a model…"), "automatic"),
        ]
        controls.fill(
            self._adder,
            kinds + [(_("Automatic: the model {name}").format(name=name), f":{name}") for name in bundled_models()],
        )
        rows = [[name, kind, Path(address).name] for name, (kind, address) in self._sources.items()]
        controls.fill_table(self._table, [_("Source"), _("Kind"), _("From")], rows)
        self._remove.setEnabled(bool(rows))
        self._create.setEnabled(bool(self._cohort.path and rows))
        self._queue.setEnabled(bool(self._cohort.path) and len(rows) == 2)

    def _add(self) -> None:
        entry = controls.chosen_key(self._adder)
        self._update()
        if entry.startswith(":"):
            self._list(entry[1:], "automatic", entry[1:])
        elif entry == "cohort":
            if self._cohort.path is None:
                raise InputError(_("Choose the cohort first."))
            self._list("reference", "manual", str(self._cohort.path))
        elif entry == "table":
            if table := controls.ask_for_file(
                self.widget, _("Choose the table of masks"), _("Tables"), COHORT_SUFFIXES
            ):
                self._list(table.stem, "manual", str(table))
        elif entry and (
            folder := controls.ask_for_folder(self.widget, _("Choose the masks"), preferences.results_folder())
        ):
            if (folder / file_names.STUDY).is_file():
                for arm in json.loads((folder / file_names.STUDY).read_bytes())["arms"]:
                    self._list(arm, entry, f"{folder}#{arm}")
            else:
                self._list(folder.name, entry, str(folder))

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

    def _start_reader_study(self) -> None:
        if not self._rater_options():
            raise InputError(_("Name at least one rater."))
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
            self.widget, _("Choose an empty folder for {purpose}").format(purpose=purpose), preferences.results_folder()
        )

    def _start(self, output: Path, action: list[str]) -> None:
        def on_end(job: Job) -> None:
            (made,) = job.rows()
            self._on_created(output)
            what = _("Masks to rate") if action[0] == "create" else _("Cases in the queue")
            lines = [
                _("{what}: {items}. Raters open {share}.").format(what=what, items=made["items"], share=made["share"]),
                *made["notices"],
            ]
            self._runner.show_status("\n".join(lines), is_problem=bool(made["notices"]))

        options = [f"--{kind}={name}={address}" for name, (kind, address) in self._sources.items()]
        options += [*self._rater_options(), *["--no-align"] * (not self._align.isChecked()), f"--output={output}"]
        self._runner.start(["review", *action, str(self._cohort.path), *options], on_end)


def _regions() -> dict[str, str]:
    """The name of each region of the built-in label schemes and of the user's own models, by its key."""
    schemes = list(BUILT_IN.values())
    for model in preferences.own_models():
        with suppress(InputError):
            schemes.append(read_card(model).scheme)
    return {key: name for scheme in schemes for key, name in scheme.region_names.items()}
