"""What `preprocess` and `fuse` share: taking each case through a recipe, into a folder of its own."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Literal

from pydantic import JsonValue

from SlicerPrepAblation import __version__
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.progress import OnProgress
from SlicerPrepAblation.core.sequences import Sequence, standard_among
from SlicerPrepAblation.datasets.cases import Case
from SlicerPrepAblation.io.volumes import fingerprint
from SlicerPrepAblation.preprocessing.case_state import CaseState
from SlicerPrepAblation.preprocessing.fitting import fit_on_cases
from SlicerPrepAblation.preprocessing.recipe import StepRecord, Steps, recipe_key, run_recipe
from SlicerPrepAblation.preprocessing.step import LearningStep
from SlicerPrepAblation.storage.case_folders import CaseFolders
from SlicerPrepAblation.storage.digests import digest, file_digest
from SlicerPrepAblation.storage.output_folder import digests_in
from SlicerPrepAblation.storage.schema import Schema, write_stored
from SlicerPrepAblation.storage.versions import PROCESSING_CODE, code_digest, versions
from SlicerPrepAblation.training.splits import has_stated_split, split_cases
from SlicerPrepAblation.workflows.pools import report_stage
from SlicerPrepAblation.workflows.runner import Failed, Outcome, Runner

_SPARED = (
    "It was made by another version of PrepAblation, and is kept because its folder holds your edits. "
    "To make it anew, choose another --output."
)


class Processing(Schema):
    """The record in a processed case's folder.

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
class Processed(Outcome):
    """What became of a case in `preprocess` or `fuse`, with its record unless it failed."""

    record: Processing | None = None


@dataclass(frozen=True)
class RecipeRun:
    """Takes cases through a recipe, and writes each to its folder.

    Attributes:
        sequences: Those to read; by default, the standard ones that a case has.
        write: Puts a case's files into a folder, and returns its record with any additions.
        variant: Whatever else decides what `write` does.
    """

    recipe: Steps
    sequences: tuple[Sequence, ...]
    folders: CaseFolders[Processing]
    write: Callable[[Case, CaseState, Processing, Path], Processing]
    variant: JsonValue = None

    def fitted(self, cases: list[Case], on_progress: OnProgress, on_notice: Callable[[str], None]) -> "RecipeRun":
        """Fit the recipe on the cases whose split is 'train', or on all if the cohort has no split."""
        if not any(isinstance(step, LearningStep) and step.needs_fit for step in self.recipe):
            return self  # The split is then nobody's concern, whatever it says.
        training = split_cases(cases)[0] if has_stated_split(cases) else cases
        return replace(self, recipe=fit_on_cases(self.recipe, training, self._sequences_of, on_progress, on_notice))

    def over(self, cases: list[Case], runner: Runner, on_outcome: Callable[[Processed], None]) -> list[Processed]:
        """Keep or make each case's folder, and return the outcomes in order. If no case passes, no folder is made."""
        outcomes: dict[str, Processed] = {}

        def on_done(name: str, product: Processed | Failed) -> None:
            outcomes[name] = Processed(name, "failed", product.cause) if isinstance(product, Failed) else product
            on_outcome(outcomes[name])

        for name, refusal in runner.refusals(cases, lambda case: case.check(self._sequences_of(case))).items():
            on_done(name, refusal)
        if pending := [case for case in cases if case.name not in outcomes]:
            self.folders.create()
            runner.each("Processing", self._keep_or_make, pending, on_done=on_done)
        return [outcomes[case.name] for case in cases]

    def _sequences_of(self, case: Case) -> list[Sequence]:
        if not (sequences := list(self.sequences) or standard_among(case.scans)):
            raise InputError("it has no T1, T1CE, T2 or FLAIR. 'prepablation scan' shows what was found.")
        return sequences

    def _keep_or_make(self, case: Case) -> Processed:
        images, brain = case.read(self._sequences_of(case)), case.read_brain()
        inputs = [[sequence, fingerprint(image)] for sequence, image in images.items()]
        masks = [
            brain is not None and fingerprint(brain),
            case.seg and case.seg.is_file() and file_digest(case.seg),
            case.labels,
            *([asdict(case.scheme)] if case.scheme and case.seg else []),
        ]
        request, code = [inputs, masks, recipe_key(self.recipe), self.variant], code_digest(PROCESSING_CODE)
        with self.folders.claim(case.name):
            found = self.folders.contents(case.name)
            if earlier := found.record:
                if earlier.key != digest([*request, earlier.versions.get("SlicerPrepAblation")]):
                    raise InputError(
                        "its folder in the output holds other files, which are never overwritten. "
                        "Choose another --output."
                    )
                if found.users_files or (earlier.code == code and not found.lost):
                    return self._outcome("kept", case, earlier, [] if earlier.code == code else [_SPARED])
            with self.folders.draft(case.name) as draft:
                state = CaseState(images, brain)
                record = Processing(
                    case=case.name,
                    steps=tuple(run_recipe(self.recipe, state, report_stage)),
                    warnings=(*case.warnings, *state.warnings),
                    versions=versions(),
                    key=digest([*request, __version__]),
                    code=code,
                )
                record = self.write(case, state, record, draft).model_copy(update={"files": digests_in(draft)})
                write_stored(record, draft / self.folders.record_name)
                shelf = self.folders.publish(case.name, draft, keep_earlier=bool(earlier and earlier.code != code))
        moved = f"What another version of PrepAblation had made was moved to {shelf}."
        return self._outcome("done", case, record, [moved] if shelf else [])

    def _outcome(self, status: Literal["done", "kept"], case: Case, record: Processing, notes: list[str]) -> Processed:
        message = " ".join([*record.warnings, *notes])
        return Processed(case.name, status, message, self.folders.folder(case.name), record)
