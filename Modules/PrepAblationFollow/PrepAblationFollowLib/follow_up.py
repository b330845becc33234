"""Running `follow` on studies in the database, and what it found. No widgets, so scripts can use it too."""

import json
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from slicer.i18n import tr as _

from SlicerPrepAblation.bridge import database, exporting, preferences, scene, tasks
from SlicerPrepAblation.bridge.tasks import Task
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.storage import file_names
from SlicerPrepAblation.storage.digests import digest

ACCEPTED, REJECTED = "accepted", "rejected"
_IF_SURE = _("If they are one patient's, say so under Advanced.")
_SEGMENT_PANELS_STATE = "PrepAblation.Result"


class Request(NamedTuple):
    """The UIDs of the studies to compare, and the model and device to segment them with.

    With `same_patient` the user vouches for studies whose headers differ in the patient's name or birth date.
    """

    studies: tuple[str, ...]
    model: str
    device: str
    same_patient: bool = False

    def check(self) -> None:
        """Refuse studies that are not several of one patient's in the database."""
        if len(set(self.studies)) < 2:
            raise InputError(_("Choose at least two visits."))
        if not all(map(database.has_study, self.studies)):
            raise InputError(_("A chosen study is not in the DICOM database. Import it in the DICOM module."))
        if len({database.patient_of(uid).row for uid in self.studies}) > 1:
            raise InputError(_("These studies are of different patients. Choose one patient's."))

    def corrections(self) -> set[Path]:
        """The folders of the corrections that the Segment panel has saved for these studies."""
        cases = {path.parent for path in preferences.results_folder().glob(f"*/*/{file_names.CORRECTIONS}")}
        states = (node.GetAttribute(_SEGMENT_PANELS_STATE) for node in scene.segmentations())
        cases |= {Path(json.loads(state)["folder"]) for state in states if state}
        wanted = set(map(_study_key, self.studies))
        own = (case for case in cases if _study_of(case) in wanted)
        return {
            path.parent for case in own for path in case.glob(f"{file_names.CORRECTIONS}/[0-9]*/{file_names.RESULT}")
        }


class FollowUp:
    """A patient's folder that `follow` wrote, with any decisions that are yet to be saved in it.

    Attributes:
        record: The content of `follow.json`.
        summaries: What has changed at each later visit, in the words of the report.
        failures: Why any of the chosen studies was left out.
    """

    def __init__(self, folder: Path, request: Request, corrections: set[Path], rows: list[dict]) -> None:
        self.folder, self.request, self.failures, self._corrections = folder, request, _failures(rows), corrections
        self._unsaved: dict[tuple[str, int], str] = {}
        self._read(rows)

    def _read(self, rows: list[dict]) -> None:
        self.summaries = {row["case"]: row["summary"] for row in rows}
        self.record = json.loads((self.folder / file_names.FOLLOW_UP).read_bytes())

    @property
    def visits(self) -> list[dict]:
        """The visits, the earliest first."""
        return self.record["visits"]

    @property
    def report(self) -> Path:
        return self.folder / file_names.REPORT

    @property
    def is_outdated(self) -> bool:
        """Whether a correction has been saved since."""
        return bool(self.request.corrections() - self._corrections)

    def visit(self, case: str) -> dict:
        """The visit with this case name."""
        for visit in self.visits:
            if visit["case"] == case:
                return visit
        raise InputError(_("This patient has no visit called {case}. Follow again.").format(case=case))

    def study_uid(self, case: str) -> str:
        """The UID of a visit's study in the database."""
        uid = {_study_key(uid): uid for uid in self.request.studies}.get(self.visit(case)["study"], "")
        if not database.has_study(uid):
            raise InputError(_("This visit is no longer in the DICOM database. Import it in the DICOM module."))
        return uid

    def title_of(self, change: dict) -> str:
        """Say what has changed, and how. The region is named unless it is the main one."""
        main, region = next(iter(self.record["regions"])), self.record["regions"][change["region"]]
        lesion = _("Lesion {lesion}").format(**change) if change["lesion"] else ""
        return ", ".join(filter(None, [lesion, region * (change["region"] != main or not lesion), change["kind"]]))

    def decision(self, case: str, change: dict) -> str | None:
        """The reader's latest word on a change, saved or not."""
        return self._unsaved.get((case, change["number"]), change["decision"])

    def decide(self, case: str, number: int, accepted: bool) -> None:
        """Note a decision for `save_decisions`."""
        self._unsaved[case, number] = ACCEPTED if accepted else REJECTED

    def save_decisions(self, reader: str) -> Task[None]:
        """Save the decisions, with those that are made meanwhile. Any that can't be saved are forgotten."""
        try:
            while batch := dict(self._unsaved):
                flags = {ACCEPTED: "--accept", REJECTED: "--reject"}
                options = [f"{flags[word]}={case}:{number}" for (case, number), word in batch.items()]
                command = ["follow", f"--output={self.folder}", *options, f"--reader={reader}", "--json"]
                self._read((yield from tasks.command(command)).rows())
                self._unsaved = {key: word for key, word in self._unsaved.items() if batch.get(key) != word}
        finally:
            self._unsaved = {}

    def export(self, case: str, request: exporting.Request) -> Task[Path]:
        """Export the mask that a visit was followed with, and return the folder that has its files."""
        with tempfile.TemporaryDirectory(prefix="prepablation-") as scratch:
            series = _list_files([self.study_uid(case)], Path(scratch))
            return (yield from exporting.export(self.folder / self.visit(case)["folder"], str(series), request))


def follow(request: Request) -> Task[FollowUp]:
    """Compare the visits. A model's runs share a folder, so a new visit keeps the earlier numbers and decisions."""
    request.check()
    output, corrections = preferences.results_folder() / "follow" / digest(request.model)[:8], request.corrections()
    options = [f"--output={output}", f"--model={request.model}", f"--device={request.device}", "--save-aligned"]
    options += ["--same-patient"] * request.same_patient
    options += sorted({f"--results={folder.parents[1]}" for folder in corrections})
    with tempfile.TemporaryDirectory(prefix="prepablation-") as scratch:
        files = _list_files(request.studies, Path(scratch))
        rows = (yield from tasks.command(["follow", str(files), *options, "--json"])).rows()
    folders = {row["folder"] for row in rows if row["status"] != "failed"}
    if len({row["patient"] for row in rows}) > 1:
        raise InputError(
            _("These studies differ in the patient's name, ID or birth date. {advice}").format(advice=_IF_SURE)
        )
    if not folders:
        raise InputError("\n".join(_failures(rows)))
    return FollowUp(Path(folders.pop()), request, corrections, rows)


def _failures(rows: list[dict]) -> list[str]:
    return [": ".join(filter(None, (row["case"], row["message"]))) for row in rows if row["status"] == "failed"]


def _list_files(studies: Iterable[str], folder: Path) -> Path:
    return database.write_file_list((file for uid in studies for file in database.files_of(uid)), folder)


def _study_key(uid: str) -> str:
    """A study's UID as results record it."""
    return digest(uid)[:32]


def _study_of(case: Path) -> str | None:
    with suppress(OSError, ValueError):
        return (json.loads((case / file_names.RESULT).read_bytes()).get("visit") or {}).get("study")
    return None
