"""`result.json`: what was found in one case, and how."""

import datetime
from typing import Literal

from pydantic import NonNegativeFloat

from SlicerPrepAblation.core.clicks import Click
from SlicerPrepAblation.core.grades import Grade
from SlicerPrepAblation.core.label_schemes import GLIOMA, WT, stored_scheme
from SlicerPrepAblation.core.labels import LabelScheme, RegionKey
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.datasets.coverage import Coverage
from SlicerPrepAblation.evaluation.atlas import AtlasFit
from SlicerPrepAblation.evaluation.measurements import Measurements
from SlicerPrepAblation.io.mask_formats.stamps import Stamp
from SlicerPrepAblation.preprocessing.recipe import StepRecord
from SlicerPrepAblation.storage.schema import ExtensibleSchema, Schema

# The models that came with release 0.1.0, whose results don't say that they were bundled.
_FIRST_BUNDLED = (
    "2cc1336b27a933617452f1118a06f0caa4f4e35a773646479669207976a66c67",
    "4b1836d4dea9d78fc13c8b083f4954109a3500c46df789a226b6124ad3f9bc59",
)


class InputRecord(Schema):
    """One scan that a result was made from.

    `fingerprint` identifies the exact image, `signature` its voxels in any format, and `sketch` the head.
    """

    description: str
    chosen_because: str
    shape: tuple[int, ...]
    spacing_mm: tuple[float, ...]
    fingerprint: str
    signature: str = ""
    sketch: str = ""


class ModelRecord(ExtensibleSchema):
    """The model that made a result.

    Attributes:
        validation_patients: The number behind `validation_dice`, or 0 if that is unknown.
        left_out: The regions that it did not look for, because the case's sequences can't show them.
    """

    ADDED = ("left_out",)

    name: str
    description: str
    fingerprint: str
    validation_patients: int
    validation_dice: dict[RegionKey, float]
    bundled: bool = False
    left_out: tuple[RegionKey, ...] = ()

    @property
    def is_bundled(self) -> bool:
        """Whether the model came with PrepAblation."""
        return self.bundled or self.fingerprint in _FIRST_BUNDLED


class VisitRecord(Schema):
    """Whose the scans are, when they were taken and in which DICOM study. `patient` and `study` are digests."""

    patient: str | None
    date: datetime.date | None
    study: str | None


class Correction(ExtensibleSchema):
    """How a corrected mask differs from the automatic one, and the editing time that went into it."""

    ADDED = ("clicks",)

    number: int
    seconds: NonNegativeFloat | None
    voxels_added: dict[RegionKey, int]
    voxels_removed: dict[RegionKey, int]
    clicks: tuple[Click, ...] = ()


class Result(Measurements, ExtensibleSchema):
    """The content of `result.json`.

    `key` is a digest of the scans, model and options, and `code` one of the code that made the result from them.
    `files` has the SHA-256 of the other files. `atlas` is how the atlas lies on the brain, if it fitted.
    `confidence` and `needs_review` are those of the automatic mask, so a correction has neither.
    """

    ADDED = ("label_scheme", "runtime", "atlas")

    format_version: Literal[1] = 1
    case: str
    visit: VisitRecord | None = None
    synthetic: bool
    correction: Correction | None = None
    input_warnings: tuple[str, ...]
    mask_warnings: tuple[str, ...]
    labels: str
    label_scheme: LabelScheme | None = None
    mask_grid: Sequence
    inputs: dict[Sequence, InputRecord]
    coverage: Coverage = Coverage()
    atlas: AtlasFit | None = None
    steps: tuple[StepRecord, ...]
    model: ModelRecord
    grade: Grade | None = None
    grade_from: Literal["stated", "first pass"] | None = None
    confidence: float | None = None
    needs_review: bool = False
    device: str
    runtime: str = "torch"
    versions: dict[str, str]
    created: str
    seconds: dict[str, float]
    key: str
    code: str = ""
    files: dict[str, str]

    @property
    def scheme(self) -> LabelScheme:
        """The label scheme of the mask."""
        return stored_scheme(self.volumes_ml, self.label_scheme)

    @property
    def unscored(self) -> tuple[RegionKey, ...]:
        """The regions that can't be scored. One that the model looked for and missed is not among them."""
        left_out = {*self.model.left_out, *self.scheme.not_assessable(self.inputs)}
        return tuple(region for region in self.not_assessable if region in left_out)

    @property
    def is_only_core(self) -> bool:
        """Whether a glioma's lesions are only their cores, because the whole tumour is not assessable."""
        return self.scheme.includes(GLIOMA) and WT in self.not_assessable

    @property
    def fingerprints(self) -> dict[Sequence, str]:
        """The fingerprint of each scan that was segmented."""
        return {sequence: scan.fingerprint for sequence, scan in self.inputs.items()}

    @property
    def stamp(self) -> Stamp:
        """The line by which the mask's files know their scan."""
        return Stamp(tuple(self.inputs), self.inputs[self.mask_grid].signature)

    @property
    def warnings(self) -> tuple[str, ...]:
        """All warnings, about the scans and about the mask."""
        return self.input_warnings + self.mask_warnings
