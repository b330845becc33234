"""The design of an experiment, as its study file gives it: a cohort, and the arms to compare on it."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from SlicerPrepAblation.core.choices import DEFAULT_MARGIN
from SlicerPrepAblation.core.errors import InputError, about
from SlicerPrepAblation.models.folder import open_model
from SlicerPrepAblation.preprocessing.steps.resample import Resample
from SlicerPrepAblation.storage.file_names import folder_name
from SlicerPrepAblation.storage.schema import WITHOUT_FOLDERS, Schema, folder_of, settings_in, validated
from SlicerPrepAblation.training.label_settings import LabelSettings
from SlicerPrepAblation.training.settings import ModelPath, Settings, check_spacing, merged

MIN_SEEDS = 3
MAX_ARMS = 64
OWN_GROUP = "own"
_FIXED_MODEL_KEYS = {"name", "against", "model", "sequences", "recipe", "spacing_mm", "prediction"}

Place = Annotated[Path, AfterValidator(lambda path, info: (folder_of(info) / path).absolute()), WITHOUT_FOLDERS]
Values = Annotated[
    tuple[str, ...], BeforeValidator(lambda v: tuple(map(str, v if isinstance(v, list | tuple) else [v])))
]
# The cases whose columns each have one of these values.
Filter = dict[str, Values]


class Source(Schema):
    """Other patients, on whom `pretrained` arms are trained first. By default they are in the cohort's own table."""

    cohort: Place | None = None
    where: Filter = Field(default_factory=dict)
    steps: int | None = Field(None, ge=1)
    epochs: int | None = Field(None, ge=1)

    @model_validator(mode="after")
    def _has_one_budget(self) -> Self:
        if self.steps and self.epochs:
            raise ValueError("give steps or epochs, not both")
        return self


class Arm(Schema):
    """One way of making or running a model.

    In the file, its `settings` stand beside its other keys, and overrule those under `[defaults]`.
    """

    name: str = Field(min_length=1, max_length=60)
    model: ModelPath | None = Field(None, description="A model to run as it is, without training")
    train_on: Values = Field((), description=f"The groups to train on, or '{OWN_GROUP}' for a model per group")
    pretrained: Literal["all", "last"] | None = Field(None, description="Train on the source, then tune these layers")
    against: str = Field("", description="Another arm to compare it with, beside the baseline")
    seeds: int = Field(1, ge=1, le=20)
    settings: Settings

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if sum(map(bool, (self.model, self.pretrained, self.settings.start))) > 1:
            raise ValueError("give only one of model, pretrained and start")
        if OWN_GROUP in self.train_on and len(self.train_on) > 1:
            raise ValueError(f"train_on is either '{OWN_GROUP}' or groups")
        return self

    @property
    def existing_model(self) -> str | None:
        """The model that the arm runs as it is or fine-tunes, if there is one."""
        return self.settings.start.model if self.settings.start else self.model


class Design(LabelSettings):
    """The content of a study file."""

    format_version: Literal[1] = 1
    title: str = "Ablation study"
    notice: str = Field("", description="Shown at the top of the report")
    cohort: Place
    labels: str = ""
    where: Filter = Field(default_factory=dict)
    group: str = Field("", description="The cohort's column that divides the patients into groups")
    baseline: str = Field("", description="By default, the first arm")
    folds: int = Field(3, ge=2, le=20)
    seeds: int = Field(MIN_SEEDS, ge=MIN_SEEDS, le=20, description="How often the baseline is trained")
    seed: int = Field(0, ge=0)
    margin: float = Field(DEFAULT_MARGIN, gt=0, lt=1)
    source: Source | None = None
    arms: tuple[Arm, ...] = Field(min_length=2, max_length=MAX_ARMS)

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        names = [folder_name(arm.name).casefold() for arm in self.arms]
        if repeated := [arm.name for arm, name in zip(self.arms, names, strict=True) if names.count(name) > 1]:
            raise ValueError(f"two arms are called '{repeated[0]}'")
        for name in filter(None, (self.baseline, *(arm.against for arm in self.arms))):
            if name not in [arm.name for arm in self.arms]:
                raise ValueError(f"'{name}' is not the name of an arm")
        if not self.group and any(arm.train_on for arm in self.arms):
            raise ValueError("train_on needs the study file's 'group' to name a column")
        if not self.source and any(arm.pretrained for arm in self.arms):
            raise ValueError("a pretrained arm needs a [source] table")
        return self

    @property
    def baseline_arm(self) -> Arm:
        """The arm that the others are compared with."""
        return next((arm for arm in self.arms if arm.name == self.baseline), self.arms[0])

    def seeds_of(self, arm: Arm) -> int:
        """Return how often an arm is trained. To show the noise, the baseline or else the first trained arm repeats."""
        repeated = next((one for one in (self.baseline_arm, *self.arms) if not one.model), None)
        return max(arm.seeds, self.seeds) if arm is repeated else arm.seeds


def read_design(path: Path, cohort: Path | None = None) -> Design:
    """Read a study file. `cohort`, if given, takes the place of the file's own."""
    content = settings_in(path)
    defaults, arms = content.pop("defaults", {}), content.pop("arm", [])
    if not (isinstance(defaults, dict) and isinstance(arms, list) and all(isinstance(arm, dict) for arm in arms)):
        raise InputError(f"{path.name} must have its settings under [defaults], and each arm under [[arm]].")
    if len(arms) > MAX_ARMS:
        raise InputError(f"{path.name} has more than the limit of {MAX_ARMS} arms. Split it.")
    content["arms"] = [_read_arm(arm, defaults, path) for arm in arms]
    return validated(Design, content | ({"cohort": cohort.absolute()} if cohort else {}), path.name, path.parent)


def _read_arm(own: dict, defaults: dict, path: Path) -> Arm:
    what = f"The arm '{own.get('name', '')}' in {path.name}"
    settings = merged(defaults, own)
    if misplaced := set(settings) & set(LabelSettings.model_fields):
        raise InputError(f"All arms share their labels, so put [{min(misplaced)}] at the top level of {path.name}.")
    keys = {name: settings.pop(name) for name in Arm.model_fields if name in settings}
    arm = validated(Arm, keys | {"settings": settings}, what, path.parent)
    if arm.model and (unused := set(own) - _FIXED_MODEL_KEYS):
        raise InputError(f"{what} runs a fixed model, so '{min(unused)}' would have no effect. Leave it out.")
    if "spacing_mm" in own:
        with about(what):
            check_spacing(settings | ({"recipe": ""} if arm.model and "recipe" not in settings else {}))
    if arm.existing_model and arm.settings.recipe and "spacing_mm" not in settings:
        # A recipe's name then means that recipe at the voxel size that the model knows.
        sizes = [step.spacing_mm for step in open_model(arm.existing_model).card.recipe if isinstance(step, Resample)]
        arm = validated(Arm, keys | {"settings": settings | {"spacing_mm": (*sizes, 1.0)[0]}}, what, path.parent)
    return arm
