"""A cache of preprocessing, so that it is done once however many recipes, folds and runs need it.

Everything is named by a digest of what it was made from, and appears whole or not at all.
"""

import json
import time
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from SlicerPrepAblation import __version__
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.core.sequences import Sequence, reference_sequence
from SlicerPrepAblation.datasets.drawn_slices import drawn_plane, with_undrawn_as_zero
from SlicerPrepAblation.datasets.references import read_reference
from SlicerPrepAblation.io.volumes import fingerprint
from SlicerPrepAblation.preprocessing.case_state import CaseState
from SlicerPrepAblation.preprocessing.mask_space import reference_for
from SlicerPrepAblation.preprocessing.prepared import Prepared
from SlicerPrepAblation.preprocessing.recipe import StepRecord, Steps, has_step, run_steps
from SlicerPrepAblation.preprocessing.scan import Scan, find_brain
from SlicerPrepAblation.preprocessing.step import LearningStep, Observation
from SlicerPrepAblation.preprocessing.steps.align import Align
from SlicerPrepAblation.preprocessing.steps.unpad import Unpad
from SlicerPrepAblation.storage.atomic import cached_file, cached_folder
from SlicerPrepAblation.storage.digests import digest
from SlicerPrepAblation.training.examples import Example
from SlicerPrepAblation.training.labelled_cases import Inputs, LabelledCase
from SlicerPrepAblation.training.snapshots import StepHistory, load_image, load_snapshot, save_image, save_snapshot

MIN_MASK_INSIDE = 0.5


@dataclass
class CaseStore:
    """Preprocesses one case, and keeps whatever is costly to make in the folder `root`."""

    root: Path
    labelled: LabelledCase
    _references: dict[Sequence | None, Mask] = field(default_factory=dict)
    _brain_seconds: dict[Sequence, float] = field(default_factory=dict)
    _fetching_seconds: float = 0.0

    def observe(self, inputs: Inputs, steps: Steps, step: LearningStep) -> Observation:
        """Return what `step` learns from this case after `steps`."""
        inputs.of(self.labelled.case)
        name = digest([self.labelled.key(inputs.sequences, steps), step.model_dump(mode="json")])[:32]
        if not (path := self.root / "observations" / f"{name}.json").exists():
            observation = step.observe(self.state_after(inputs, steps)[0])
            path.parent.mkdir(parents=True, exist_ok=True)
            with cached_file(path) as temporary:
                temporary.write_text(json.dumps(observation))
        return json.loads(path.read_bytes())

    def example(self, inputs: Inputs, recipe: Steps) -> Example:
        """Return the case as the recipe leaves it. A sequence that it may lack, and does, is a blank channel."""
        inputs.of(self.labelled.case)  # Another model may have stored it without a sequence that this one needs.
        example = self.labelled.example(self.root, inputs.sequences, recipe)
        if not example.is_written:
            state, history = self.state_after(inputs, recipe)
            prepared, reference = state.prepared(inputs.sequences), self.reference(inputs, recipe)
            _check_inside(reference, prepared, state)
            knows_brain = state.brain is not None or state.reference.sequence in history.brains_found
            brain = state.estimated_brain(prepared.grid) if knows_brain else prepared.inside
            mask, known = _on_working_grid(reference, drawn_plane(self.labelled.case), prepared)
            example.write(prepared, mask, brain, list(history.steps), state.warnings, known)
        return example

    def reference(self, inputs: Inputs, recipe: Steps) -> Mask:
        """Return the reference mask, in the patient space that the recipe's masks return to."""
        case = self.labelled.case
        scan = reference_sequence(case.inputs(*inputs)) if has_step(recipe, Align) else None
        if scan not in self._references:
            self._references[scan] = (
                reference_for(case, scan, lambda pair: self.state_after(Inputs(tuple(pair)), (Align(),))[0])
                if scan
                else read_reference(case)
            )
        return self._references[scan]

    def scan(self, sequence: Sequence) -> tuple[sitk.Image, Scan]:
        """Return a sequence as its file has it, and as a scan whose brain is found only once."""
        scan = Scan(sequence, self._images[sequence])
        scan.find_brain = self._stored_brain
        return self._images[sequence], scan

    @cached_property
    def _images(self) -> dict[Sequence, sitk.Image]:
        images = self.labelled.case.read(self.labelled.scans)
        if {sequence: fingerprint(image) for sequence, image in images.items()} != self.labelled.scans:
            raise InputError("its scans have changed since the run began. Run the same command again.")
        return images

    def state_after(self, inputs: Inputs, steps: Steps) -> tuple[CaseState, StepHistory]:
        """Take the case through `steps`, going on from the last snapshot and leaving one after each costly step."""
        case = self.labelled.case
        state = CaseState({sequence: self._images[sequence] for sequence in inputs.of(case)}, case.read_brain())
        for scan in state.scans.values():
            scan.find_brain = self._stored_brain
        self._brain_seconds.clear()
        self._fetching_seconds = 0.0
        keys = (self.labelled.key(inputs.sequences, steps[:count]) for count in range(len(steps) + 1))
        folders = [self.root / "states" / key for key in keys]
        done = max((count for count, folder in enumerate(folders) if folder.is_dir()), default=0)
        if done and isinstance(steps[0], Unpad):  # It changes the scans themselves, which no snapshot holds.
            steps[0].apply(state)
        history = load_snapshot(state, folders[done]) if done else StepHistory()
        for count, record in enumerate(run_steps(steps[done:], state), done + 1):
            history = self._extended(history, record)
            if steps[count - 1].is_costly:
                save_snapshot(state, history, folders[count])
        return state, history

    def _extended(self, history: StepHistory, record: StepRecord) -> StepHistory:
        """Add a step's record to the history, with the time that the step would take if nothing were stored."""
        newly_needed = sum(s for sequence, s in self._brain_seconds.items() if sequence not in history.brains_found)
        seconds = round(max(record.seconds - self._fetching_seconds, 0) + newly_needed, 3)
        self._fetching_seconds = 0.0
        return StepHistory(
            steps=(*history.steps, record.model_copy(update={"seconds": seconds})),
            brains_found=history.brains_found | set(self._brain_seconds),
        )

    def _stored_brain(self, scan: Scan) -> sitk.Image:
        started = time.perf_counter()
        folder = self.root / "brains" / digest([fingerprint(scan.image), __version__])[:32]
        if not folder.is_dir():
            brain, seconds = find_brain(scan), time.perf_counter() - started
            with cached_folder(folder) as temporary:
                save_image(brain, temporary / "brain.npz", compress=True)
                (temporary / "seconds").write_text(str(seconds))
        self._brain_seconds[scan.sequence] = float((folder / "seconds").read_text())
        brain = load_image(folder / "brain.npz")
        self._fetching_seconds += time.perf_counter() - started
        return brain


def _on_working_grid(reference: Mask, plane: str | None, prepared: Prepared) -> tuple[Mask, np.ndarray | None]:
    """Resample a mask. If only some slices in a `plane` were drawn, also return where it is known."""
    if plane is None:
        return prepared.to_working_grid(reference), None
    raised = prepared.to_working_grid(with_undrawn_as_zero(reference, plane, max(prepared.grid.spacing_mm)))
    return replace(raised, labels=raised.labels.clip(1) - 1), raised.labels > 0


def _check_inside(reference: Mask, prepared: Prepared, state: CaseState) -> None:
    if not reference.labels.any():
        return
    inside = state.to_patient_grid(prepared.grid.image(prepared.inside), reference.grid, nearest=True)
    if inside[reference.labels > 0].mean() < MIN_MASK_INSIDE:
        raise InputError(
            "most of the reference mask lies outside the brain or the crop. "
            f"Check that it is this case's, and that it lies on the {state.reference.sequence.name} in Slicer."
        )
