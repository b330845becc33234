"""`result.json`: what was found in one case, and how."""

from typing import Literal

from pydantic import NonNegativeFloat

from SlicerPrepAblation.data.coverage import Coverage
from SlicerPrepAblation.data.grades import Grade
from SlicerPrepAblation.data.labels import Region
from SlicerPrepAblation.data.sequences import Sequence
from SlicerPrepAblation.data.stamps import Stamp
from SlicerPrepAblation.metrics.measurements import Measurements
from SlicerPrepAblation.preprocessing.recipe import StepRecord
from SlicerPrepAblation.schema import Schema


class InputRecord(Schema):
    """`fingerprint` is of the exact image, `signature` of its voxels in any format, and `sketch` of the head."""

    description: str
    chosen_because: str
    shape: tuple[int, ...]
    spacing_mm: tuple[float, ...]
    fingerprint: str
    signature: str = ""
    sketch: str = ""


class ModelRecord(Schema):
    """`validation_patients` is the number behind `validation_dice`, or 0 if that is not known."""

    name: str
    description: str
    fingerprint: str
    validation_patients: int
    validation_dice: dict[Region, float]


class Correction(Schema):
    """How a corrected mask differs from the automatic one, and the editing time that went into it."""

    number: int
    seconds: NonNegativeFloat | None
    voxels_added: dict[Region, int]
    voxels_removed: dict[Region, int]


class Result(Measurements):
    """`key` is a digest of all that the result depends on, and `files` has the SHA-256 of the other files.

    `confidence` and `needs_review` are those of the automatic mask, so a correction has neither.
    """

    format_version: Literal[1] = 1
    case: str
    synthetic: bool
    correction: Correction | None = None
    input_warnings: tuple[str, ...]
    mask_warnings: tuple[str, ...]
    labels: str
    mask_grid: Sequence
    inputs: dict[Sequence, InputRecord]
    coverage: Coverage = Coverage()
    steps: tuple[StepRecord, ...]
    model: ModelRecord
    grade: Grade | None = None
    grade_from: Literal["stated", "first pass"] | None = None
    confidence: float | None = None
    needs_review: bool = False
    device: str
    versions: dict[str, str]
    created: str
    seconds: dict[str, float]
    key: str
    files: dict[str, str]

    @property
    def fingerprints(self) -> dict[Sequence, str]:
        return {sequence: scan.fingerprint for sequence, scan in self.inputs.items()}

    @property
    def stamp(self) -> Stamp:
        return Stamp(tuple(self.inputs), self.inputs[self.mask_grid].signature)

    @property
    def warnings(self) -> tuple[str, ...]:
        return self.input_warnings + self.mask_warnings
