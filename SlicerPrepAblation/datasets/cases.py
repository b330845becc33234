"""A case: one patient's scans from one visit."""

import itertools
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import SimpleITK as sitk

from SlicerPrepAblation.core.errors import InputError, about, is_accepted
from SlicerPrepAblation.core.grades import Grade, grade_called
from SlicerPrepAblation.core.grid import Grid, lps_view
from SlicerPrepAblation.core.labels import LabelScheme
from SlicerPrepAblation.core.sequences import Sequence, common_other_called, either, listed, others_among
from SlicerPrepAblation.core.threads import map_in_threads
from SlicerPrepAblation.datasets.patients import patient_in
from SlicerPrepAblation.io.dicom.protocol import Candidate
from SlicerPrepAblation.io.volumes import ImageFile, Source, read_header, read_volumes, voxel_digest

MIN_EXTENT_MM = 30
MAX_VOXEL_MM = 12
MAX_HOLE_SHARE = 0.05
NONE_FOUND = "no series looks like one."


class UnusedVolume(NamedTuple):
    """A volume that was found but not chosen. `sequence` is set if it was recognised as one."""

    source: Source
    reason: str
    sequence: Sequence | None = None


@dataclass(frozen=True)
class Case:
    """Where a case's data is. Nothing is read until it is asked for.

    Attributes:
        scans: The volume chosen for each sequence.
        seg: The reference mask, if there is one.
        labels: The name or map of the reference mask's label convention; empty if it wasn't stated.
        scheme: A custom label scheme, if the reference mask's names and values are those of one.
        columns: The cohort table's other columns, such as `patient` and `split`.
        reasons: For each sequence that had to be recognised, why its volume was chosen or none could be.
        others: The case's other volumes.
        brain: A brain mask to use instead of finding one.
        doubts: Why its result must be reviewed, such as a file that was left out and may be a second visit.
        notes: What else a reader of its result should know about the choice of scans.
        undecided: The T1-weighted volumes whose names and headers don't tell whether they had contrast.
        unrecognised: The sequences that any other volume in doubt may be.
    """

    name: str
    scans: Mapping[Sequence, Source]
    seg: Path | None = None
    labels: str = ""
    columns: Mapping[str, str] = field(default_factory=dict)
    reasons: Mapping[Sequence, str] = field(default_factory=dict)
    others: tuple[UnusedVolume, ...] = ()
    synthetic: bool = False
    brain: Path | None = None
    doubts: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    undecided: tuple[Candidate, ...] = ()
    unrecognised: frozenset[Sequence] = frozenset()
    scheme: LabelScheme | None = None

    @property
    def patient(self) -> str:
        """The patient as the cohort table states it, or else as the case's name implies it."""
        return self.columns.get("patient") or patient_in(self.name)

    @property
    def patient_key(self) -> str:
        """A text that is equal for the cases of one patient, whatever its letter case."""
        return self.patient.casefold()

    @property
    def grade(self) -> Grade | None:
        """The glioma grade, if the cohort table states one."""
        return grade_called(self.columns.get("grade", ""))

    @property
    def known_scans(self) -> dict[Sequence, Source]:
        """The scans of the standard and the usual other sequences. A table's further images may be anything."""
        return {s: source for s, source in self.scans.items() if s.is_standard or common_other_called(s)}

    @property
    def warnings(self) -> tuple[str, ...]:
        """All doubts and notes about the case and its files, each once."""
        of_files = (warning for source in self.scans.values() for warning in source.warnings)
        return tuple(dict.fromkeys((*self.doubts, *self.notes, *of_files)))

    @property
    def reads_in_threads(self) -> bool:
        """Whether threads may read its scans. DICOM's warnings, which quote names, are silenced process-wide."""
        return all(isinstance(source, ImageFile) for source in self.scans.values())

    def is_in_doubt(self, sequence: Sequence) -> bool:
        """Whether the case may have the sequence, but it could not be told from other volumes."""
        return sequence not in self.scans and self.reasons.get(sequence, NONE_FOUND) != NONE_FOUND

    def with_only(self, sequences: Collection[Sequence]) -> "Case":
        """The case without any other sequences than these."""
        scans = {sequence: source for sequence, source in self.scans.items() if sequence in sequences}
        return replace(self, scans=scans, reasons={s: why for s, why in self.reasons.items() if s in sequences})

    def inputs(self, taken: Collection[Sequence], needs_one_of: Collection[Sequence]) -> tuple[Sequence, ...]:
        """Choose the sequences to give a model that takes `taken`, and refuse the case if one of them is in doubt.

        A model without `needs_one_of` needs all the sequences that it takes.
        """
        if not needs_one_of:
            return tuple(taken)
        if self.scans.keys().isdisjoint(needs_one_of):
            raise self._lack_of(needs_one_of, either(needs_one_of))
        for sequence in taken:
            if self.is_in_doubt(sequence):
                raise InputError(
                    f"its {sequence.name} is in doubt: {self.reasons[sequence]} Name the image with "
                    f"{sequence.how_to_name} or in a cohort table, or do without it by listing the others after "
                    "--sequences."
                )
        return tuple(sequence for sequence in taken if sequence in self.scans)

    def _lack_of(self, missing: Collection[Sequence], needed: str) -> InputError:
        reasons = [f"{s.name}: {self.reasons[s]}" for s in missing if s in self.reasons]
        return InputError(
            " ".join([f"there is no {listed(missing)}, and the model needs {needed}.", *reasons, *self.notes])
            + f" Name the image with {next(iter(missing)).how_to_name} or in a cohort table; "
            "'prepablation scan' shows what was found."
        )

    def check(self, sequences: Collection[Sequence]) -> None:
        """Refuse the case if its headers show that these sequences are missing, repeated, unusable or of two visits."""
        if missing := [sequence for sequence in sequences if sequence not in self.scans]:
            raise self._lack_of(missing, listed(sequences))
        for first, second in itertools.combinations(sequences, 2):
            if self.scans[first] == self.scans[second]:
                raise _same_image(first, second)
            one, other = self.scans[first].visit, self.scans[second].visit
            if one and other and one != other:
                raise InputError(
                    f"{first.name} and {second.name} are from different "
                    f"{'days' if one.patient == other.patient else 'patients'}. Give the scans of one visit."
                )
        for sequence in sequences:
            with about(sequence.name):
                check_size(self.scans[sequence])
        if self.brain:
            with about(f"the brain mask {self.brain.name}"):
                read_header(self.brain)

    def read_brain(self) -> sitk.Image | None:
        """Read the user's brain mask, if there is one. Every label or segment in it counts as brain."""
        if self.brain is None:
            return None
        with about(f"the brain mask {self.brain.name}"):
            return read_header(self.brain)[0].image(read_volumes(self.brain).max(axis=0) > 0.5)

    def read(self, sequences: Collection[Sequence]) -> dict[Sequence, sitk.Image]:
        """Check and read these scans as finite 32-bit floats, each on its own grid."""
        self.check(sequences)

        def read(sequence: Sequence) -> sitk.Image:
            with about(sequence.name):
                return read_scan(self.scans[sequence])

        images = map_in_threads(read, sequences) if self.reads_in_threads else {s: read(s) for s in sequences}
        samples = {sequence: _sample(image) for sequence, image in images.items()}
        for first, second in itertools.combinations(sequences, 2):
            one, other = samples[first], samples[second]
            if one.shape == other.shape and np.allclose(one, other, atol=1e-3):
                raise _same_image(first, second)
        return images


def unused_sequences(cases: Iterable[Case], taken: Collection[Sequence], advice: str) -> list[str]:
    """Word a notice, if the cases have sequences beside the standard ones that are not among those `taken`."""
    unused = others_among(sequence for case in cases for sequence in case.scans if sequence not in taken)
    return [f"{listed(unused)} in the input {'is' if len(unused) == 1 else 'are'} not used. {advice}"] * bool(unused)


def _same_image(first: Sequence, second: Sequence) -> InputError:
    return InputError(f"{first.name} and {second.name} are the same image. Give each sequence its own.")


def check_size(source: Source) -> None:
    """Refuse a volume that is too small, or has too coarse voxels, to be a scan of a brain."""
    grid = source.grid()
    extent = f"{source.description} spans only {' x '.join(f'{mm:.3g}' for mm in grid.extent_mm)} mm"
    if grid.extent_mm.max() < 1:
        raise InputError(f"{extent}, so its voxel size seems to be in metres. Correct the header to millimetres.")
    if grid.extent_mm.min() < MIN_EXTENT_MM:
        raise InputError(f"{extent}, too little of a brain. Give a whole scan, and check its voxel size.")
    if max(grid.spacing_mm) > MAX_VOXEL_MM:
        raise InputError(
            f"{source.description} has voxels of {max(grid.spacing_mm):.3g} mm, past the limit of {MAX_VOXEL_MM} mm. "
            "Give a scan with thinner slices, and check its voxel size."
        )


def is_usable(source: Source) -> bool:
    """Whether a volume passes `check_size`."""
    return is_accepted(check_size, source)


def are_copies(first: Source, second: Source) -> bool:
    """Whether two volumes have the same voxels in the same places."""
    try:
        return first.grid().matches(second.grid()) and voxel_digest(first.read()) == voxel_digest(second.read())
    except InputError:
        return False


def read_scan(source: Source) -> sitk.Image:
    """Read a scan as 32-bit floats with NaN as 0, and refuse one that is blank, full of holes or a CT."""
    stored = source.read()
    voxels = sitk.GetArrayViewFromImage(stored)
    with about(source.description):
        extremes = np.array([voxels.min(), voxels.max()])
        if not np.isfinite(extremes.astype(np.float32)).all():
            _check_missing(missing := ~np.isfinite(voxels.astype(np.float32, copy=False)))
            stored = Grid.of(stored).image(voxels := np.where(missing, 0, voxels))
            extremes = np.array([voxels.min(), voxels.max()])
        if extremes[0] == extremes[1]:
            raise InputError("every voxel has the same value. Export the image again.")
        if _looks_like_ct(voxels[::2, ::4, ::4].astype(np.float32)):
            raise InputError("its values are those of a CT (air at -1000, tissue near 0). Give an MR image.")
    return stored if voxels.dtype == np.float32 else sitk.Cast(stored, sitk.sitkFloat32)


def _check_missing(missing: np.ndarray) -> None:
    """Refuse a scan with many NaN voxels inside the head. Some tools write NaN for the background, which is fine."""
    present = ~missing
    before = np.logical_or.accumulate(present, axis=2)
    after = np.logical_or.accumulate(present[..., ::-1], axis=2)[..., ::-1]
    holes = np.count_nonzero(missing & before & after)
    if not present.any() or holes > MAX_HOLE_SHARE * np.count_nonzero(present):
        raise InputError("many of its voxels are NaN or infinite. Export the image again, without that processing.")


def _looks_like_ct(voxels: np.ndarray) -> bool:
    air, tissue = np.abs(voxels + 1000) < 50, np.abs(voxels - 30) < 50
    return bool(air.mean() > 0.1 and tissue.mean() > 0.03 and (voxels < -200).mean() < 2 * (voxels < -900).mean())


def _sample(image: sitk.Image) -> np.ndarray:
    """A few standardised voxels, to tell a copy of an image even if it was turned or rescaled."""
    voxels = lps_view(image)[0][::3, ::3, ::3].copy()
    return (voxels - voxels.mean()) / (voxels.std() or 1)
