"""The settings of a training run. `docs/researcher/training.md` gives the sources of the presets."""

from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from SlicerPrepAblation.core.choices import DEFAULT_RECIPE, RECIPES
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.models.card import Precision, Prediction, Provenance
from SlicerPrepAblation.models.locations import bundled_models
from SlicerPrepAblation.models.network_specs import AnySpec, NetworkSpec, ZoomNetSpec
from SlicerPrepAblation.preprocessing.named_recipes import NamedRecipe
from SlicerPrepAblation.preprocessing.steps.fusion import Fuse
from SlicerPrepAblation.preprocessing.steps.resample import Spacing
from SlicerPrepAblation.storage.schema import WITHOUT_FOLDERS, ExtensibleSchema, Schema, folder_of
from SlicerPrepAblation.training.label_settings import LabelSettings

Share = Annotated[float, Field(ge=0, le=1)]
DEFAULT_STEPS = 4000
FINE_TUNING_STEPS = 1000
# A trained network's inner layers need gentler steps than a new one's.
FINE_TUNING_RATE_SHARE = 0.2


class Augmentation(ExtensibleSchema):
    """How training patches are altered at random. Everything is off by default."""

    ADDED = ("flattened_share", "alone_shares")

    mirror: Literal["none", "midline", "all"] = "none"
    warped_share: Share = Field(0, description="Of patches, which get the tilt, zoom, stretch and shear")
    tilt_degrees: float = Field(0, ge=0, le=180)
    zoom: Share = Field(0, description="The largest, as a logarithm")
    stretch: Share = Field(0, description="Of each axis, as the standard deviation of a logarithm")
    shear: Share = 0
    axial_only: bool = False
    shift: float = Field(0, ge=0, description="Of intensities, as a standard deviation")
    scale: float = Field(0, ge=0, description="Of intensities, as a standard deviation")
    scanner: bool = Field(False, description="Thick slices, contrast, bias, noise and blank sequences")
    stripping_share: Share = Field(0, description="Of patches, whose brain keeps some skull or is cut into")
    grafted_share: Share = Field(0, description="Of patches, which get another patient's lesion")
    faded_share: Share = Field(0, description="Of patches, whose glioma enhances less or not at all")
    flattened_share: Share = Field(0, description="Of patches, whose lesion loses contrast as after bias correction")
    subset_share: Share = Field(0.45, description="Of patches, which lack sequences if the model may lack them")
    alone_shares: dict[Sequence, Share] = Field({}, description="Of patches, which keep only the sequence named")


_AUGMENTATIONS = {
    "none": Augmentation(),
    "prepablation": Augmentation(
        mirror="all", warped_share=0.6, tilt_degrees=25, zoom=0.25, stretch=0.06, scanner=True
    ),
    "deepscan": Augmentation(mirror="midline", warped_share=1, tilt_degrees=15, shift=0.5, scale=0.2),
    "li": Augmentation(mirror="midline", warped_share=1, tilt_degrees=15, zoom=0.1, shear=0.1, axial_only=True),
}
_PLAIN_ADAM = {"optimiser": "adam", "schedule": "constant", "weight_decay": 0, "augmentation": "none", "batch": 2}
_PRESETS: dict[str, dict[str, object]] = {
    "prepablation": {},
    "nnunet": _PLAIN_ADAM | {"learning_rate": 3e-4, "lesion_share": 0.4, "epochs": 300, "patience": 20},
    "cmmnet": _PLAIN_ADAM | {"learning_rate": 1e-4, "loss": "squared_dice"},
    "deepscan": _PLAIN_ADAM
    | {"optimiser": "rmsprop", "schedule": "cosine", "learning_rate": 3e-4, "loss": "focal", "epochs": 80}
    | {"augmentation": "deepscan"},
    "li": _PLAIN_ADAM | {"learning_rate": 2e-4, "loss": "dice", "batch": 30, "augmentation": "li"},
}


def _augmentation_called(value: object) -> object:
    """Read an augmentation from its name, or from a table of changes to the one that its `like` names."""
    changes = {"like": value} if isinstance(value, str) else value
    if not isinstance(changes, dict):
        return value
    if (start := _AUGMENTATIONS.get(str(changes["like"]))) is None:
        raise ValueError(
            f"'{changes['like']}' is not an augmentation. Give one of {', '.join(_AUGMENTATIONS)}, "
            "alone or as a table's 'like'"
        )
    return dict(start) | {name: setting for name, setting in changes.items() if name != "like"}


class Optimisation(Schema):
    """The budget, loss, optimiser and augmentation. What is left unset comes from the preset, or else the network."""

    preset: Literal["prepablation", "nnunet", "cmmnet", "deepscan", "li"] = "prepablation"
    steps: int | None = Field(None, ge=1)
    epochs: int | None = Field(None, ge=1)
    patience: int | None = Field(None, ge=1, description="Stop after so many checks without a lower held-out loss")
    seed: int = Field(0, ge=0, lt=2**32)
    batch: int | None = Field(None, ge=2, le=256)
    loss: Literal["dice_bce", "dice", "squared_dice", "focal"] = "dice_bce"
    optimiser: Literal["adamw", "muon", "adam", "rmsprop"] = "adamw"
    schedule: Literal["cosine", "constant"] = "cosine"
    learning_rate: float | None = Field(None, gt=0)
    weight_decay: float = Field(0.05, ge=0)
    lesion_share: Share = Field(0.6, description="Of patches, which are placed on a lesion")
    augmentation: Annotated[Augmentation, BeforeValidator(_augmentation_called)] = _AUGMENTATIONS["prepablation"]
    precision: Precision = "auto"

    @model_validator(mode="before")
    @classmethod
    def _from_preset(cls, content: object) -> object:
        if not isinstance(content, dict):
            return content
        if content.get("steps") and content.get("epochs"):
            raise ValueError("give steps or epochs, not both")
        own_budget = {"epochs": None} if content.get("steps") else {}
        preset = _PRESETS.get(str(content.get("preset")), {})
        if isinstance(table := content.get("augmentation"), dict):
            content = content | {"augmentation": {"like": preset.get("augmentation", "prepablation")} | table}
        return preset | own_budget | content

    def completed(self, network: AnySpec, tuned_layers: str | None) -> Self:
        """Return these settings with the budget, batch and learning rate filled in.

        `tuned_layers` is "all" or "last" for fine-tuning, and `None` for training from scratch.
        """
        gentler = FINE_TUNING_RATE_SHARE if tuned_layers == "all" else 1
        return self.model_copy(
            update={
                "steps": self.steps or (None if self.epochs else FINE_TUNING_STEPS if tuned_layers else DEFAULT_STEPS),
                "batch": self.batch or network.BATCH,
                "learning_rate": self.learning_rate or network.LEARNING_RATE * gentler,
            }
        )


def _model_path(model: str, info: ValidationInfo) -> str:
    return model if model in bundled_models() else str((folder_of(info) / model).absolute())


ModelPath = Annotated[str, AfterValidator(_model_path), WITHOUT_FOLDERS]


class Start(Schema):
    """The model to fine-tune, and which of its layers may change."""

    model: ModelPath
    layers: Literal["all", "last"] = "all"


class Settings(LabelSettings):
    """The content of a settings file.

    With a `start`, the sequences, recipe, network and prediction are that model's unless they are given.
    """

    ADDED = ("binary_masks", *LabelSettings.ADDED)

    about: Provenance = Provenance()
    sequences: tuple[Sequence, ...] = Field((), description="By default, the standard ones that the cohort has")
    needs_one_of: tuple[Sequence, ...] = Field((), description="If given, a case may lack any other sequence")
    binary_masks: Literal["lesion", "WT"] = Field("lesion", description="The region that a binary mask outlines")
    spacing_mm: Spacing = Field(1.0, description="The voxel size of a recipe that is given by its name")
    recipe: NamedRecipe | None = None
    fusion: Fuse | None = None
    network: NetworkSpec = ZoomNetSpec()
    optimisation: Optimisation = Optimisation()
    prediction: Prediction = Prediction()
    grade: Literal["none", "input", "separate"] = "none"
    start: Start | None = None

    @field_validator("fusion", mode="before")
    @classmethod
    def _by_method(cls, value: object) -> object:
        return (None if value == "none" else {"method": value}) if isinstance(value, str) else value


_NAMED_BY = {"network": "name", "augmentation": "like"}


def merged(base: Mapping, changes: Mapping) -> dict:
    """Lay `changes` over settings as they were written, table by table.

    Another network or augmentation drops the first one's parameters, and a budget replaces one of the other kind.
    """
    result = {**base, **changes}
    for key, new in changes.items():
        old = {_NAMED_BY[key]: base[key]} if key in _NAMED_BY and isinstance(base.get(key), str) else base.get(key)
        if not (isinstance(new, Mapping) and isinstance(old, Mapping)):
            continue
        if key == "network" and new.get("name", old.get("name", "zoomnet")) != old.get("name", "zoomnet"):
            old = {}
        if key == "augmentation" and new.get("like", old.get("like")) != old.get("like"):
            old = {}
        if key == "optimisation" and {"steps", "epochs"} & set(new):
            old = {name: value for name, value in old.items() if name not in ("steps", "epochs")}
        result[key] = merged(old, new)
    return result


def check_spacing(content: Mapping) -> None:
    """Refuse settings, as they were written, in which the voxel size would be ignored."""
    if "spacing_mm" in content and str(content.get("recipe", DEFAULT_RECIPE)).casefold() not in RECIPES:
        raise InputError("A voxel size goes with a recipe's name. In a recipe of your own, set it in 'resample'.")
