"""The people whose slices are reconstructed, and which of them train MoDL."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import h5py
import numpy as np
import SimpleITK as sitk

from SlicerPrepAblation.core.errors import InputError, about
from SlicerPrepAblation.datasets.cases import Case, read_scan
from SlicerPrepAblation.datasets.inputs import find_cases, lone_file_case
from SlicerPrepAblation.forensics.traces import find_traces
from SlicerPrepAblation.io.dicom.history import read_history
from SlicerPrepAblation.io.volumes import image_stem
from SlicerPrepAblation.research.inverse_crimes.kspace import magnitude, to_kspace
from SlicerPrepAblation.storage.listing import files_meant_by, printable

KSPACE_SUFFIXES = (".npy", ".h5", ".hdf5")
SIDES = (48, 768)
SAME_IMAGE = 0.999
NOTABLE_SHARE = 0.05
MAX_COILS = 64
MAX_PEOPLE = 32
SLICES_EACH = 32
# Of one person's slices: those that are scored, and the gap after them.
SCORED_SHARE, GAP_SHARE = 0.25, 0.2


@dataclass(frozen=True)
class Subject:
    """One person's slices, as k-space [coil, ky, kx]. `processing` says what had been done to them already."""

    name: str
    slices: list[np.ndarray]
    is_raw: bool
    processing: str = ""


@dataclass(frozen=True)
class DataSplit:
    """The slices to score and those that train MoDL, with notices on how they were chosen."""

    scored: list[np.ndarray]
    training: list[np.ndarray]
    notices: list[str]


def read_subjects(inputs: list[Path]) -> list[Subject]:
    """Read the inputs, leaving out copies. Each file of k-space, case or image file is one person."""
    found = [one for path in inputs for one in _people(path)]
    if len(found) > MAX_PEOPLE:
        raise InputError(f"The input has {len(found)} people, past the limit of {MAX_PEOPLE}. Name some of them.")
    subjects: list[Subject] = []
    for one in found:
        with about(name := printable(one.name)):
            subject = _raw_subject(name, _read_kspace(one)) if isinstance(one, Path) else _image_subject(name, one)
        if not any(_is_copy(subject, other) for other in subjects):
            subjects.append(subject)
    return subjects


def _is_copy(one: Subject, other: Subject) -> bool:
    first, second = (magnitude(subject.slices[0]) for subject in (one, other))
    return first.shape == second.shape and np.corrcoef(first.ravel(), second.ravel())[0, 1] > SAME_IMAGE


def _raw_subject(name: str, slices: list[np.ndarray]) -> Subject:
    """Make a subject of k-space. Lines that were never measured are exactly zero, which shows earlier processing."""
    processing = ""
    for across in (1, 2):
        measured = np.asarray(slices[0].any(axis=(0, across)))
        first, *_, last = np.flatnonzero(measured)
        if not measured[first:last].all():
            raise InputError("it is undersampled already. Give fully sampled k-space, such as fastMRI's training set.")
        before, after = first, len(measured) - 1 - last
        if abs(before - after) > NOTABLE_SHARE * len(measured):
            processing = "acquired with partial Fourier"
        elif before + after > NOTABLE_SHARE * len(measured):
            processing = f"zero-padded by {len(measured) / (last + 1 - first):.1f}"
    return Subject(name, slices, True, processing or _processing(slices))


def _image_subject(name: str, case: Case) -> Subject:
    """Make a subject of a case's first volume, sliced across the axis with the fewest voxels."""
    source = next(iter([*case.scans.values(), *(other.source for other in case.others)]))
    voxels = sitk.GetArrayFromImage(read_scan(source))
    voxels = np.moveaxis(voxels, np.argmin(voxels.shape), 0)
    _check_sides(voxels.shape[1:])
    if voxels.min() < -NOTABLE_SHARE * voxels.max():
        raise InputError("it has negative values, so it is no magnitude image. Give it as it was before normalisation.")
    slices = [to_kspace(one)[None] for one in voxels[_spaced_slices(len(voxels))] if np.percentile(one, 90) > 0]
    if not slices:
        raise InputError("its middle slices are nearly blank. Give a scan of a head.")
    history = read_history(source)
    return Subject(
        name, slices, False, "lossily compressed" if history and history.lossy_syntax else _processing(slices)
    )


def _people(path: Path) -> Iterator[Path | Case]:
    if not path.exists():
        raise InputError(f"There is no file or folder {path}. Check the path.")
    files = files_meant_by(path)
    yield from (kspace := [file for file in files if file.suffix.lower() in KSPACE_SUFFIXES])
    if path.is_file() and image_stem(path):
        yield lone_file_case(path)
    elif not kspace or any(map(image_stem, files)):
        patients = {case.patient_key: case for case in find_cases(path) if case.scans or case.others}
        yield from patients.values()


def _read_kspace(path: Path) -> list[np.ndarray]:
    try:
        if path.suffix.lower() == ".npy":
            stored = np.load(path, mmap_mode="r")
            return _middle_slices(stored[(None,) * max(4 - stored.ndim, 0)] if stored.ndim > 1 else stored)
        with h5py.File(path) as file:
            return _middle_slices(file["kspace"])
    except (OSError, ValueError, KeyError, EOFError) as error:
        raise InputError(
            "it is neither a NumPy array nor an HDF5 file with a data set 'kspace'. Save it again."
        ) from error


def _middle_slices(stored: np.ndarray) -> list[np.ndarray]:
    coils = stored.shape[1] if stored.ndim == 4 else 1
    if stored.ndim not in (3, 4) or stored.dtype.kind != "c" or not stored.size or coils > MAX_COILS:
        raise InputError(f"it must be complex, as [slice, coil, ky, kx] with at most {MAX_COILS} coils. Rearrange it.")
    _check_sides(stored.shape[-2:])
    slices = [np.asarray(stored[n], np.complex64).reshape(-1, *stored.shape[-2:]) for n in _spaced_slices(len(stored))]
    if not all(np.isfinite(one).all() and one.any() for one in slices):
        raise InputError("a slice is empty, or holds NaN or infinity. Save it again.")
    power = np.abs(slices[0]).sum(axis=0)
    if (np.abs(np.divide(np.unravel_index(power.argmax(), power.shape), power.shape) - 0.5) > 0.2).any():
        raise InputError("its strongest sample is not near the middle. Give k-space that is centred, as by fftshift.")
    return [one / np.abs(one).max() for one in slices]


def _spaced_slices(count: int) -> np.ndarray:
    """Choose evenly spaced slices from the middle two thirds."""
    return np.unique(np.linspace(count // 6, count - 1 - count // 6, SLICES_EACH).round().astype(int))


def _check_sides(shape: tuple[int, ...]) -> None:
    if not SIDES[0] <= min(shape) <= max(shape) <= SIDES[1]:
        raise InputError(f"its slices are {shape[0]} x {shape[1]}. Give sides from {SIDES[0]} to {SIDES[1]}.")


def _processing(slices: list[np.ndarray]) -> str:
    images = np.array([magnitude(one) for one in slices[:: max(len(slices) // 8, 1)]])
    traces = find_traces(images)
    if traces.is_jpeg or traces.interpolated:
        return "JPEG-compressed" if traces.is_jpeg else "resampled"
    if (factor := max(spectrum.factor or 1 for spectrum in traces.spectra)) > 1:
        return f"zero-padded by {factor:.1f}"
    return "masked" if np.mean(images < 1e-5 * images.max()) > 0.2 else ""


def split_subjects(subjects: list[Subject], *, needs_training: bool) -> DataSplit:
    """Choose the slices to score and those to train on.

    Raw k-space is scored if there is any. Inputs that were processed already are used only if all were.
    """
    clean = [subject for subject in subjects if not subject.processing]
    usable = sorted(clean or subjects, key=lambda subject: not subject.is_raw)
    consequence = "so it was left out" if clean else "so even the scores without processing are flattered"
    notices = [f"{s.name} had been {s.processing} already, {consequence}." for s in subjects if s.processing]
    raw = sum(subject.is_raw for subject in usable)
    count = raw if 0 < raw < len(usable) else max(len(usable) // 3, 1)
    scored, training = usable[:count], usable[count:]
    if needs_training and not training:
        scored, training = _with_a_gap(usable[0])
        notices.append(f"There is one person, so MoDL was trained on other slices of {usable[0].name}, beyond a gap.")
    elif needs_training:
        kind = "k-space" if all(subject.is_raw for subject in training) else "magnitude images"
        notices.append(
            f"MoDL was trained on {kind} taken to be of other people: {', '.join(s.name for s in training)}."
        )
    kind = "raw k-space" if scored[0].is_raw else "images, whose k-space is computed and has no phase"
    notices.append(f"The scores are from {kind}: {', '.join(map(_described, scored))}.")
    to_score, to_train_on = ([one for subject in side for one in subject.slices] for side in (scored, training))
    return DataSplit(to_score, to_train_on, notices)


def _described(subject: Subject) -> str:
    """Name a subject with its numbers of slices and coils, as a file's axes are easily mixed up."""
    return f"{subject.name} (slices: {len(subject.slices)}, coils: {len(subject.slices[0])})"


def _with_a_gap(subject: Subject) -> tuple[list[Subject], list[Subject]]:
    count = len(subject.slices)
    scored = max(round(SCORED_SHARE * count), 1)
    if not (training := subject.slices[scored + max(round(GAP_SHARE * count), 2) :]):
        raise InputError(
            f"{subject.name} has too few slices to train MoDL apart from those that are scored. "
            "Add another person's scan, or choose --methods cs dictionary."
        )
    return [replace(subject, slices=subject.slices[:scored])], [replace(subject, slices=training)]
