"""A label map in patient space."""

from __future__ import annotations

import itertools
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import SimpleITK as sitk

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.grid import Grid, bounding_box
from SlicerPrepAblation.core.label_conventions import HOW_TO_STATE
from SlicerPrepAblation.core.label_schemes import (
    CAVITY,
    ENHANCING,
    ET,
    FLAIR_ABNORMALITY,
    GLIOMA,
    LESIONS,
    NECROSIS,
    NON_ENHANCING_MASS,
    OEDEMA,
    T2_ABNORMALITY,
    UNDIVIDED_CORE,
    UNSEEN_ENHANCING,
    UNSEEN_OEDEMA,
    WITH_CAVITY,
    WT,
    if_custom,
    shows_only_core,
)
from SlicerPrepAblation.core.labels import LabelScheme, RegionKey, Segment
from SlicerPrepAblation.core.sequences import Sequence

MIN_SHARE_INSIDE = 0.99
# Specks of enhancement that are below both limits don't make a mass an enhancing one.
MIN_ENHANCING_ML, MIN_ENHANCING_SHARE = 1.0, 0.02
# Oedema below either limit may be a slip of the brush, and does not make a core the whole tumour.
MIN_OEDEMA_ML, MIN_OEDEMA_SHARE = 1.0, 0.05
_NUDGE_MM = 1e-4


@dataclass(frozen=True)
class StoredSegment:
    """One segment of a segmentation file: its name, the code of its type, its number and its voxels."""

    name: str
    code: str
    value: int
    inside: np.ndarray


@dataclass(frozen=True)
class Mask:
    """A label map: `labels` [k, j, i] holds the values of `scheme`'s segments.

    `ignored` has any voxels that its file marked to be ignored. They count as background.
    """

    labels: np.ndarray
    grid: Grid
    scheme: LabelScheme
    ignored: np.ndarray | None = None

    @property
    def warnings(self) -> tuple[str, ...]:
        """What the user should know about how the mask was read."""
        if self.ignored is None:
            return ()
        volume_ml = np.count_nonzero(self.ignored) * self.grid.voxel_ml
        return (f"The mask has {volume_ml:.3g} mL of an ignored label, which counts as background.",)

    def main_region(self) -> np.ndarray:
        """The voxels of the scheme's first region: a whole tumour, or all the lesions."""
        return self.scheme.region_in(self.labels, self.scheme.regions[0])

    def binary(self) -> Mask:
        """The main region as a mask of one segment. A custom scheme's main region must hold all of its segments."""
        if if_custom(self.scheme) and len(self.scheme.regions[0].segments) < len(self.scheme.segments):
            raise InputError(f"the masks have different segments. {HOW_TO_STATE}")
        return Mask(self.main_region().view(np.uint8), self.grid, LESIONS)

    def in_scheme(self, scheme: LabelScheme) -> Mask:
        """The mask in a scheme with more or fewer segments. Those that it lacks become background."""
        dropped = [segment.value for segment in self.scheme.segments if segment not in scheme.segments]
        labels = self.labels * ~np.isin(self.labels, dropped) if dropped else self.labels
        return replace(self, labels=labels, scheme=scheme)

    def as_edit_of(self, scheme: LabelScheme) -> Mask:
        """The mask in the scheme of the one that it corrects. A built-in scheme gains a cavity if one was drawn."""
        drawn = {segment for segment in self.scheme.segments if (self.labels == segment.value).any()}
        if CAVITY in drawn:
            scheme = WITH_CAVITY.get(scheme, scheme)
        if not drawn <= set(scheme.segments):
            raise InputError("it has other kinds of segment than the mask that it corrects. Name them as in that mask.")
        return replace(self, scheme=scheme)

    def regions(self) -> dict[RegionKey, np.ndarray]:
        """A boolean array for each of the scheme's regions."""
        return self.scheme.to_regions(self.labels)

    def not_assessable(self, sequences: Collection[Sequence]) -> tuple[RegionKey, ...]:
        """The regions that these sequences can't show, unless someone has drawn them."""
        unseen = (region for region in self.scheme.not_assessable(sequences) if not self.regions()[region].any())
        return (*[WT] * self.is_only_core(sequences), *unseen)

    def is_only_core(self, sequences: Collection[Sequence]) -> bool:
        """Whether it is a glioma with next to no oedema, from sequences that can't show any."""
        if not shows_only_core(self.scheme, sequences):
            return False
        enough = max(MIN_OEDEMA_ML / self.grid.voxel_ml, MIN_OEDEMA_SHARE * np.count_nonzero(self.main_region()))
        return bool(np.count_nonzero(self.labels == OEDEMA.value) < enough)

    def segments(self, sequences: Collection[Sequence]) -> list[Segment]:
        """The scheme's segments. A glioma's get names that claim no more than these sequences can show."""
        if not self.scheme.includes(GLIOMA):
            return list(self.scheme.segments)
        if self.is_only_core(sequences) and not (self.labels == OEDEMA.value).any():
            outer = UNSEEN_OEDEMA
        elif Sequence.T1CE not in sequences:
            outer = FLAIR_ABNORMALITY if Sequence.FLAIR in sequences else T2_ABNORMALITY
        else:
            enough = min(
                MIN_ENHANCING_ML / self.grid.voxel_ml, MIN_ENHANCING_SHARE * np.count_nonzero(self.main_region())
            )
            outer = NON_ENHANCING_MASS if np.count_nonzero(self.labels == ENHANCING.value) < enough else OEDEMA
        renamed = {OEDEMA: outer}
        if ET in self.not_assessable(sequences):
            renamed |= {NECROSIS: UNDIVIDED_CORE, ENHANCING: UNSEEN_ENHANCING}
        return [renamed.get(segment, segment) for segment in self.scheme.segments]

    def cropped(self) -> Mask:
        """Crop the mask to the box around its labels, with a margin of one voxel."""
        box = bounding_box(self.labels, 1) if self.labels.any() else (slice(0, 1),) * 3
        return Mask(self.labels[box], self.grid.cropped(box), self.scheme)

    def positions_mm(self) -> np.ndarray:
        """The LPS positions of the labelled voxels, as [n, 3]."""
        return self.grid.positions_mm(np.argwhere(self.labels)[:, ::-1])

    def image(self) -> sitk.Image:
        """The label map as an image."""
        return self.grid.image(self.labels)

    def on(self, grid: Grid, transform: sitk.Transform | None = None) -> Mask:
        """Resample the mask onto another grid. Each voxel takes the label at its centre, which favours no label.

        A centre that lies between voxels, as at twice their size, takes their commonest label: always rounding one way
        would shift the mask.
        """
        image = self.image()
        if transform is not None or grid.matches(self.grid):
            return Mask(grid.sample(image, transform, nearest=True), grid, self.scheme)
        axes = self.grid.axes * _NUDGE_MM
        nudges = [
            sitk.TranslationTransform(3, (axes @ signs).tolist()) for signs in itertools.product((-1, 1), repeat=3)
        ]
        labels = grid.sample(image, nudges[0], nearest=True)
        if not np.array_equal(labels, grid.sample(image, nudges[-1], nearest=True)):
            labels = _commonest(np.stack([grid.sample(image, nudge, nearest=True) for nudge in nudges]))
        return Mask(labels, grid, self.scheme)


def check_inside(mask: Mask, grid: Grid, name: str) -> None:
    """Refuse a mask that does not lie inside `grid`, which the message calls `name`."""
    if grid.matches(mask.grid) or not mask.labels.any():
        return
    if (inside := grid.contains(mask.positions_mm()).mean()) < MIN_SHARE_INSIDE:
        raise InputError(f"Only {inside:.0%} of the mask lies inside {name}. Check that it was drawn on that.")


def _commonest(samples: np.ndarray) -> np.ndarray:
    """The commonest value along the first axis. Ties are settled by lot, so that no label or side is favoured."""
    result, mixed = samples[0].copy(), (samples != samples[0]).any(axis=0)
    candidates = samples[:, mixed]
    votes = (candidates[:, None] == candidates).sum(axis=0) + np.random.default_rng(0).random(candidates.shape)
    result[mixed] = np.take_along_axis(candidates, votes.argmax(axis=0)[None], 0)[0]
    return result
