"""The output folder of `segment`: a folder for each case, the causes of failures, and `results.csv`."""

import uuid
from contextlib import suppress
from pathlib import Path
from typing import Literal

from SlicerPrepAblation.core.errors import InputError, is_accepted
from SlicerPrepAblation.core.labels import LabelScheme
from SlicerPrepAblation.io.tables import write_table
from SlicerPrepAblation.io.volumes import read_volumes
from SlicerPrepAblation.results.record import Result
from SlicerPrepAblation.results.table import columns_of, row_of
from SlicerPrepAblation.storage.atomic import clear_drafts, patiently, rename, replacing
from SlicerPrepAblation.storage.case_folders import CaseFolders
from SlicerPrepAblation.storage.digests import file_digest
from SlicerPrepAblation.storage.file_names import MASK, RESULT, SEGMENTATION
from SlicerPrepAblation.storage.listing import visible
from SlicerPrepAblation.storage.output_folder import kept_path
from SlicerPrepAblation.storage.schema import Schema, read_stored, write_stored

TABLE = "results.csv"
# One stands in while another program holds the table, as Excel does on Windows.
SPARE_TABLES = "results.newer-*.csv"


class Failure(Schema):
    """Why the latest attempt to segment a case failed."""

    format_version: Literal[1] = 1
    case: str
    cause: str


class ResultsFolder(CaseFolders[Result]):
    """The results in `root`, whichever runs of `segment` made them."""

    def __init__(self, root: Path) -> None:
        super().__init__(root, RESULT, Result)

    def create(self) -> None:
        super().create()
        for part in ("failures", "tables"):
            (self.state / part).mkdir(exist_ok=True)
        with self._shared_lock():
            clear_drafts(self.state / "failures")

    def exists(self) -> bool:
        """Tell whether `segment` has written to this folder."""
        return (self.state / "failures").is_dir()

    def failure(self, case: str) -> Failure | None:
        """Read why the latest attempt at a case failed, if it did. Any result that it has is then an older one."""
        path = self._own("failures", case)
        return read_stored(Failure, path) if path.is_file() else None

    def note_attempt(self, case: str, cause: str | None) -> None:
        """Note that the latest attempt at a case failed for `cause`, or that it succeeded."""
        with self._shared_lock():
            if cause is None:
                self._own("failures", case).unlink(missing_ok=True)
            else:
                with replacing(self._own("failures", case)) as path:
                    write_stored(Failure(case=case, cause=cause), path)

    def write_table(self, *, wait: bool = True) -> Path:
        """Write a row for every case, and return the table's path, or that of a spare if the table is held open."""
        with self._shared_lock():
            rows = {str(row["case"]): row for row in map(row_of, visible(self.root.glob(f"*/{RESULT}")))}
            for path in visible((self.state / "failures").iterdir()):
                failure = read_stored(Failure, path)
                rows[failure.case] = {"case": failure.case, "status": "failed", "message": failure.cause}
            write_table(draft := self.state / TABLE, columns_of(rows.values()), [rows[case] for case in sorted(rows)])
            (self.state / "tables" / file_digest(draft)).touch()
            for spare in self.root.glob(SPARE_TABLES):
                with suppress(PermissionError):
                    self._withdraw_table(spare)
            table = self.root / TABLE
            try:
                if wait:
                    patiently(lambda: self._withdraw_table(table))
                self._withdraw_table(table)
                rename(draft, table)
            except PermissionError:
                rename(draft, table := self.root / SPARE_TABLES.replace("*", uuid.uuid4().hex[:8]))
            return table

    def _withdraw_table(self, table: Path) -> None:
        """Remove a table that is going out of date. One that we didn't write, or that was edited, is set aside."""
        if table.exists():
            if (self.state / "tables" / (content := file_digest(table))).exists():
                table.unlink()
            else:
                table.replace(kept_path(self.root / TABLE, content))

    def _before_replacing(self) -> None:
        with suppress(PermissionError):
            self._withdraw_table(self.root / TABLE)

    def _is_lost(self, path: Path) -> bool:
        return super()._is_lost(path) or (path.name in (MASK, SEGMENTATION) and not is_accepted(read_volumes, path))


def scheme_of_results(root: Path) -> LabelScheme | None:
    """Return the custom label scheme of the results in a folder, if any has one. Reference masks are read in it."""
    for path in visible(root.glob(f"*/{RESULT}")):
        with suppress(InputError):
            if scheme := read_stored(Result, path).label_scheme:
                return scheme
    return None
