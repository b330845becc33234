"""The output folder of `segment`, which stays whole whatever happens to the runs that write to it.

A case is written under `.prepablation/` and renamed into place. Locks are the operating system's,
so they end with their process.
"""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import filelock

from SlicerPrepAblation.data.cases import folder_name
from SlicerPrepAblation.data.file_names import RESULT
from SlicerPrepAblation.data.files import RESULTS_MARKER, digest, file_digest, flush, replacing, visible
from SlicerPrepAblation.data.tables import write_table
from SlicerPrepAblation.errors import InputError
from SlicerPrepAblation.reports.result import Result
from SlicerPrepAblation.schema import Schema, read_stored, write_stored

TABLE = "results.csv"


class Failure(Schema):
    format_version: Literal[1] = 1
    case: str
    cause: str


class ResultsFolder:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.state = root / RESULTS_MARKER

    def create(self) -> None:
        for part in ("drafts", "failures", "locks", "tables"):
            (self.state / part).mkdir(parents=True, exist_ok=True)

    def folder(self, case: str) -> Path:
        return self.root / folder_name(case)

    def result(self, case: str) -> Result | None:
        path = self.folder(case) / RESULT
        return read_stored(Result, path) if path.is_file() else None

    def failure(self, case: str) -> Failure | None:
        """Why the latest attempt at a case failed, if it did. Any result that it has is then an older one."""
        path = self._own("failures", case)
        return read_stored(Failure, path) if path.is_file() else None

    def current(self, case: str, key: str) -> Result | None:
        """The stored result, if it is complete and was made from the same inputs, model and release."""
        result = self.result(case)
        is_current = result and result.key == key and all((self.folder(case) / name).exists() for name in result.files)
        return result if is_current else None

    def check_replaceable(self, case: str) -> None:
        """A case's folder is replaced only if all that it holds is as we wrote it."""
        folder, result = self.folder(case), self.result(case)
        if not folder.exists():
            return
        if not folder.is_dir() or folder.is_symlink() or (result and result.case != case):
            raise InputError(f"its folder's name, {folder.name}, is taken. Choose another --output.")
        for path in visible(folder.iterdir()):
            if not (
                result and path.is_file() and (path.name == RESULT or result.files.get(path.name) == file_digest(path))
            ):
                raise InputError(
                    f"its result folder holds {path.name}, which was added or changed by someone else and would be "
                    "lost. Move that folder away, or choose another --output."
                )

    @contextmanager
    def claim(self, case: str) -> Iterator[None]:
        """Wait for any other run that is working on this case."""
        with filelock.FileLock(self._own("locks", case)):
            yield

    @contextmanager
    def draft(self, case: str) -> Iterator[Path]:
        """An empty folder that becomes the claimed case's if the block succeeds."""
        scratch = self._own("drafts", case)
        shutil.rmtree(scratch, ignore_errors=True)
        try:
            (scratch / "new").mkdir(parents=True)
            yield scratch / "new"
            for path in (scratch / "new").iterdir():
                flush(path)
            with self._table_lock():
                self.check_replaceable(case)
                if self.folder(case).exists():
                    self._withdraw_table()
                    self.folder(case).rename(scratch / "old")
                (scratch / "new").rename(self.folder(case))
        finally:
            shutil.rmtree(scratch, ignore_errors=True)

    def record(self, case: str, cause: str | None) -> None:
        """Note that the latest attempt at a case failed for `cause`, or that it succeeded."""
        with self._table_lock():
            if cause is None:
                self._own("failures", case).unlink(missing_ok=True)
            else:
                with replacing(self._own("failures", case)) as path:
                    write_stored(Failure(case=case, cause=cause), path)

    def write_table(self) -> None:
        """Write `results.csv`, with a row for every case in the folder, whichever run made it."""
        with self._table_lock():
            rows = {str(row["case"]): row for row in map(_row_of, visible(self.root.glob(f"*/{RESULT}")))}
            for path in visible((self.state / "failures").iterdir()):
                failure = read_stored(Failure, path)
                rows[failure.case] = {"case": failure.case, "status": "failed", "message": failure.cause}
            measured = dict.fromkeys(name for row in rows.values() for name in row if name.endswith(("_ml", "_mm")))
            draft = self.state / TABLE
            write_table(draft, ["case", "status", *measured, "model", "message"], [rows[c] for c in sorted(rows)])
            self._withdraw_table()
            (self.state / "tables" / file_digest(draft)).touch()
            draft.replace(self.root / TABLE)

    def _withdraw_table(self) -> None:
        """Remove a table that is going out of date. One that we didn't write, or that was edited, is set aside."""
        table = self.root / TABLE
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


def _row_of(path: Path) -> dict[str, str | float]:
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
        "model": result.model.name,
        "message": " ".join(result.warnings),
    }
