"""Preprocessing that is done once, however many recipes, folds and runs need it.

Everything is named by a digest of what it was made from, and appears whole or not at all.
"""

import json
import time
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import SimpleITK as sitk

from SlicerPrepAblation import __version__
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.labels import RegionKey
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.core.sequences import Sequence, reference_sequence
from SlicerPrepAblation.datasets.cases import Case
from SlicerPrepAblation.datasets.nesting import Nesting, check_conventions, nesting_of
from SlicerPrepAblation.datasets.references import read_reference
from SlicerPrepAblation.io.volumes import Source, fingerprint
from SlicerPrepAblation.preprocessing.case_state import CaseState
from SlicerPrepAblation.preprocessing.mask_space import drawn_on, reference_for
from SlicerPrepAblation.preprocessing.prepared import Prepared
from SlicerPrepAblation.preprocessing.recipe import AnyStep, Steps, has_step, recipe_key, run_step
from SlicerPrepAblation.preprocessing.scan import Scan, find_brain
from SlicerPrepAblation.preprocessing.step import LearningStep, Observation
from SlicerPrepAblation.preprocessing.steps.align import Align
from SlicerPrepAblation.preprocessing.steps.unpad import Unpad
from SlicerPrepAblation.storage.files import cached_file, cached_folder, digest
from SlicerPrepAblation.training.examples import Example
from SlicerPrepAblation.training.leaks import Marks
from SlicerPrepAblation.training.snapshots import Passage, load_image, load_snapshot, save_image, save_snapshot

MIN_MASK_INSIDE = 0.5

Sequences = tuple[Sequence, ...]


@dataclass(frozen=True)
class KnownCase:
    """A labelled case with the digests of its content. `marks` know its scans wherever they lie."""

    case: Case
    scans: dict[Sequence, str]
    marks: Marks
    brain: str
    mask: str
    regions: tuple[RegionKey, ...]
    drawn_on: Sequence | None
    nesting: Nesting = field(default_factory=Nesting)
    warnings: tuple[str, ...] = ()

    @classmethod
    def of(cls, case: Case, sequences: Collection[Sequence]) -> "KnownCase":
        case.check(sequences)
        reference = read_reference(case)
        own = drawn_on(case, reference)
        images, brain = (
            case.read([*sequences, *[own] * (own not in sequences)] if own else sequences),
            case.read_brain(),
        )
        scans = {sequence: fingerprint(image) for sequence, image in images.items()}
        return cls(
            case,
            scans,
            Marks.of(case, images.values()),
            "" if brain is None else fingerprint(brain),
            digest([fingerprint(reference.image()), reference.scheme.region_keys, own and scans[own]]),
            reference.scheme.region_keys,
            own,
            nesting_of(reference),
            reference.warnings,
        )

    @property
    def drawn_scan(self) -> Source | None:
        return self.case.scans[self.drawn_on] if self.drawn_on else None

    def key(self, sequences: Sequences, steps: Steps) -> str:
        """Names the state of its scans after some steps."""
        scans = [[sequence, self.scans.get(sequence)] for sequence in sequences]
        return digest([scans, self.brain, recipe_key(steps), __version__])[:32]

    def example(self, root: Path, sequences: Sequences, recipe: Steps) -> Example:
        return Example(root / "examples" / digest([self.key(sequences, recipe), self.mask])[:32])


def check_masks(cases: list[KnownCase]) -> list[str]:
    """Refuse masks in an evidently wrong convention. Returns warnings about single masks."""
    doubts = check_conventions((one.case, one.nesting) for one in cases)
    return doubts + [f"{one.case.name}: {warning}" for one in cases for warning in one.warnings]


@dataclass
class CaseStore:
    """One case's share of the store under `root`. With `needs_one_of`, a sequence that it lacks is left blank."""

    root: Path
    known: KnownCase
    needs_one_of: Sequences = ()
    _brain_seconds: dict[Sequence, float] = field(default_factory=dict)
    _fetching_seconds: float = 0.0

    def observe(self, sequences: Sequences, steps: Steps, step: LearningStep) -> Observation:
        """What `step` learns from this case after `steps`."""
        name = digest([self.known.key(sequences, steps), step.model_dump(mode="json")])[:32]
        if not (path := self.root / "observations" / f"{name}.json").exists():
            observation = step.observe(self.state_after(sequences, steps)[0])
            path.parent.mkdir(parents=True, exist_ok=True)
            with cached_file(path) as draft:
                draft.write_text(json.dumps(observation))
        return json.loads(path.read_bytes())

    def example(self, sequences: Sequences, recipe: Steps) -> Example:
        example = self.known.example(self.root, sequences, recipe)
        if not example.is_written:
            state, passage = self.state_after(sequences, recipe)
            prepared, reference = state.prepared(sequences), self.reference(sequences, recipe)
            _check_inside(reference, prepared, state)
            knows_brain = state.brain is not None or state.reference.sequence in passage.brains_found
            brain = state.estimated_brain(prepared.grid) if knows_brain else prepared.inside
            example.write(prepared, prepared.carried(reference), brain, list(passage.steps), state.warnings)
        return example

    def reference(self, sequences: Sequences, recipe: Steps) -> Mask:
        """The reference mask, in the patient space that a recipe's masks return to."""
        if not has_step(recipe, Align):
            return read_reference(self.known.case)
        scan = reference_sequence(self.known.case.inputs(sequences, self.needs_one_of))
        return reference_for(self.known.case, scan, lambda pair: self.state_after(tuple(pair), (Align(),))[0])

    def scan(self, sequence: Sequence) -> tuple[sitk.Image, Scan]:
        """A sequence as it was stored, and as a scan whose brain is found only once."""
        scan = Scan(sequence, self._images[sequence])
        scan.find_brain = self._stored_brain
        return self._images[sequence], scan

    @cached_property
    def _images(self) -> dict[Sequence, sitk.Image]:
        images = self.known.case.read(self.known.scans)
        if {sequence: fingerprint(image) for sequence, image in images.items()} != self.known.scans:
            raise InputError("its scans have changed since the run began. Run the same command again.")
        return images

    def state_after(self, sequences: Sequences, steps: Steps) -> tuple[CaseState, Passage]:
        self.known.case.check(present := self.known.case.inputs(sequences, self.needs_one_of))
        state = CaseState({sequence: self._images[sequence] for sequence in present}, self.known.case.read_brain())
        for scan in state.scans.values():
            scan.find_brain = self._stored_brain
        self._brain_seconds.clear()
        folders = [self.root / "states" / self.known.key(sequences, steps[:count]) for count in range(len(steps) + 1)]
        done = max((count for count, folder in enumerate(folders) if folder.is_dir()), default=0)
        if done and isinstance(steps[0], Unpad):  # It changes the scans themselves, which no snapshot holds.
            steps[0].apply(state)
        passage = load_snapshot(state, folders[done]) if done else Passage()
        for count in range(done + 1, len(steps) + 1):
            passage = self._advance(state, passage, steps[count - 1])
            if steps[count - 1].is_costly:
                save_snapshot(state, passage, folders[count])
        return state, passage

    def _advance(self, state: CaseState, passage: Passage, step: AnyStep) -> Passage:
        """Run a step, and record the time that it would take with nothing in store."""
        self._fetching_seconds = 0.0
        record = run_step(step, state)
        newly_needed = sum(s for sequence, s in self._brain_seconds.items() if sequence not in passage.brains_found)
        seconds = round(max(record.seconds - self._fetching_seconds, 0) + newly_needed, 3)
        return Passage(
            steps=(*passage.steps, record.model_copy(update={"seconds": seconds})),
            brains_found=passage.brains_found | set(self._brain_seconds),
        )

    def _stored_brain(self, scan: Scan) -> sitk.Image:
        started = time.perf_counter()
        folder = self.root / "brains" / digest([fingerprint(scan.image), __version__])[:32]
        if not folder.is_dir():
            brain, seconds = find_brain(scan), time.perf_counter() - started
            with cached_folder(folder) as draft:
                save_image(brain, draft / "brain.npz", compress=True)
                (draft / "seconds").write_text(str(seconds))
        self._brain_seconds[scan.sequence] = float((folder / "seconds").read_text())
        brain = load_image(folder / "brain.npz")
        self._fetching_seconds += time.perf_counter() - started
        return brain


def _check_inside(reference: Mask, prepared: Prepared, state: CaseState) -> None:
    if not reference.labels.any():
        return
    inside = state.returned(prepared.grid.image(prepared.inside), reference.grid, nearest=True)
    if inside[reference.labels > 0].mean() < MIN_MASK_INSIDE:
        raise InputError(
            "most of the reference mask lies outside the brain or the crop. "
            f"Check that it is this case's, and that it lies on the {state.reference.sequence.name} in Slicer."
        )
