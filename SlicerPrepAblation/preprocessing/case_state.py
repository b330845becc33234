"""A case on its way through a recipe."""

import copy
from collections.abc import Collection, Mapping
from typing import Final, Literal

import numpy as np
import SimpleITK as sitk

from SlicerPrepAblation.core.grid import Grid, bounding_box
from SlicerPrepAblation.core.sequences import Sequence, reference_sequence
from SlicerPrepAblation.preprocessing.prepared import Prepared, Warp
from SlicerPrepAblation.preprocessing.scan import Scan

BRAIN_MARGIN_MM = 6
FUSION: Final = "fusion"

Channel = Sequence | Literal["fusion"]


class CaseState:
    """The state that steps change.

    Spatial steps change only `grid`, `alignment` and `warp`, so a scan is interpolated once however many there are.
    Grids, `brain` and `processed` lie in working space: the reference scan's patient space, until an atlas's takes
    its place.

    Attributes:
        patient_grid: The reference scan's grid as it is stored, to which masks return.
        grid: The working grid.
        keeps_field: Whether a network must see the whole of `grid`, blank margins too.
        alignment: For each scan that has to be moved, the transform from reference positions to its own.
        warp: The way between an atlas's space and the patient's.
        given_brain: The user's own brain mask, for stripping to use.
        brain: The brain mask, once a step has made one.
        processed: The images whose intensities a step has changed or made.
        bias_fields: The factor by which each sequence was divided, on a coarse grid in the space of that step.
        warnings: What a reader of the result should know.
    """

    def __init__(self, images: Mapping[Sequence, sitk.Image], given_brain: sitk.Image | None = None) -> None:
        self.given_brain = given_brain
        self.scans = {sequence: Scan(sequence, image) for sequence, image in images.items()}
        self.patient_grid = Grid.of(images[self.reference.sequence])
        self.grid = self.reference.grid
        self.keeps_field = False
        self.alignment: dict[Sequence, sitk.Transform] = {}
        self.warp: Warp | None = None
        self.brain: sitk.Image | None = None
        self.processed: dict[Channel, sitk.Image] = {}
        self.bias_fields: dict[Sequence, sitk.Image] = {}
        self.warnings: list[str] = []

    @property
    def reference(self) -> Scan:
        return self.scans[reference_sequence(self.scans)]

    @property
    def channels(self) -> list[Channel]:
        return [*self.scans, FUSION] if FUSION in self.processed else list(self.scans)

    def carried(
        self, image: sitk.Image, grid: Grid, of: Sequence | None = None, *, nearest: bool = False, outside: float = 0.0
    ) -> np.ndarray:
        """An image from the reference's patient space, or from that of the scan `of`, on a grid in working space."""
        links = [link for link in (of and self.alignment.get(of), self.warp and self.warp.to_patient) if link]
        transform = sitk.CompositeTransform(links) if len(links) > 1 else next(iter(links), None)
        return grid.sample(image, transform, nearest=nearest, outside=outside)

    def returned(self, image: sitk.Image, grid: Grid, *, nearest: bool = False, outside: float = 0.0) -> np.ndarray:
        """An image from working space, on a grid in the reference's patient space."""
        return grid.sample(image, self.warp.from_patient if self.warp else None, nearest=nearest, outside=outside)

    def aligned(self, sequence: Sequence, grid: Grid) -> np.ndarray:
        """A scan's own intensities on `grid`, NaN where the scan doesn't reach."""
        return self.carried(self.scans[sequence].image, grid, sequence, outside=np.nan)

    def channel(self, name: Channel) -> np.ndarray:
        """A channel as the steps so far have left it, on the working grid; NaN where it has no value."""
        if name in self.processed:
            return self.grid.sample(self.processed[name], outside=np.nan)
        return self.aligned(Sequence(name), self.grid)

    def shown(self, name: Channel) -> np.ndarray:
        """Where on the working grid a channel's scan is not blank."""
        scan = self.reference if name == FUSION else self.scans[Sequence(name)]
        return self.carried(scan.grid.image(scan.foreground), self.grid, scan.sequence, nearest=True) > 0

    def tissue(self, name: Channel) -> np.ndarray:
        """The voxels that intensity statistics are taken from: the brain if it is known, else all that is shown."""
        return self.shown(name) if self.brain is None else self.brain_on(self.grid)

    def estimated_brain(self, grid: Grid) -> np.ndarray:
        """The brain mask if a step has made one, else the estimate from the reference alone."""
        return self.carried(self.reference.brain, grid) > 0.5 if self.brain is None else self.brain_on(grid)

    def set_brain(self, brain: np.ndarray, *, crop: bool = True) -> None:
        """Take a mask on the working grid as the brain, and crop the grid to it."""
        box = self.box_around(brain)
        self.brain = self.grid.cropped(box).image(brain[box])
        if crop:
            self.grid = self.grid.cropped(box)

    def box_around(self, mask: np.ndarray) -> tuple[slice, ...]:
        return bounding_box(mask, round(BRAIN_MARGIN_MM / min(self.grid.spacing_mm)))

    def brain_on(self, grid: Grid) -> np.ndarray:
        """The brain mask on `grid`; everything, if no step has made one."""
        return np.ones(grid.shape, bool) if self.brain is None else grid.sample(self.brain, nearest=True) > 0

    def moved_scan(self, sequence: Sequence) -> sitk.Image:
        """A scan's own voxels, with a header that puts them where alignment did."""
        scan = self.scans[sequence]
        if sequence not in self.alignment:
            return scan.image
        return scan.grid.moved(self.alignment[sequence].GetInverse()).image(sitk.GetArrayViewFromImage(scan.image))

    def in_patient_space(self) -> "CaseState":
        """The aligned scans and the brain mask, as they were before any atlas."""
        if self.warp is None:
            return self
        state = copy.copy(self)
        state.warp, state.grid, state.processed = None, self.reference.grid, {}
        if self.brain is not None:
            state.set_brain(self.returned(self.brain, state.grid, nearest=True) > 0)
        return state

    def prepared(self, taken: Collection[Sequence] = ()) -> Prepared:
        """A network's input: the sequences in the order that they were given, and then any fusion map.

        A sequence that the network takes and the study lacks is blank.
        """
        stacked = np.stack([self.channel(name) for name in self.channels])
        known = self.brain_on(self.grid) & ~np.isnan(stacked)
        inside = known.any(axis=0)
        box = self.box_around(np.ones_like(inside) if self.keeps_field else inside)
        np.copyto(stacked, 0, where=~known)
        prepared = Prepared(stacked[:, *box], inside[box], self.grid.cropped(box), self.patient_grid, self.warp)
        return prepared.with_blanks([sequence not in self.scans for sequence in taken])
