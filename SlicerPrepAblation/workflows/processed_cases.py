"""What `preprocess` and `fuse` share: fitting a recipe, and a folder for each case that has been through it."""

import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from pydantic import JsonValue

from SlicerPrepAblation import __version__
from SlicerPrepAblation.core.errors import InputError, cause_of, raise_shortage
from SlicerPrepAblation.core.progress import OnProgress, Progress
from SlicerPrepAblation.core.schema import Schema, read_stored, write_stored
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.datasets.cases import Case, folder_name
from SlicerPrepAblation.io.volumes import fingerprint
from SlicerPrepAblation.preprocessing.case_state import CaseState
from SlicerPrepAblation.preprocessing.recipe import StepRecord, Steps, fit_recipe, recipe_key, run_recipe, run_step
from SlicerPrepAblation.preprocessing.step import LearningStep, Observation
from SlicerPrepAblation.storage.files import digest, file_digest, is_litter, new_folder, rename
from SlicerPrepAblation.storage.versions import PROCESSING_CODE, code_digest, versions
from SlicerPrepAblation.training.splits import has_stated_split, split_cases

_REPLACED = ".replaced"
_SPARED = (
    "It was made by another version of PrepAblation, and is kept because its folder holds your edits. "
    "To make it anew, choose another --output."
)


class Processing(Schema):
    """The record in a case's folder.

    `key` is a digest of the scans, masks and recipe, and `code` one of the code that ran it. `files` has the SHA-256
    of the other files.
    """

    format_version: Literal[1] = 1
    case: str
    steps: tuple[StepRecord, ...]
    warnings: tuple[str, ...]
    versions: dict[str, str]
    key: str
    code: str = ""
    files: dict[str, str] | None = None


@dataclass(frozen=True)
class Processed:
    """`message` is the cause of failure, or warnings."""

    case: str
    status: Literal["done", "kept", "failed"]
    message: str = ""
    folder: Path | None = None
    record: Processing | None = None


@dataclass(frozen=True)
class Job:
    """Takes cases through a recipe.

    Attributes:
        sequences: Those to read; by default, whichever a case has.
        write: Puts a case's files into a folder, and returns its record with any additions.
        variant: Whatever else decides what `write` does.
    """

    recipe: Steps
    sequences: tuple[Sequence, ...]
    record_name: str
    record_type: type[Processing]
    write: Callable[[Case, CaseState, Processing, Path], Processing]
    on_progress: OnProgress
    variant: JsonValue = None

    def fitted(self, cases: list[Case], on_notice: Callable[[str], None]) -> "Job":
        """Steps learn from the cases whose split is 'train', or from all if the cohort has no split."""

        def observe(steps: Steps, step: LearningStep) -> Iterator[Observation]:
            training = split_cases(cases)[0] if has_stated_split(cases) else cases
            causes = []
            for done, case in enumerate(training):
                self.on_progress(Progress("Fitting the recipe", done, len(training), case.name))
                try:
                    state = CaseState(case.read(self._sequences(case)), case.read_brain())
                    for earlier in steps:
                        run_step(earlier, state)
                    yield step.observe(state)
                except InputError as error:
                    raise_shortage(error)
                    causes.append(f"{case.name}: {error}")
            if len(causes) == len(training):
                raise InputError(causes[0])
            for cause in causes:
                on_notice(f"The step '{step.step}' was fitted without {cause}")
            if len(training) - len(causes) == 1:
                on_notice(f"The step '{step.step}' had one case to learn from, so it matches that case to no one else.")

        return replace(self, recipe=fit_recipe(self.recipe, observe))

    def run(self, cases: list[Case], output: Path) -> Iterator[Processed]:
        """A case that fails doesn't stop the others, and one that is done is kept."""
        for done, case in enumerate(cases):
            at = Progress("Processing", done, len(cases), case.name)
            self.on_progress(at)
            try:
                yield self._keep_or_make(case, output / folder_name(case.name), at)
            except Exception as error:
                yield Processed(case.name, "failed", cause_of(error))

    def _sequences(self, case: Case) -> list[Sequence]:
        if not (self.sequences or case.scans):
            raise InputError("it has no T1, T1CE, T2 or FLAIR. 'prepablation scan' shows what was found.")
        return list(self.sequences) or [sequence for sequence in Sequence if sequence in case.scans]

    def _keep_or_make(self, case: Case, folder: Path, at: Progress) -> Processed:
        images, brain = case.read(self._sequences(case)), case.read_brain()
        inputs = [[sequence, fingerprint(image)] for sequence, image in images.items()]
        masks = [
            brain is not None and fingerprint(brain),
            case.seg and case.seg.is_file() and file_digest(case.seg),
            case.labels,
        ]
        request, code = [inputs, masks, recipe_key(self.recipe), self.variant], code_digest(PROCESSING_CODE)
        if earlier := self._earlier(folder, request):
            notes = [] if earlier.code == code else [_SPARED]
            if earlier.code == code or self._was_edited(folder, earlier):
                return Processed(case.name, "kept", " ".join([*earlier.warnings, *notes]), folder, earlier)
        state = CaseState(images, brain)
        steps = run_recipe(self.recipe, state, lambda stage: self.on_progress(replace(at, stage=stage)))
        record = Processing(
            case=case.name,
            steps=tuple(steps),
            warnings=(*case.warnings, *state.warnings),
            versions=versions(),
            key=digest([*request, __version__]),
            code=code,
        )
        notes = [f"What another version of PrepAblation had made was moved to {_shelve(folder)}."] if earlier else []
        with new_folder(folder) as draft:
            record = self.write(case, state, record, draft).model_copy(update={"files": self._digests(draft)})
            write_stored(record, draft / self.record_name)
        return Processed(case.name, "done", " ".join([*record.warnings, *notes]), folder, record)

    def _earlier(self, folder: Path, request: list) -> Processing | None:
        """The record of the same request, whichever code carried it out. A folder with anything else is refused."""
        with suppress(OSError, InputError):
            record = read_stored(self.record_type, folder / self.record_name)
            if record.key == digest([*request, record.versions.get("SlicerPrepAblation")]):
                return record
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise InputError(
                "its folder in the output holds other files, which are never overwritten. Choose another --output."
            )
        return None

    def _was_edited(self, folder: Path, record: Processing) -> bool:
        if record.files:
            return not self._digests(folder).items() <= record.files.items()
        # Release 0.1.0 kept no digests, but wrote its record last.
        written = (folder / self.record_name).stat().st_mtime
        return any(path.stat().st_mtime > written for path in self._files(folder))

    def _files(self, folder: Path) -> list[Path]:
        found = (path for path in sorted(folder.rglob("*")) if path.is_file() and not is_litter(path))
        return [path for path in found if path != folder / self.record_name]

    def _digests(self, folder: Path) -> dict[str, str]:
        return {path.relative_to(folder).as_posix(): file_digest(path) for path in self._files(folder)}


def _shelve(folder: Path) -> Path:
    shelf = folder.parent / _REPLACED / f"{folder.name}-{uuid.uuid4().hex[:8]}"
    shelf.parent.mkdir(exist_ok=True)
    rename(folder, shelf)
    return shelf
