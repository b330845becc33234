"""A label map in patient space."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import numpy as np
import SimpleITK as sitk

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.grid import Grid, bounding_box
from SlicerPrepAblation.core.labels import (
    ENHANCING,
    FLAIR_ABNORMALITY,
    GLIOMA,
    NECROSIS,
    NON_ENHANCING_MASS,
    OEDEMA,
    T2_ABNORMALITY,
    UNDIVIDED_CORE,
    UNSEEN_ENHANCING,
    Region,
    Segment,
    Target,
    not_assessable,
)
from SlicerPrepAblation.core.sequences import Sequence

MIN_SHARE_INSIDE = 0.99
# Specks of enhancement that are below both limits don't make a mass an enhancing one.
MIN_ENHANCING_ML, MIN_ENHANCING_SHARE = 1.0, 0.02
_NUDGE_MM = 1e-4


@dataclass(frozen=True)
class Drawn:
    """A segment as a segmentation file has it: its name, the code of its type, its number and its voxels."""

    name: str
    code: str
    value: int
    inside: np.ndarray


@dataclass(frozen=True)
class Mask:
    """`labels` [k, j, i] holds the values of `target`'s segments.

    `left_out` has the voxels that its file labelled and that belong to no region, such as a resection cavity's.
    """

    labels: np.ndarray
    grid: Grid
    target: Target
    left_out: Mapping[Segment, np.ndarray] = field(default_factory=dict)

    @property
    def warnings(self) -> tuple[str, ...]:
        return tuple(
            f"The mask has {np.count_nonzero(inside) * self.grid.voxel_ml:.3g} mL of the label "
            f"'{segment.name.lower()}'. A cavity or an ignored label is in no region, and counts as background."
            for segment, inside in self.left_out.items()
        )

    def regions(self) -> dict[Region, np.ndarray]:
        return self.target.to_regions(self.labels)

    def not_assessable(self, sequences: Collection[Sequence]) -> tuple[Region, ...]:
        """The regions that these sequences can't show, unless someone has drawn them."""
        unseen = not_assessable(self.target.regions, sequences)
        return tuple(region for region in unseen if not self.regions()[region].any())

    def segments(self, sequences: Collection[Sequence]) -> list[Segment]:
        """The target's, under names that claim no more than these sequences can show."""
        if self.target != GLIOMA:
            return self.target.segments
        if Sequence.T1CE not in sequences:
            outer = FLAIR_ABNORMALITY if Sequence.FLAIR in sequences else T2_ABNORMALITY
        else:
            enough = min(MIN_ENHANCING_ML / self.grid.voxel_ml, MIN_ENHANCING_SHARE * np.count_nonzero(self.labels))
            outer = NON_ENHANCING_MASS if np.count_nonzero(self.labels == ENHANCING.value) < enough else OEDEMA
        if self.not_assessable(sequences):
            return [UNDIVIDED_CORE, outer, UNSEEN_ENHANCING]
        return [NECROSIS, outer, ENHANCING]

    def cropped(self) -> Mask:
        """The part that holds every label, with a voxel to spare."""
        box = bounding_box(self.labels > 0, 1) if self.labels.any() else (slice(0, 1),) * 3
        return Mask(self.labels[box], self.grid.cropped(box), self.target)

    def positions_mm(self) -> np.ndarray:
        """Where its labelled voxels lie, [n, 3]."""
        return self.grid.positions_mm(np.argwhere(self.labels)[:, ::-1])

    def image(self) -> sitk.Image:
        return self.grid.image(self.labels)

    def on(self, grid: Grid, transform: sitk.Transform | None = None) -> Mask:
        """The mask on another grid. Each voxel takes the label at its centre, which favours no label.

        A centre that lies between voxels, as at twice their size, takes their commonest label: always rounding one way
        would shift the mask.
        """
        image = self.image()
        if transform is not None or grid.matches(self.grid):
            return Mask(grid.sample(image, transform, nearest=True), grid, self.target)
        axes = np.reshape(self.grid.direction, (3, 3)) * _NUDGE_MM
        nudges = [
            sitk.TranslationTransform(3, (axes @ signs).tolist()) for signs in itertools.product((-1, 1), repeat=3)
        ]
        labels = grid.sample(image, nudges[0], nearest=True)
        if not np.array_equal(labels, grid.sample(image, nudges[-1], nearest=True)):
            labels = _commonest(np.stack([grid.sample(image, nudge, nearest=True) for nudge in nudges]))
        return Mask(labels, grid, self.target)


def check_inside(mask: Mask, grid: Grid, name: str) -> None:
    if grid.matches(mask.grid) or not mask.labels.any():
        return
    if (inside := grid.contains(mask.positions_mm()).mean()) < MIN_SHARE_INSIDE:
        raise InputError(f"Only {inside:.0%} of the mask lies inside {name}. Check that it was drawn on that.")


def _commonest(samples: np.ndarray) -> np.ndarray:
    """Along the first axis. Equal counts are settled by lot, so that neither a label nor a side is favoured."""
    result, mixed = samples[0].copy(), (samples != samples[0]).any(axis=0)
    candidates = samples[:, mixed]
    votes = (candidates[:, None] == candidates).sum(axis=0) + np.random.default_rng(0).random(candidates.shape)
    result[mixed] = np.take_along_axis(candidates, votes.argmax(axis=0)[None], 0)[0]
    return result
