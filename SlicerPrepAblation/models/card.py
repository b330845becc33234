"""The model card, which describes everything about a model apart from its weights."""

from collections.abc import Collection
from typing import Annotated, Literal, Self

from pydantic import Field, JsonValue, model_validator

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.grades import Grade
from SlicerPrepAblation.core.label_conventions import segment_called
from SlicerPrepAblation.core.label_schemes import SHOW_EXTENT, WT, shows_only_core, stored_scheme
from SlicerPrepAblation.core.labels import LabelScheme, RegionKey
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.datasets.cases import Case
from SlicerPrepAblation.forensics.thumbnail import sketches_match
from SlicerPrepAblation.models.network_specs import ExternalSpec, NetworkSpec
from SlicerPrepAblation.models.pseudonyms import (
    command_without_names,
    is_listed,
    names_in_clear,
    pseudonyms,
    without_visits,
)
from SlicerPrepAblation.preprocessing.named_recipes import NamedRecipe
from SlicerPrepAblation.preprocessing.recipe import has_step
from SlicerPrepAblation.preprocessing.steps.fusion import Fuse
from SlicerPrepAblation.storage.schema import ExtensibleSchema, Schema

REVIEW_BELOW = 0.7

Share = Annotated[float, Field(ge=0, le=1)]
Precision = Literal["auto", "float32", "bfloat16", "float16"]
Sketch = Annotated[str, Field(pattern="^[0-9a-f]*$")]


class Provenance(Schema):
    """A model's name and purpose, whom it credits, and the terms of its use."""

    name: str = ""
    description: str = ""
    credit: str = ""
    terms: str = "For research use. The terms of the training data apply."


class Prediction(ExtensibleSchema):
    """How a network is run over a case, and how its probabilities become a mask."""

    ADDED = ("speck_ml",)

    mirror: bool = Field(True, description="Average with the left-right mirror image")
    min_confidence: float = Field(0.0, ge=0, le=1, description="Drop lesser parts whose mean probability is below this")
    spared_from_ml: float = Field(0.0, ge=0, description="The main part is never dropped if it is at least this large")
    speck_ml: float = Field(0.0, ge=0, description="Drop an innermost region that is doubtful and smaller than this")
    review_below: Share | dict[RegionKey, Share] = Field(
        REVIEW_BELOW, description="Mark a result for review if its confidence, or that of a region, is lower"
    )
    overlap: float = Field(0.5, ge=0, le=0.75, description="The share of a sliding window that the next one repeats")
    precision: Precision = "auto"


class GradeAsInput(Schema):
    """The model has one network, which takes the glioma's grade as a further channel."""

    use: Literal["input"] = "input"


class ModelPerGrade(Schema):
    """The model has a network for each grade, and one for all patients.

    Without a stated grade, a first mask decides: high if more than `enhancing_share` of the tumour enhances.
    `agreement` is how well that rule tells the grades from the training patients' reference masks, as balanced
    accuracy.
    """

    use: Literal["separate"] = "separate"
    enhancing_share: float
    agreement: float
    patients: dict[Grade, int]


class ForOneGrade(Schema):
    """The model is for gliomas of one grade, and refuses a case of the other."""

    use: Literal["only"] = "only"
    grade: Grade


class Training(Schema):
    """How a model was trained and on which patients, including those of any model that it started from.

    `patients` are pseudonyms, `scans` digests of voxels, and `sketches` tell a rescaled or resampled copy of a scan.
    """

    command: str
    optimisation: dict[str, JsonValue]
    patients: tuple[str, ...]
    versions: dict[str, str]
    scans: tuple[str, ...] = ()
    sketches: tuple[Sketch, ...] = ()
    started_from: str | None = None
    steps_taken: int | None = None
    device: str | None = None

    def knows(self, case: Case, scans: Collection[str], sketches: Collection[str] = ()) -> str:
        """Say how a case matches a training patient (by its scans or by its name), or return "" if it does not."""
        if not set(scans).isdisjoint(self.scans) or any(sketches_match(a, b) for a in sketches for b in self.sketches):
            return "by its scans"
        return "by its name" if any(is_listed(name, self.patients) for name in {case.name, case.patient}) else ""


class Validation(ExtensibleSchema):
    """A model's scores on patients that it was not trained on."""

    ADDED = ("dice_before_tuning",)

    method: str
    patients: tuple[str, ...]
    scores: dict[RegionKey, dict[str, int | float]]
    subset_dice: dict[str, dict[RegionKey, float]] = Field({}, description="Mean Dice with only some of the sequences")
    subset_patients: dict[str, int] = Field({}, description="The number of patients behind each of those")
    dice_before_tuning: dict[RegionKey, float] = Field({}, description="The starting model's, on the same cases")

    @property
    def dice(self) -> dict[RegionKey, float]:
        """The mean Dice of each region."""
        return {region: scores["dice"] for region, scores in self.scores.items()}


class Card(ExtensibleSchema):
    """A model's inputs, preprocessing recipe, network and labels, and the record of its training and validation."""

    ADDED = ("label_scheme",)

    format_version: Literal[1] = 1
    about: Provenance = Provenance()
    sequences: tuple[Sequence, ...] = Field(min_length=1)
    needs_one_of: tuple[Sequence, ...] = Field((), description="If given, a case may lack any other sequence")
    regions: tuple[RegionKey, ...]
    label_scheme: LabelScheme | None = Field(None, description="Only if the regions are not of a built-in one")
    recipe: NamedRecipe
    network: NetworkSpec
    prediction: Prediction = Prediction()
    grading: GradeAsInput | ModelPerGrade | ForOneGrade | None = Field(None, discriminator="use")
    training: Training | None = None
    validation: Validation | None = None

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        stored_scheme(self.regions, self.label_scheme)
        if len(set(self.sequences)) < len(self.sequences):
            raise ValueError("a sequence is named twice")
        if not set(self.needs_one_of) <= set(self.sequences):
            raise ValueError("needs_one_of names a sequence that the model doesn't take")
        if isinstance(limits := self.prediction.review_below, dict) and not set(limits) <= set(self.regions):
            raise ValueError(f"prediction.review_below may name only the regions {', '.join(self.regions)}")
        if self.needs_one_of and has_step(self.recipe, Fuse):
            raise ValueError("a model with fusion needs all of its sequences, so leave needs_one_of out")
        if (most := self.network.MAX_CHANNELS_AND_REGIONS) and self.channels + len(self.regions) > most:
            raise ValueError(f"{self.network.name} has room for {most} inputs and regions in all. Use another network")
        if isinstance(self.network, ExternalSpec):
            outputs_of_regions(self.network, self.scheme)
        return self

    @property
    def scheme(self) -> LabelScheme:
        """The label scheme of the masks that the model makes."""
        return stored_scheme(self.regions, self.label_scheme)

    @property
    def channels(self) -> int:
        """The number of the network's input channels."""
        return len(self.sequences) + has_step(self.recipe, Fuse) + isinstance(self.grading, GradeAsInput)

    @property
    def network_grades(self) -> tuple[Grade | None, ...]:
        """The grades that have a network of their own. The network for all patients is under `None`."""
        return (None, *Grade) if isinstance(self.grading, ModelPerGrade) else (None,)

    def inputs_for(self, case: Case) -> tuple[Sequence, ...]:
        """Return those of a case's sequences that the model would use. A case that lacks a needed one is refused."""
        return case.inputs(self.sequences, self.needs_one_of)

    def not_assessable(self, sequences: Collection[Sequence]) -> tuple[RegionKey, ...]:
        """Return the regions that the model leaves out for a case with these sequences.

        One that never takes a T2 or FLAIR was trained to outline a whole glioma without them, and is left to.
        """
        lacks_extent = shows_only_core(self.scheme, sequences) and not set(SHOW_EXTENT).isdisjoint(self.sequences)
        return (*[WT] * lacks_extent, *self.scheme.not_assessable(sequences))

    def check_grade(self, grade: Grade | None) -> None:
        """Refuse a case of one grade if the model is for the other only."""
        if isinstance(self.grading, ForOneGrade) and grade not in (None, self.grading.grade):
            raise InputError(
                f"its grade is {grade}, and this model is for {self.grading.grade} only. Use another model."
            )

    def shareable(self) -> Self:
        """Return a copy with pseudonyms for the patients, and without their names in the training command."""
        training, validation = self.training, self.validation
        names = names_in_clear([*(training.patients if training else ()), *(validation.patients if validation else ())])
        seed = training.scans if training else self.about.name
        if training:
            patients = pseudonyms(without_visits(training.patients), seed)
            command = command_without_names(training.command, names)
            training = training.model_copy(update={"patients": patients, "command": command})
        if validation:
            validation = validation.model_copy(update={"patients": pseudonyms(validation.patients, seed)})
        return self.model_copy(update={"training": training, "validation": validation})


def outputs_of_regions(spec: ExternalSpec, scheme: LabelScheme) -> list[list[int]]:
    """List, for each region, the external network's outputs that stand for it or for a segment inside it."""
    if spec.outputs == scheme.region_keys and not spec.inner_wins:
        return [[n] for n in range(len(spec.outputs))]
    # The segment that stands for a region is its outermost one.
    insides = [[one for one in scheme.outermost_first if one.key in region.segments] for region in scheme.regions]
    by_region = {region: inside[0] for region, inside in zip(scheme.region_keys, insides, strict=True)}
    meanings = [by_region.get(name) or segment_called(name, scheme) for name in spec.outputs]
    if sorted(segment.key for segment in meanings if segment) != sorted(segment.key for segment in scheme.segments):
        raise ValueError(f"network.outputs must name each of {', '.join(by_region)}, or of their segments, once")
    if all(meanings) and not spec.inner_wins and set(by_region.values()) == set(scheme.segments):
        return [[meanings.index(segment)] for segment in by_region.values()]
    return [[n for n, meaning in enumerate(meanings) if meaning in inside] for inside in insides]
