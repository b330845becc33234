"""An output with a folder for each case, which stays whole whatever happens to the runs that write to it.

Each case's folder holds a record, with the digests of its other files. A run claims a case and looks at what its
folder holds. If that is out of date, it writes a draft under `.prepablation/` and renames it into place:

    with folders.claim(name):
        if not is_current(folders.contents(name)):
            with folders.draft(name) as draft:
                ...
                folders.publish(name, draft, keep_earlier=True)
"""

import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, Protocol, TypeVar

from filelock import BaseFileLock, FileLock, Timeout

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.storage.atomic import flush_all, rename, scratch_folder
from SlicerPrepAblation.storage.digests import digest, has_digest
from SlicerPrepAblation.storage.file_names import COMPARISON_FILES, LOCK, RESULTS_MARKER, folder_name
from SlicerPrepAblation.storage.output_folder import check_folder, files_in
from SlicerPrepAblation.storage.schema import read_stored


class CaseRecord(Protocol):
    """What the record in a case's folder must have. `files` holds the SHA-256 of the other files."""

    @property
    def case(self) -> str: ...
    @property
    def files(self) -> Mapping[str, str] | None: ...


Record = TypeVar("Record", bound=CaseRecord)


class FolderTakenError(InputError):
    """A case's folder can't be replaced. That is no fault of its scans, or of the result that the folder holds."""


@dataclass(frozen=True)
class Contents(Generic[Record]):
    """A case's record, if it has one, and the names of the files that are not as the record lists them.

    Attributes:
        added: What people have put into the folder, such as corrections.
        edited: Our files that someone has saved over.
        lost: Our files that are missing or cut short, and so are nobody's work.
    """

    record: Record | None
    added: list[str]
    edited: list[str]
    lost: list[str]

    @property
    def users_files(self) -> list[str]:
        """The files that hold someone's work, and so keep the folder from being replaced."""
        return self.added + self.edited


class CaseFolders(Generic[Record]):
    """The folders of the cases in `root`, each with a record of type `record_type` in the file `record_name`."""

    def __init__(self, root: Path, record_name: str, record_type: type[Record]) -> None:
        check_folder(root)
        self.root, self.record_name, self.record_type = root, record_name, record_type
        self.state = root / RESULTS_MARKER

    def create(self) -> None:
        """Make the output, and remove what killed runs had half written. A claimed case's draft is a live run's."""
        for part in ("drafts", "locks", "replaced"):
            (self.state / part).mkdir(parents=True, exist_ok=True)
        for draft in (self.state / "drafts").iterdir():
            with suppress(Timeout), FileLock(self.state / "locks" / draft.name, timeout=0):
                shutil.rmtree(draft, ignore_errors=True)

    def folder(self, case: str) -> Path:
        """Return the path of a case's folder, whether or not it exists."""
        return self.root / folder_name(case)

    def record(self, case: str) -> Record | None:
        """Read a case's record, if it has one."""
        if not (path := self.folder(case) / self.record_name).is_file():
            return None
        try:
            return read_stored(self.record_type, path)  # type: ignore[type-var]
        except InputError as error:
            raise InputError(
                f"its {path.name} is damaged or from a later release. Move its folder away, or choose another --output."
            ) from error

    def contents(self, case: str) -> Contents[Record]:
        """Compare a case's folder with its record."""
        folder, record = self.folder(case), self.record(case)
        # A lock file outlives a correction that was refused, and is nobody's work.
        present = {name: path for name, path in files_in(folder).items() if path.name != LOCK}
        if record and record.files is None:  # In release 0.1.0, such a record had no digests, but was written last.
            written = present[self.record_name].stat().st_mtime
            return Contents(record, [], [name for name, path in present.items() if path.stat().st_mtime > written], [])
        ours = (record and record.files) or {}
        not_added = {*ours, record and self.record_name, *(COMPARISON_FILES if record else ())}
        added = {name.partition("/")[0] for name in present.keys() - not_added}
        changed = [name for name in ours if not has_digest(folder / name, ours[name])]
        lost = [name for name in changed if self._is_lost(folder / name)]
        return Contents(record, sorted(added), [name for name in changed if name not in lost], lost)

    def claim(self, case: str) -> BaseFileLock:
        """Return the lock that a run holds while it works on a case. Entering it waits for any other run."""
        return FileLock(self._own("locks", case))

    @contextmanager
    def draft(self, case: str) -> Iterator[Path]:
        """Yield an empty folder in which to write a claimed case. It is refused if it could not be published."""
        self._check_replaceable(case)
        with scratch_folder(self._own("drafts", case)) as scratch:
            (scratch / "new").mkdir()
            yield scratch / "new"

    def publish(self, case: str, draft: Path, *, keep_earlier: bool) -> Path | None:
        """Make a draft its case's folder. With `keep_earlier`, move the earlier folder away and return its new path."""
        flush_all(draft)
        folder = self.folder(case)
        shelf = self.state / "replaced" / f"{folder.name}-{uuid.uuid4().hex[:8]}" if keep_earlier else None
        with self._shared_lock():
            self._check_replaceable(case)
            if folder.exists():
                self._before_replacing()
                try:
                    rename(folder, shelf or draft.with_name("old"))
                except PermissionError as error:
                    raise FolderTakenError(
                        "a file of its earlier result is open in another program. Close it, and run again."
                    ) from error
            rename(draft, folder)
        return shelf

    def _check_replaceable(self, case: str) -> None:
        """Refuse to replace a case's folder unless all that it holds is as we wrote it."""
        if not (folder := self.folder(case)).exists():
            return
        found = self.contents(case) if folder.is_dir() and not folder.is_symlink() else None
        if found is None or (found.record and found.record.case != case):
            raise FolderTakenError(f"its folder's name, {folder.name}, is taken. Choose another --output.")
        if found.users_files:
            raise FolderTakenError(
                f"its folder in the output holds {found.users_files[0]}, which this command didn't write and won't "
                "replace. Choose another --output."
            )

    def _before_replacing(self) -> None:
        """Withdraw whatever sums up the cases, as one of them is about to change."""

    def _is_lost(self, path: Path) -> bool:
        return not path.is_file() or not path.stat().st_size

    def _shared_lock(self) -> BaseFileLock:
        """Return the lock on what all cases share, which is held only briefly."""
        return FileLock(self.state / "locks" / "table")

    def _own(self, part: str, case: str) -> Path:
        """Return the path of a case's lock, draft or other entry in the `part` of the output's hidden folder."""
        return self.state / part / digest(folder_name(case).casefold())[:24]
