"""Making one case's result: from its scans to its mask, measurements and report."""

import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import SimpleITK as sitk

from SlicerPrepAblation import __version__
from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.label_conventions import own_convention
from SlicerPrepAblation.core.label_schemes import if_custom
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.core.sequences import Sequence, reference_sequence, subset_name
from SlicerPrepAblation.core.threads import CORES, map_in_threads
from SlicerPrepAblation.datasets.cases import Case
from SlicerPrepAblation.datasets.coverage import Coverage
from SlicerPrepAblation.evaluation.atlas import AtlasFit
from SlicerPrepAblation.evaluation.measurements import Measurements, measure
from SlicerPrepAblation.forensics.thumbnail import pattern_of, sketch_of
from SlicerPrepAblation.inference.predictor import Predictor
from SlicerPrepAblation.io.mask_formats.stamps import Stamp, signature_of
from SlicerPrepAblation.io.volumes import fingerprint, write_image
from SlicerPrepAblation.models.click_files import copy_click_network
from SlicerPrepAblation.models.folder import Model
from SlicerPrepAblation.preprocessing.case_state import CaseState
from SlicerPrepAblation.preprocessing.checks.completeness import check_lesion_size, check_slices, examine
from SlicerPrepAblation.preprocessing.checks.contrasts import check_contrasts
from SlicerPrepAblation.preprocessing.recipe import run_recipe
from SlicerPrepAblation.reports.case_pictures import Artist
from SlicerPrepAblation.reports.findings import by_number
from SlicerPrepAblation.results.files import bound_warnings, now, write_aligned_scans, write_masks, write_record
from SlicerPrepAblation.results.measured import fitted_anatomy
from SlicerPrepAblation.results.previews import Previews, make_previews, write_previews
from SlicerPrepAblation.results.record import InputRecord, ModelRecord, Result
from SlicerPrepAblation.results.visits import visit_record
from SlicerPrepAblation.results.warnings import REVIEW, missing_warning
from SlicerPrepAblation.storage import file_names
from SlicerPrepAblation.storage.digests import digest
from SlicerPrepAblation.storage.versions import SEGMENTING_CODE, code_digest, versions
from SlicerPrepAblation.workflows.pools import report_stage
from SlicerPrepAblation.workflows.report import write_dicom_seg, write_report
from SlicerPrepAblation.workflows.segment.doubts import doubts_about

# Preprocessing and predicting need the most memory, and keep about two cores busy. So many cases do that at once.
COMPUTING_AT_ONCE = min(max(CORES // 2, 1), 8)
_COMPUTING = threading.Semaphore(COMPUTING_AT_ONCE)


@dataclass(frozen=True)
class Request:
    """What `segment` was asked to do with every case."""

    model: Model
    sequences: tuple[Sequence, ...]
    device: str
    save_aligned: bool
    mask_only: bool

    def check(self, case: Case) -> None:
        """Refuse a case whose headers show that the model can't segment it."""
        case = case.with_only(self.sequences)
        case.check(self.model.card.inputs_for(case))


class CaseJob:
    """Segments one case. It reads the scans on creation, so that an earlier result can be compared with them."""

    def __init__(self, case: Case, request: Request) -> None:
        started, model = time.perf_counter(), request.model
        self.case = case = case.with_only(request.sequences)
        self.request = request
        self.images, self.brain = case.read(model.card.inputs_for(case)), case.read_brain()
        self.inputs = map_in_threads(lambda sequence: _input_record(case, sequence, self.images[sequence]), self.images)
        self.fingerprints = {sequence: scan.fingerprint for sequence, scan in self.inputs.items()}
        self.reference = case.scans[reference_sequence(self.images)]
        self.visit = visit_record(case, self.reference)
        self._brain_fingerprint = None if self.brain is None else fingerprint(self.brain)
        self.grade = case.grade if model.card.grading else None
        self.key = self.key_with(self.inputs, model.fingerprint, __version__)
        self._reading_seconds = time.perf_counter() - started

    def key_with(self, inputs: dict[Sequence, InputRecord], model_fingerprint: str, release: str) -> str:
        """Return the digest of this case and these options, with the given scans, model and release."""
        identity = [self.case.name, self.grade, self.reference.visit, self.reference.series_names]
        scans = [[record.fingerprint, record.description] for record in inputs.values()]
        return digest([identity, scans, self._brain_fingerprint, model_fingerprint, self.request.save_aligned, release])

    def run(self, predictor: Predictor, folder: Path) -> Result:
        """Write the case's result files into `folder`, and return its record. A job runs only once."""
        card, begun = self.request.model.card, itertools.count(1)

        def on_stage(stage: str) -> None:
            report_stage(stage, next(begun) / (len(card.recipe) + 3))  # With reading, predicting and writing.

        with _COMPUTING:
            started = time.perf_counter()
            state = CaseState(self.images, self.brain)
            self.images.clear()  # The state has its own copy of any scan that it has had to turn.
            for scan in state.scans.values():
                check_slices(scan)
            steps = run_recipe(card.recipe, state, on_stage)
            own_space = state.in_patient_space()
            coverage, lacking, brain_ml = examine(own_space)
            prepared = time.perf_counter()
            on_stage("Segmenting")
            channels = state.prepared(card.sequences)
            state.processed.clear()  # Nothing after the network looks at them, and two cases share the memory.
            found = predictor.predict(channels, self.grade, card.not_assessable(state.scans))
            del channels
            mask, state = found.mask, own_space
        check_lesion_size(mask, brain_ml)
        predicted = time.perf_counter()

        on_stage("Writing the result")
        model = _model_record(self.request.model, list(state.scans))
        judged = doubts_about(found, card, model.validation_dice)
        reasons = (*check_contrasts(state, mask), *judged.reasons)
        stamp = Stamp(tuple(state.scans), self.inputs[state.reference.sequence].signature)
        self._write_brain_and_scans(state, folder)
        previews = make_previews(state)
        brain = None if state.brain is None else Grid.of(state.brain).image(sitk.GetArrayViewFromImage(state.brain))
        artist = None if self.request.mask_only else Artist(mask, state)
        with ThreadPoolExecutor(2) as pool:  # Each thread has images of its own: SimpleITK can't share them.
            overview = pool.submit(artist.overview) if artist else None
            measured = pool.submit(self._measure, mask, coverage, previews, brain, folder)
            mask_warnings = write_masks(mask, stamp, folder, self.reference)
            if self.reference.series_names and not self.request.mask_only:
                mask_warnings += write_dicom_seg(mask, stamp, folder, self.reference, 0)
            if found.candidates and self.request.save_aligned:
                write_image(found.candidates.image(), folder / file_names.CANDIDATES)
        measurements, atlas = measured.result()
        doubts = [*(REVIEW + reason for reason in reasons), *bound_warnings(measurements)]
        lacking = [REVIEW + reason for reason in lacking]
        result = Result(
            **dict(measurements),
            case=self.case.name,
            visit=self.visit,
            synthetic=self.case.synthetic,
            input_warnings=(*self.case.warnings, *self._missing_sequences(), *state.warnings, *lacking),
            mask_warnings=(*doubts, *judged.remarks, *mask_warnings),
            confidence=found.confidence,
            needs_review=bool(doubts or lacking or state.warnings or self.case.doubts),
            labels=own_convention(mask.scheme).name,
            label_scheme=if_custom(mask.scheme),
            mask_grid=state.reference.sequence,
            inputs=self.inputs,
            coverage=coverage,
            atlas=atlas,
            steps=tuple(steps),
            model=model,
            grade=found.grade,
            grade_from=found.grade_from,
            device=predictor.runtime.device,
            runtime=predictor.runtime.name,
            versions=versions(),
            created=now(),
            seconds={},
            files={},
            key=self.key,
            code=code_digest(SEGMENTING_CODE),
        )
        if artist and overview:
            write_report(result, mask, artist.with_close_ups(overview.result(), by_number(result)), folder)

        seconds = {"read": self._reading_seconds, "preprocess": prepared - started, "predict": predicted - prepared}
        seconds["write"] = time.perf_counter() - predicted
        seconds["total"] = sum(seconds.values())
        rounded = {stage: round(taken, 3) for stage, taken in seconds.items()}
        return write_record(result.model_copy(update={"seconds": rounded}), folder)

    def _measure(
        self, mask: Mask, coverage: Coverage, previews: Previews, brain: sitk.Image | None, folder: Path
    ) -> tuple[Measurements, AtlasFit | None]:
        """Measure and place the lesions. The previews are kept if the aligned scans are not."""
        if not self.request.save_aligned:
            write_previews(previews, folder)
        anatomy = fitted_anatomy(previews, brain, mask)
        return measure(mask, self.inputs, coverage, anatomy), anatomy.fit if anatomy else None

    def _missing_sequences(self) -> list[str]:
        return missing_warning([one for one in self.request.model.card.sequences if one not in self.inputs])

    def _write_brain_and_scans(self, state: CaseState, folder: Path) -> None:
        if state.brain is not None:
            brain = state.patient_grid.image(state.brain_on(state.patient_grid))
            write_image(brain, folder / file_names.BRAIN_MASK, like=self.reference)
        if self.request.save_aligned:
            write_aligned_scans(state, folder)
            if not self.request.model.is_bundled:
                copy_click_network(self.request.model.files.card.parent, folder, with_weights=False)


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
    """Describe the model for a result, with its validation scores for just these sequences if it has any."""
    card, dice, patients = model.card, {}, 0
    if validation := card.validation:
        is_usual = len(sequences) == len(card.sequences) or not validation.subset_dice
        dice = validation.subset_dice.get(subset_name(sequences), validation.dice if is_usual else {})
        # A card without these counts can vouch for its patients only where the figures are those of them all.
        everyone = len(validation.patients) if dice == validation.dice else 0
        patients = validation.subset_patients.get(subset_name(sequences), everyone)
    left_out = card.not_assessable(sequences)
    return ModelRecord(
        name=card.about.name,
        description=card.about.description,
        fingerprint=model.fingerprint,
        validation_patients=patients,
        validation_dice={region: own for region, own in dice.items() if region not in left_out},
        bundled=model.is_bundled,
        left_out=left_out,
    )
