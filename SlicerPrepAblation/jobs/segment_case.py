"""From one case's scans to its mask, measurements and report."""

import datetime
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from SlicerPrepAblation import __version__
from SlicerPrepAblation.data.cases import Case
from SlicerPrepAblation.data.files import digest, file_digest
from SlicerPrepAblation.data.labels import GLIOMA
from SlicerPrepAblation.data.masks import Mask
from SlicerPrepAblation.data.seg_nrrd import write_seg_nrrd
from SlicerPrepAblation.data.sequences import Sequence, reference_sequence
from SlicerPrepAblation.data.volumes import fingerprint, write_image
from SlicerPrepAblation.errors import InputError
from SlicerPrepAblation.jobs.results_folder import MASK, RESULT
from SlicerPrepAblation.metrics.measurements import measure
from SlicerPrepAblation.models.folder import Model
from SlicerPrepAblation.models.predictor import Predictor
from SlicerPrepAblation.preprocessing.recipe import run_recipe
from SlicerPrepAblation.preprocessing.study import Study
from SlicerPrepAblation.reports.case_report import render_report
from SlicerPrepAblation.reports.result import InputRecord, ModelRecord, Result
from SlicerPrepAblation.schema import write_stored
from SlicerPrepAblation.versions import versions


class CaseJob:
    """Reads a case's scans on creation, so that `key` can tell whether `run` is needed at all."""

    def __init__(self, case: Case, model: Model) -> None:
        self._started = time.perf_counter()
        self.case, self.model = case, model
        self.images = case.read(model.card.sequences)
        self.inputs = {sequence: _input_record(case, sequence, image) for sequence, image in self.images.items()}
        self.reference = case.scans[reference_sequence(self.images)]
        scans = [[record.fingerprint, record.description] for record in self.inputs.values()]
        self.key = digest([case.name, scans, self.reference.visit, model.fingerprint, __version__])

    def run(self, predictor: Predictor, folder: Path, on_stage: Callable[[str], None]) -> Result:
        """Write the case's result files into `folder`."""
        read = time.perf_counter()
        study = Study(self.images)
        steps = run_recipe(self.model.card.recipe, study, on_stage)
        prepared = time.perf_counter()
        on_stage("Segmenting")
        mask = predictor.predict(study)
        predicted = time.perf_counter()

        on_stage("Writing the result")
        warnings = [*self.case.warnings, *study.warnings, *_mask_warnings(mask), *self._write_masks(mask, folder)]
        result = Result(
            **dict(measure(mask)),
            case=self.case.name,
            synthetic=self.case.synthetic,
            warnings=tuple(warnings),
            labels="brats2023" if mask.target == GLIOMA else "binary",
            mask_grid=study.reference.sequence,
            inputs=self.inputs,
            steps=tuple(steps),
            model=ModelRecord(name=self.model.card.about.name, fingerprint=self.model.fingerprint),
            device=predictor.device.type,
            versions=versions(),
            created=datetime.datetime.now().astimezone().isoformat(timespec="seconds"),
            seconds={},
            files={},
            key=self.key,
        )
        (folder / "report.html").write_text(render_report(result, mask, study, self.model.card), encoding="utf-8")

        marks = [self._started, read, prepared, predicted, time.perf_counter()]
        seconds = dict(zip(("read", "preprocess", "predict", "write"), np.diff(marks).round(3).tolist(), strict=True))
        seconds["total"] = round(marks[-1] - marks[0], 3)
        files = {path.name: file_digest(path) for path in sorted(folder.iterdir())}
        result = result.model_copy(update={"seconds": seconds, "files": files})
        write_stored(result, folder / RESULT)
        return result

    def _write_masks(self, mask: Mask, folder: Path) -> list[str]:
        """Write the mask in each format, and return a warning if one had to be left out."""
        write_image(mask.image(), folder / MASK)
        write_seg_nrrd(mask, folder / "mask.seg.nrrd")
        if self.reference.visit:
            from SlicerPrepAblation.data.dicom.seg import write_seg  # noqa: PLC0415 (highdicom is slow to import)

            try:
                write_seg(mask, self.reference, folder / "mask.seg.dcm")
            except InputError as error:
                (folder / "mask.seg.dcm").unlink(missing_ok=True)
                return [f"No DICOM SEG was written: {error}"]
        return []


def _input_record(case: Case, sequence: Sequence, image: sitk.Image) -> InputRecord:
    return InputRecord(
        description=case.scans[sequence].description,
        chosen_because=case.reasons.get(sequence, ""),
        shape=image.GetSize(),
        spacing_mm=tuple(round(mm, 4) for mm in image.GetSpacing()),
        fingerprint=fingerprint(image),
    )


def _mask_warnings(mask: Mask) -> list[str]:
    if not mask.labels.any():
        return ["The model found nothing to segment. That does not rule out a lesion."]
    if any(mask.labels.take([0, -1], axis).any() for axis in range(3)):
        return ["The mask reaches the edge of the scan, so its volumes and diameters may be too small."]
    return []
