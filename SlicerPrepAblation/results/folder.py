"""The output folder of `segment`, which stays whole whatever happens to the runs that write to it.

A case is written under `.prepablation/` and renamed into place. Locks are the operating system's,
so they end with their process.
"""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

import filelock

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.schema import Schema, read_stored, write_stored
from SlicerPrepAblation.core.sequences import subset_name
from SlicerPrepAblation.datasets.cases import folder_name
from SlicerPrepAblation.io.tables import write_table
from SlicerPrepAblation.io.volumes import read_header, read_volumes
from SlicerPrepAblation.results.record import Result
from SlicerPrepAblation.storage.file_names import MASK, RESULT, SEGMENTATION
from SlicerPrepAblation.storage.files import (
    RESULTS_MARKER,
    clear_drafts,
    digest,
    file_digest,
    flush_all,
    is_litter,
    patiently,
    rename,
    replacing,
    visible,
)
from SlicerPrepAblation.storage.versions import SEGMENTING_CODE, code_digest

TABLE = "results.csv"
# One stands in while another program holds the table, as Excel does on Windows.
SPARE_TABLES = "results.newer-*.csv"
OUTDATED = "It was made by another version of PrepAblation, whose masks and checks may differ."
_MEASURED = ("_ml", "_mm", "_count")


class Failure(Schema):
    format_version: Literal[1] = 1
    case: str
    cause: str


class FolderTakenError(InputError):
    """A case's folder can't be replaced. That is no fault of its scans, or of the result that the folder holds."""


class ResultsFolder:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.state = root / RESULTS_MARKER

    def create(self) -> None:
        for part in ("drafts", "failures", "locks", "replaced", "tables"):
            (self.state / part).mkdir(parents=True, exist_ok=True)

    def clear_leftovers(self) -> None:
        """Remove what killed runs had half written. A draft whose case is claimed belongs to a live one."""
        for draft in (self.state / "drafts").iterdir():
            with suppress(filelock.Timeout), filelock.FileLock(self.state / "locks" / draft.name, timeout=0):
                shutil.rmtree(draft, ignore_errors=True)
        with self._table_lock():
            clear_drafts(self.state / "failures")

    def folder(self, case: str) -> Path:
        return self.root / folder_name(case)

    def result(self, case: str) -> Result | None:
        path = self.folder(case) / RESULT
        try:
            return read_stored(Result, path) if path.is_file() else None
        except InputError as error:
            raise InputError(
                f"its {RESULT} is damaged or from a later release. Move its folder away, or choose another --output."
            ) from error

    def failure(self, case: str) -> Failure | None:
        """Why the latest attempt at a case failed, if it did. Any result that it has is then an older one."""
        path = self._own("failures", case)
        return read_stored(Failure, path) if path.is_file() else None

    def is_whole(self, case: str) -> bool:
        return not any(map(_is_lost, self._changed_files(case)))

    def edited_files(self, case: str) -> list[str]:
        """The files of a result that someone has saved over."""
        return [path.name for path in self._changed_files(case) if not _is_lost(path)]

    def users_files(self, case: str) -> list[str]:
        """What people have added to a case's folder, corrections included, or have saved over."""
        result = self.result(case)
        ours = {RESULT, *result.files} if result else set()
        added = [path.name for path in self.folder(case).iterdir() if path.name not in ours and not is_litter(path)]
        return sorted(added) + self.edited_files(case)

    def _changed_files(self, case: str) -> list[Path]:
        result = self.result(case)
        written = {self.folder(case) / name: content for name, content in result.files.items()} if result else {}
        return [path for path, content in written.items() if not path.is_file() or file_digest(path) != content]

    def check_replaceable(self, case: str) -> None:
        """A case's folder is replaced only if all that it holds is as we wrote it."""
        folder, result = self.folder(case), self.result(case)
        if not folder.exists():
            return
        if not folder.is_dir() or folder.is_symlink() or (result and result.case != case):
            raise FolderTakenError(f"its folder's name, {folder.name}, is taken. Choose another --output.")
        if theirs := self.users_files(case):
            raise FolderTakenError(
                f"its folder in the output holds {theirs[0]}, which this command didn't write and won't replace. "
                "Choose another --output."
            )

    @contextmanager
    def claim(self, case: str) -> Iterator[None]:
        """Wait for any other run that is working on this case."""
        with filelock.FileLock(self._own("locks", case)):
            yield

    @contextmanager
    def draft(self, case: str) -> Iterator[Path]:
        """An empty folder in which to write the claimed case, and then to `publish`."""
        scratch = self._own("drafts", case)
        shutil.rmtree(scratch, ignore_errors=True)
        try:
            (scratch / "new").mkdir(parents=True)
            yield scratch / "new"
        finally:
            shutil.rmtree(scratch, ignore_errors=True)

    def publish(self, draft: Path, result: Result) -> Path | None:
        """Make a draft its case's folder. Returns where any earlier result is kept: only its like replaces it."""
        flush_all(draft)
        folder = self.folder(result.case)
        with self._table_lock():
            self.check_replaceable(result.case)
            earlier, shelf = self.result(result.case), None
            if earlier and _essence(earlier) != _essence(result):
                shelf = self.state / "replaced" / f"{folder.name}-{uuid.uuid4().hex[:8]}"
            if folder.exists():
                with suppress(PermissionError):
                    self._withdraw_table(TABLE)
                try:
                    rename(folder, shelf or draft.with_name("old"))
                except PermissionError as error:
                    raise FolderTakenError(
                        "a file of its earlier result is open in another program. Close it, and run again."
                    ) from error
            rename(draft, folder)
        return shelf

    def record(self, case: str, cause: str | None) -> None:
        """Note that the latest attempt at a case failed for `cause`, or that it succeeded."""
        with self._table_lock():
            if cause is None:
                self._own("failures", case).unlink(missing_ok=True)
            else:
                with replacing(self._own("failures", case)) as path:
                    write_stored(Failure(case=case, cause=cause), path)

    def write_table(self, *, wait: bool = True) -> Path:
        """Write a row for every case in the folder, whichever run made it. Returns the table, or its stand-in."""
        with self._table_lock():
            rows = {str(row["case"]): row for row in map(_row_of, visible(self.root.glob(f"*/{RESULT}")))}
            for path in visible((self.state / "failures").iterdir()):
                failure = read_stored(Failure, path)
                rows[failure.case] = {"case": failure.case, "status": "failed", "message": failure.cause}
            measured = dict.fromkeys(name for row in rows.values() for name in row if name.endswith(_MEASURED))
            draft = self.state / TABLE
            columns = [
                "case",
                "status",
                *measured,
                "lower_bound",
                "confidence",
                "needs_review",
                "sequences",
                "model",
                "message",
            ]
            write_table(draft, columns, [rows[c] for c in sorted(rows)])
            (self.state / "tables" / file_digest(draft)).touch()
            for spare in self.root.glob(SPARE_TABLES):
                with suppress(PermissionError):
                    self._withdraw_table(spare.name)
            table = self.root / TABLE
            try:
                if wait:
                    patiently(lambda: self._withdraw_table(TABLE))
                self._withdraw_table(TABLE)
                rename(draft, table)
            except PermissionError:
                rename(draft, table := self.root / SPARE_TABLES.replace("*", uuid.uuid4().hex[:8]))
            return table

    def _withdraw_table(self, name: str) -> None:
        """Remove a table that is going out of date. One that we didn't write, or that was edited, is set aside."""
        table = self.root / name
        if table.exists():
            content = file_digest(table)
            if (self.state / "tables" / content).exists():
                table.unlink()
            else:
                table.replace(self.root / f"results.kept-{content[:8]}.csv")

    def _table_lock(self) -> filelock.BaseFileLock:
        return filelock.FileLock(self.state / "locks" / "table")

    def _own(self, part: str, case: str) -> Path:
        return self.state / part / digest(folder_name(case).casefold())[:24]


def _essence(result: Result) -> object:
    return result.model.fingerprint, result.fingerprints, result.files.get(MASK)


def _is_lost(path: Path) -> bool:
    """Whether a file is missing or cut short, so that it is nobody's work."""
    if not path.is_file() or not path.stat().st_size:
        return True
    if path.name in (MASK, SEGMENTATION):
        try:
            read_header(path)
            read_volumes(path)
        except InputError:
            return True
    return False


def _row_of(path: Path) -> dict[str, object]:
    try:
        result = read_stored(Result, path)
    except InputError as error:
        return {"case": path.parent.name, "status": "unreadable", "message": str(error)}
    # A folder that was renamed or copied must not stand in for the case that it came from.
    case = result.case if folder_name(result.case) == path.parent.name else path.parent.name
    return {
        "case": case,
        "status": "done",
        **{f"{region}_ml": volume for region, volume in result.volumes_ml.items()},
        **{f"{region}_diameter_mm": size.largest_mm for region, size in result.diameters.items()},
        **({} if result.lesions is None else {"lesion_count": len(result.lesions)}),
        # The first release didn't look for them.
        "lower_bound": "yes" if result.lower_bounds else "no" if "lower_bounds" in result.model_fields_set else "",
        "confidence": result.confidence,
        "needs_review": "yes" if result.needs_review else "no",
        "sequences": subset_name(result.inputs),
        "model": result.model.name,
        "message": " ".join([*result.warnings, *[OUTDATED] * (result.code != code_digest(SEGMENTING_CODE))]),
    }
