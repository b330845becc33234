"""From one case's scans to its mask, measurements and report."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from SlicerPrepAblation import __version__
from SlicerPrepAblation.core.label_conventions import own_convention
from SlicerPrepAblation.core.label_schemes import if_custom
from SlicerPrepAblation.core.sequences import Sequence, listed, reference_sequence, subset_name
from SlicerPrepAblation.datasets.cases import Case
from SlicerPrepAblation.evaluation.measurements import measure
from SlicerPrepAblation.forensics.thumbnail import pattern_of, sketch_of
from SlicerPrepAblation.inference.confidence import NOTABLE_ML
from SlicerPrepAblation.inference.predictor import Predicted, Predictor
from SlicerPrepAblation.io.stamps import Stamp, signature_of
from SlicerPrepAblation.io.volumes import fingerprint, write_image
from SlicerPrepAblation.models.card import Card, Prediction
from SlicerPrepAblation.models.folder import Model
from SlicerPrepAblation.preprocessing.case_state import CaseState
from SlicerPrepAblation.preprocessing.checks.completeness import check_lesion_size, check_slices, examine
from SlicerPrepAblation.preprocessing.checks.contrasts import check_contrasts
from SlicerPrepAblation.preprocessing.recipe import run_recipe
from SlicerPrepAblation.reports.case_report import take_pictures
from SlicerPrepAblation.results.files import bound_warnings, now, write_masks, write_record
from SlicerPrepAblation.results.record import InputRecord, ModelRecord, Result
from SlicerPrepAblation.results.visits import visit_record
from SlicerPrepAblation.storage import file_names
from SlicerPrepAblation.storage.files import digest
from SlicerPrepAblation.storage.versions import SEGMENTING_CODE, code_digest, versions
from SlicerPrepAblation.workflows.report import write_dicom_seg, write_report

NOTABLE_DICE_LOSS = 0.1


class CaseJob:
    """Reads a case's scans on creation, so that `would_repeat` can tell whether `run` is needed at all."""

    def __init__(self, case: Case, model: Model, save_aligned: bool) -> None:
        started = time.perf_counter()
        self.case, self.model, self.save_aligned = case, model, save_aligned
        self.images, self.brain = case.read(model.card.inputs_for(case)), case.read_brain()
        self.inputs = {sequence: _input_record(case, sequence, image) for sequence, image in self.images.items()}
        self.reference = case.scans[reference_sequence(self.images)]
        self.visit = visit_record(case, self.reference)
        self._brain_fingerprint = None if self.brain is None else fingerprint(self.brain)
        self.grade = case.grade if model.card.grading else None
        self.key = self._key(self.inputs, model.fingerprint, __version__)
        self._reading_seconds = time.perf_counter() - started

    def would_repeat(self, result: Result) -> bool:
        """Whether this code and model made a result from these scans, with every warning that they now get."""
        return (
            (result.key, result.code, result.visit) == (self.key, code_digest(SEGMENTING_CODE), self.visit)
            and self._has_these_scans(result)
            and set(self.case.warnings) <= set(result.input_warnings)
        )

    def would_update(self, result: Result) -> bool:
        """Whether a result is of these scans and options, and only our code or our bundled model has changed since."""
        used = result.model
        if used.fingerprint == self.model.fingerprint:
            is_ours = result.code != code_digest(SEGMENTING_CODE)
        else:
            is_ours = used.is_bundled and self.model.is_bundled and used.name == self.model.card.about.name
        key_then = self._key(result.inputs, used.fingerprint, result.versions["SlicerPrepAblation"])
        return is_ours and self._has_these_scans(result) and result.key == key_then

    def _has_these_scans(self, result: Result) -> bool:
        return result.fingerprints == {sequence: scan.fingerprint for sequence, scan in self.inputs.items()}

    def _key(self, inputs: dict[Sequence, InputRecord], model_fingerprint: str, release: str) -> str:
        identity = [self.case.name, self.grade, self.reference.visit, self.reference.series_names]
        scans = [[record.fingerprint, record.description] for record in inputs.values()]
        return digest([identity, scans, self._brain_fingerprint, model_fingerprint, self.save_aligned, release])

    def run(self, predictor: Predictor, folder: Path, on_stage: Callable[[str], None]) -> Result:
        """Write the case's result files into `folder`."""
        read = time.perf_counter()
        state = CaseState(self.images, self.brain)
        for scan in state.scans.values():
            check_slices(scan)
        steps = run_recipe(self.model.card.recipe, state, on_stage)
        own_space = state.in_patient_space()
        coverage, lacking, brain_ml = examine(own_space)
        prepared = time.perf_counter()
        on_stage("Segmenting")
        card = self.model.card
        found = predictor.predict(state.prepared(card.sequences), self.grade, card.scheme.not_assessable(state.scans))
        mask, state = found.mask, own_space
        check_lesion_size(mask, brain_ml)
        predicted = time.perf_counter()

        on_stage("Writing the result")
        model = _model_record(self.model, list(state.scans))
        reasons = (*check_contrasts(state, mask), *_doubts(found, card.prediction), *_weak_regions(card, model))
        stamp = Stamp(tuple(state.scans), self.inputs[state.reference.sequence].signature)
        self._write_study(state, folder)
        with ThreadPoolExecutor(1) as pool:  # The study's images are that thread's alone: SimpleITK can't share them.
            pictures = pool.submit(take_pictures, mask, state)
            mask_warnings = write_masks(mask, stamp, folder, self.reference)
            if self.reference.series_names:
                mask_warnings += write_dicom_seg(mask, stamp, folder, self.reference, corrected=False)
            measurements = measure(mask, state.scans, coverage)
        doubts = [*(f"Marked for review: {reason}" for reason in reasons), *bound_warnings(measurements)]
        lacking = [f"Marked for review: {reason}" for reason in lacking]
        result = Result(
            **dict(measurements),
            case=self.case.name,
            visit=self.visit,
            synthetic=self.case.synthetic,
            input_warnings=(*self.case.warnings, *self._lacks(), *state.warnings, *lacking),
            mask_warnings=(*doubts, *mask_warnings),
            confidence=found.confidence,
            needs_review=bool(doubts or lacking or state.warnings or self.case.doubts),
            labels=own_convention(mask.scheme).name,
            label_scheme=if_custom(mask.scheme),
            mask_grid=state.reference.sequence,
            inputs=self.inputs,
            coverage=coverage,
            steps=tuple(steps),
            model=model,
            grade=found.grade,
            grade_from=found.grade_from,
            device=predictor.device.type,
            versions=versions(),
            created=now(),
            seconds={},
            files={},
            key=self.key,
            code=code_digest(SEGMENTING_CODE),
        )
        write_report(result, mask, pictures.result(), folder)

        marks = [read - self._reading_seconds, read, prepared, predicted, time.perf_counter()]
        seconds = dict(zip(("read", "preprocess", "predict", "write"), np.diff(marks).round(3).tolist(), strict=True))
        seconds["total"] = round(marks[-1] - marks[0], 3)
        return write_record(result.model_copy(update={"seconds": seconds}), folder)

    def _lacks(self) -> list[str]:
        missing = [sequence for sequence in self.model.card.sequences if sequence not in self.images]
        return [f"It was segmented without {listed(missing)}."] if missing else []

    def _write_study(self, state: CaseState, folder: Path) -> None:
        if state.brain is not None:
            brain = state.patient_grid.image(state.brain_on(state.patient_grid))
            write_image(brain, folder / file_names.BRAIN_MASK, like=self.reference)
        for sequence in state.scans if self.save_aligned else ():
            write_image(state.moved_scan(sequence), folder / file_names.aligned_scan(sequence))


def _doubts(found: Predicted, prediction: Prediction) -> list[str]:
    doubts = []
    if not found.mask.labels.any():
        doubts.append("the model found nothing to segment. That does not rule out a lesion.")
    if found.confidence is not None and found.confidence < prediction.review_below:
        doubts.append(f"the model's confidence is low ({found.confidence:.2f}). Check the outline on every slice.")
    if found.left_out_ml >= NOTABLE_ML:
        doubts.append(f"the model was unsure of {found.left_out_ml:.1f} mL, and left it out. Look for missed lesions.")
    return doubts


def _weak_regions(card: Card, used: ModelRecord) -> list[str]:
    """With too few sequences a network can be sure and wrong, so its confidence is no guide."""
    usual = card.validation.dice if card.validation else {}
    return [
        f"with only these sequences, the model's Dice in {region} was {dice:.2f} rather than {usual[region]:.2f}. "
        "Check that region, or add sequences."
        for region, dice in used.validation_dice.items()
        if dice < usual.get(region, 0) - NOTABLE_DICE_LOSS
    ]


def _input_record(case: Case, sequence: Sequence, image: sitk.Image) -> InputRecord:
    return InputRecord(
        description=case.scans[sequence].description,
        chosen_because=case.reasons.get(sequence, ""),
        shape=image.GetSize(),
        spacing_mm=tuple(round(mm, 4) for mm in image.GetSpacing()),
        fingerprint=fingerprint(image),
        signature=signature_of(image),
        sketch=sketch_of(pattern_of(image)),
    )


def _model_record(model: Model, sequences: list[Sequence]) -> ModelRecord:
    """With its scores for just these sequences, if it has any."""
    card, dice, patients = model.card, {}, 0
    if validation := card.validation:
        is_usual = len(sequences) == len(card.sequences) or not validation.subset_dice
        dice = validation.subset_dice.get(subset_name(sequences), validation.dice if is_usual else {})
        # A card without these counts can vouch for its patients only where the figures are those of them all.
        everyone = len(validation.patients) if dice == validation.dice else 0
        patients = validation.subset_patients.get(subset_name(sequences), everyone)
    return ModelRecord(
        name=card.about.name,
        description=card.about.description,
        fingerprint=model.fingerprint,
        validation_patients=patients,
        validation_dice=dice,
        bundled=model.is_bundled,
    )
