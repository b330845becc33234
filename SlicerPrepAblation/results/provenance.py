"""Checks that a stored mask was made from a case's scans, and not by a model that had learnt from them."""

import functools
from collections.abc import Mapping
from pathlib import Path

import SimpleITK as sitk

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.datasets.cases import Case
from SlicerPrepAblation.forensics.thumbnail import pattern_of, sketch_of, sketches_match
from SlicerPrepAblation.io.mask_formats.stamps import signature_of, signatures_match
from SlicerPrepAblation.io.volumes import fingerprint, voxel_digest
from SlicerPrepAblation.models.card import Training
from SlicerPrepAblation.models.folder import Model, open_model
from SlicerPrepAblation.models.locations import bundled_models
from SlicerPrepAblation.results.folder import ResultsFolder
from SlicerPrepAblation.results.record import InputRecord, Result
from SlicerPrepAblation.storage.atomic import cached_file
from SlicerPrepAblation.storage.digests import digest
from SlicerPrepAblation.storage.schema import read_stored, write_stored


def remember_training(results: ResultsFolder, model: Model) -> None:
    """Keep the model's list of training patients with its results, which are scored without the model."""
    path = _record(results, model.fingerprint)
    if not (model.is_bundled or path.exists()) and (training := model.card.shareable().training):
        with cached_file(path) as draft:
            write_stored(training, draft)


def training_behind(results: ResultsFolder, result: Result) -> Training | None:
    """Return whom a result's model was trained on, or `None` if its card doesn't say or is not at hand."""
    if (path := _record(results, result.model.fingerprint)).is_file():
        return read_stored(Training, path)
    return _bundled().get(result.model.fingerprint)


def _record(results: ResultsFolder, model_fingerprint: str) -> Path:
    return results.state / "models" / f"{digest(model_fingerprint)[:32]}.json"


@functools.cache
def _bundled() -> dict[str, Training | None]:
    return {model.fingerprint: model.card.training for model in map(open_model, bundled_models())}


def how_learnt(
    training: Training | None, case: Case, images: Mapping[Sequence, sitk.Image], result: Result | None = None
) -> str:
    """Say how a case is known to be a training patient's, by its `images` or its result. The text is empty if not."""
    if training is None:
        return ""
    sketches = [scan.sketch for scan in result.inputs.values()] if result else []
    if training.sketches and not any(sketches):
        sketches = [sketch_of(pattern_of(image)) for image in images.values()]
    return training.knows(case, [voxel_digest(image) for image in images.values()], sketches)


def check_same_image(sequence: Sequence, image: sitk.Image, its_fingerprint: str | None) -> None:
    """Refuse an image that is not exactly the one that a mask was made on."""
    if fingerprint(image) != its_fingerprint:
        raise _another(sequence)


def check_same_scan(sequence: Sequence, image: sitk.Image, used: InputRecord) -> str:
    """Refuse an image that is not the scan that a mask was made on, even converted or rescaled.

    Returns a warning if only the head can be told to be the same.
    """
    has_its_voxels = used.signature and signatures_match(used.signature, signature_of(image))
    if has_its_voxels or fingerprint(image) == used.fingerprint:
        return ""
    if sorted(used.shape) == sorted(image.GetSize()) or not sketches_match(used.sketch, sketch_of(pattern_of(image))):
        raise _another(sequence)
    return "its mask was made on the same head, but on other voxels than the cohort's. Check that it is the same visit."


def _another(sequence: Sequence) -> InputError:
    return InputError(f"its mask was made on another {sequence.name} than the cohort's. Segment it again.")
