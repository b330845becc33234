"""The state of one case as it passes through the steps of a recipe."""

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
    """One case's scans, and all that the steps of a recipe have made of them so far.

    Spatial steps change only `grid`, `alignment` and `warp`, so a scan is interpolated once however many there are.
    Grids, `brain` and `processed` lie in working space: the reference scan's patient space, until an atlas's takes
    its place.

    Attributes:
        patient_grid: The reference scan's grid as it is stored, to which masks return.
        grid: The working grid.
        keeps_field: Whether a network must see the whole of `grid`, blank margins too.
        alignment: For each scan that has to be moved, the transform from reference positions to its own.
        warp: The transforms between an atlas's space and the patient's, once a step has registered to one.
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
        """The scan that the others are aligned to, and on whose grid masks are returned."""
        return self.scans[reference_sequence(self.scans)]

    @property
    def channels(self) -> list[Channel]:
        """The names of the network's input channels: the sequences, and then any fusion map."""
        return [*self.scans, FUSION] if FUSION in self.processed else list(self.scans)

    def to_working_grid(
        self, image: sitk.Image, grid: Grid, of: Sequence | None = None, *, nearest: bool = False, outside: float = 0.0
    ) -> np.ndarray:
        """Resample an image onto a grid in working space.

        The image lies in the reference's patient space or, if `of` names a scan, in that scan's before alignment.
        """
        links = [link for link in (of and self.alignment.get(of), self.warp and self.warp.to_patient) if link]
        transform = sitk.CompositeTransform(links) if len(links) > 1 else next(iter(links), None)
        return grid.sample(image, transform, nearest=nearest, outside=outside)

    def to_patient_grid(
        self, image: sitk.Image, grid: Grid, *, nearest: bool = False, outside: float = 0.0
    ) -> np.ndarray:
        """Resample an image from working space onto a grid in the reference's patient space."""
        return grid.sample(image, self.warp.from_patient if self.warp else None, nearest=nearest, outside=outside)

    def aligned(self, sequence: Sequence, grid: Grid) -> np.ndarray:
        """A scan's own intensities on `grid`, NaN where the scan doesn't reach."""
        return self.to_working_grid(self.scans[sequence].image, grid, sequence, outside=np.nan)

    def channel(self, name: Channel) -> np.ndarray:
        """A channel as the steps so far have left it, on the working grid; NaN where it has no value."""
        if name in self.processed:
            return self.grid.sample(self.processed[name], outside=np.nan)
        return self.aligned(Sequence(name), self.grid)

    def foreground(self, name: Channel, grid: Grid | None = None) -> np.ndarray:
        """The mask of where a channel's scan is not blank, on the working grid or another in working space."""
        scan = self.reference if name == FUSION else self.scans[Sequence(name)]
        return self.to_working_grid(scan.foreground_image(), grid or self.grid, scan.sequence, nearest=True) > 0

    def tissue(self, name: Channel) -> np.ndarray:
        """The voxels that intensity statistics are taken from: the brain if it is known, else the foreground."""
        return self.foreground(name) if self.brain is None else self.brain_on(self.grid)

    def estimated_brain(self, grid: Grid) -> np.ndarray:
        """The brain mask if a step has made one, else the estimate from the reference alone."""
        return self.to_working_grid(self.reference.brain, grid) > 0.5 if self.brain is None else self.brain_on(grid)

    def set_brain(self, brain: np.ndarray, *, crop: bool = True) -> None:
        """Take a mask on the working grid as the brain, and crop the grid to it."""
        box = self.box_around(brain)
        self.brain = self.grid.cropped(box).image(brain[box])
        if crop:
            self.grid = self.grid.cropped(box)

    def box_around(self, mask: np.ndarray) -> tuple[slice, ...]:
        """The bounding box of a mask on the working grid, with a margin of 6 mm."""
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
        """The case with its aligned scans and brain mask in the patient's own space, without any atlas."""
        if self.warp is None:
            return self
        state = copy.copy(self)
        state.warp, state.grid, state.processed = None, self.reference.grid, {}
        if self.brain is not None:
            state.set_brain(self.to_patient_grid(self.brain, state.grid, nearest=True) > 0)
        return state

    def prepared(self, taken: Collection[Sequence] = ()) -> Prepared:
        """A network's input: the sequences in the order that they were given, and then any fusion map.

        A sequence in `taken`, the network's inputs, that the case lacks becomes a channel of zeros.
        """
        stacked = np.zeros((len(self.channels), *self.grid.shape), np.float32)
        brain, inside = self.brain_on(self.grid), np.zeros(self.grid.shape, bool)
        for target, name in zip(stacked, self.channels, strict=True):
            voxels = self.channel(name)
            known = brain & ~np.isnan(voxels)
            np.copyto(target, voxels, where=known)
            inside |= known
        box = self.box_around(np.ones_like(inside) if self.keeps_field else inside)
        prepared = Prepared(stacked[:, *box], inside[box], self.grid.cropped(box), self.patient_grid, self.warp)
        return prepared.with_blanks([sequence not in self.scans for sequence in taken])
