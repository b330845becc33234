"""A case on its way through a recipe."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import ClassVar

import numpy as np
import SimpleITK as sitk
from pydantic import JsonValue

from SlicerPrepAblation.data.grid import Grid, bounding_box
from SlicerPrepAblation.data.sequences import Sequence, reference_sequence
from SlicerPrepAblation.preprocessing.scan import Scan
from SlicerPrepAblation.schema import Schema

BRAIN_MARGIN_MM = 6

Findings = dict[str, JsonValue]


class Study:
    """The state that steps change. All positions are in the reference scan's patient space.

    Spatial steps change only `grid` and `alignment`, so a scan is interpolated once however many there are.

    Attributes:
        patient_grid: The reference scan's grid as it is stored, to which masks return.
        grid: The working grid.
        alignment: For each scan that has to be moved, the transform from reference positions to its own.
        given_brain: The user's own brain mask, for stripping to use.
        brain: The brain mask, once a step has made one.
        processed: The images whose intensities a step has changed.
        warnings: What a reader of the result should know.
    """

    def __init__(self, images: Mapping[Sequence, sitk.Image], given_brain: sitk.Image | None = None) -> None:
        self.given_brain = given_brain
        self.scans = {sequence: Scan(sequence, image) for sequence, image in images.items()}
        self.reference = self.scans[reference_sequence(images)]
        self.patient_grid = Grid.of(images[self.reference.sequence])
        self.grid = self.reference.grid
        self.alignment: dict[Sequence, sitk.Transform] = {}
        self.brain: sitk.Image | None = None
        self.processed: dict[Sequence, sitk.Image] = {}
        self.warnings: list[str] = []

    def aligned(self, sequence: Sequence, grid: Grid) -> np.ndarray:
        """A scan's own intensities on `grid`, NaN where the scan doesn't reach."""
        return grid.sample(self.scans[sequence].image, self.alignment.get(sequence), outside=np.nan)

    def channel(self, sequence: Sequence) -> np.ndarray:
        """A sequence as the steps so far have left it, on the working grid; NaN where it has no value."""
        if sequence in self.processed:
            return self.grid.sample(self.processed[sequence], outside=np.nan)
        return self.aligned(sequence, self.grid)

    def set_brain(self, brain: np.ndarray) -> None:
        """Take a mask on the working grid as the brain, and crop the grid to it."""
        box = bounding_box(brain, round(BRAIN_MARGIN_MM / min(self.grid.spacing_mm)))
        self.grid = self.grid.cropped(box)
        self.brain = self.grid.image(brain[box])

    def moved_scan(self, sequence: Sequence) -> sitk.Image:
        """A scan's own voxels, with a header that puts them where alignment did."""
        scan = self.scans[sequence]
        if sequence not in self.alignment:
            return scan.image
        back = self.alignment[sequence].GetInverse()
        origin, *ends = (np.array(back.TransformPoint(p)) for p in scan.grid.positions_mm(np.eye(4, 3, -1)).tolist())
        affine = np.vstack([np.column_stack([*(end - origin for end in ends), origin]), (0, 0, 0, 1)])
        return Grid.from_affine(scan.grid.size, affine).image(sitk.GetArrayViewFromImage(scan.image))

    def brain_on(self, grid: Grid) -> np.ndarray:
        """The brain mask on `grid`; everything, if no step has made one."""
        return np.ones(grid.shape, bool) if self.brain is None else grid.sample(self.brain, nearest=True) > 0

    def channels(self, sequences: tuple[Sequence, ...]) -> np.ndarray:
        """A network's input, [channel, k, j, i], with zeros outside the brain."""
        stacked = np.stack([self.channel(sequence) for sequence in sequences])
        return np.where(self.brain_on(self.grid) & ~np.isnan(stacked), stacked, np.float32(0))


class Step(Schema):
    """One entry of a recipe. Its fields are its parameters."""

    stage: ClassVar[str]

    @abstractmethod
    def apply(self, study: Study) -> Findings:
        """Change `study`, and return what was found and done. A step that fails raises `InputError`."""
