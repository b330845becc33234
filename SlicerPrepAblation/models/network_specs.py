"""A network as a card or a settings file describes it. The manual gives the sources of the sizes."""

import math
from collections.abc import Iterable
from typing import Annotated, ClassVar, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Field, JsonValue, model_validator

from SlicerPrepAblation.storage.schema import Schema

Width = Annotated[int, Field(ge=1, le=2048)]
Count = Annotated[int, Field(ge=1, le=64)]
PatchSide = Annotated[int, Field(ge=16, le=512)]
# Networks that work alike on any size of input get most brains whole, which needs no overlapping windows.
_WHOLE_BRAIN = (192, 224, 192)
# Where the k, j and i of our arrays point.
OUR_AXES, _OPPOSITES = "SPL", "IAR"


def axes_in_ours(letters: Iterable[str]) -> tuple[list[int], list[bool]]:
    """Tell, for axes that point as the letters say, which of k, j and i each is, and whether it runs against ours."""
    places = [(OUR_AXES + _OPPOSITES).find(letter) for letter in letters]
    if -1 in places or sorted(place % 3 for place in places) != [0, 1, 2]:
        raise ValueError("axes must be three capitals, one each of L or R, P or A, and S or I")
    return [place % 3 for place in places], [place >= 3 for place in places]


class Windows(NamedTuple):
    """How much a network sees at once, in (k, j, i) voxels.

    A smaller volume is padded to a `multiple` or, without one, to the full `size`.
    """

    size: tuple[int, ...]
    multiple: int | None = None


class Spec(Schema):
    """The settings of an architecture. The defaults are a size that trains on a CPU.

    Attributes:
        PAPER: The published size, which `size = "paper"` puts in the place of the defaults.
        BATCH, LEARNING_RATE: What the preset `prepablation` trains it with.
        STAGES: The parts of the network that inference calls. One runs in sliding windows, and two coarse to fine.
        PLANES: In how many of the axial, coronal and sagittal planes it takes slices; 0 if it takes volumes.
        CLOSE_UP: The side of a training patch's second view, if its first is at half resolution; else 0.
        CAN_CHANGE_SEQUENCES: Whether it can be fine-tuned to fewer, more or other inputs.
        MAX_CHANNELS_AND_REGIONS: How many inputs and outputs it can have together, if that is limited.
    """

    PAPER: ClassVar[dict[str, object]] = {}
    BATCH: ClassVar[int] = 2
    LEARNING_RATE: ClassVar[float] = 3e-3
    STAGES: ClassVar[tuple[str, ...]] = ("forward",)
    PLANES: ClassVar[int] = 0
    CLOSE_UP: ClassVar[int] = 0
    CAN_CHANGE_SEQUENCES: ClassVar[bool] = False
    MAX_CHANNELS_AND_REGIONS: ClassVar[int | None] = None

    @model_validator(mode="before")
    @classmethod
    def _apply_size(cls, content: object) -> object:
        if not isinstance(content, dict) or "size" not in content:
            return content
        if content["size"] not in ("small", "paper"):
            raise ValueError("size must be 'small' or 'paper'")
        given = {name: value for name, value in content.items() if name != "size"}
        return cls.PAPER | given if content["size"] == "paper" else given


class ZoomNetSpec(Spec):
    """ZoomNet, the coarse-to-fine network of the bundled models. `widths` are the channels of its U-Net's levels."""

    BATCH = 5
    STAGES = ("locate", "refine")
    CLOSE_UP = 28
    CAN_CHANGE_SEQUENCES = True
    MAX_CHANNELS_AND_REGIONS = 15
    name: Literal["zoomnet"] = "zoomnet"
    widths: tuple[Width, ...] = Field((16, 32, 64, 96), min_length=2, max_length=4)

    @property
    def patch_shape(self) -> tuple[int, ...]:
        """The (k, j, i) shape of a training patch's first view."""
        return (40,) * 3

    @property
    def windows(self) -> Windows:
        """How much of a volume the network is given at once."""
        return Windows(_WHOLE_BRAIN, 2 ** len(self.widths))


class CubeSpec(Spec):
    """A network that is trained on cubes of `patch` voxels."""

    patch: PatchSide = 32

    @property
    def side_multiple(self) -> int:
        """The number that each side of an input must be a multiple of."""
        return 16

    @model_validator(mode="after")
    def _fits_the_levels(self) -> Self:
        if self.patch % self.side_multiple or self.patch == self.side_multiple:
            raise ValueError(f"patch must be a multiple of {self.side_multiple}, and larger than that")
        return self

    @property
    def patch_shape(self) -> tuple[int, ...]:
        """The (k, j, i) shape of a training patch."""
        return (self.patch,) * 3

    @property
    def windows(self) -> Windows:
        """How much of a volume the network is given at once."""
        return Windows(self.patch_shape)


class NnUNetSpec(CubeSpec):
    """nnU-Net's U-Net (Isensee et al. 2021). With batch normalisation it takes inputs of any size."""

    PAPER: ClassVar = {
        "widths": (64, 96, 128, 192, 256, 384, 512),
        "patch": 128,
        "norm": "instance",
        "deep_supervision": True,
    }
    name: Literal["nnunet"] = "nnunet"
    widths: tuple[Width, ...] = Field((16, 32, 48, 64), min_length=3, max_length=7)
    norm: Literal["batch", "instance"] = "batch"
    deep_supervision: bool = False

    @property
    def side_multiple(self) -> int:
        return 2 ** (len(self.widths) - 1)

    @property
    def windows(self) -> Windows:
        return Windows((128,) * 3, self.side_multiple) if self.norm == "batch" else Windows(self.patch_shape)


class UnetrSpec(CubeSpec):
    """UNETR (Hatamizadeh et al. 2022), a U-Net whose encoder is a vision transformer."""

    PAPER: ClassVar = {"patch": 128, "width": 16, "hidden": 768, "heads": 12}
    name: Literal["unetr"] = "unetr"
    width: Width = 8
    hidden: Width = 48
    heads: Count = 4

    @model_validator(mode="after")
    def _heads_divide_hidden(self) -> Self:
        if self.hidden % self.heads:
            raise ValueError("hidden must be a multiple of heads")
        return self


class CmmNetSpec(CubeSpec):
    """CMM-Net (Al-masni and Kim 2021), a U-Net with dilated convolutions and pyramid pooling."""

    PAPER: ClassVar = {
        "patch": 128,
        "widths": (32, 96, 256, 512),
        "dilations": (6, 5, 4, 3),
        "pyramid": (1, 4, 16, 32),
        "pyramid_width": 64,
    }
    name: Literal["cmmnet"] = "cmmnet"
    widths: tuple[Width, Width, Width, Width] = (16, 32, 48, 64)
    dilations: tuple[Count, Count, Count, Count] = (1, 2, 2, 1)
    pyramid: tuple[Count, ...] = (2, 4)
    pyramid_width: Width = 8
    separable: bool = True

    @property
    def side_multiple(self) -> int:
        return 8


class SliceSpec(Spec):
    """A network that is trained on squares of `patch` voxels, with `neighbours` slices on either side."""

    BATCH = 12
    PLANES = 1
    patch: PatchSide = 48
    neighbours: int = Field(0, ge=0, le=4)

    @property
    def patch_shape(self) -> tuple[int, ...]:
        """The (k, j, i) shape of a training patch."""
        return 2 * self.neighbours + 1, self.patch, self.patch

    @property
    def windows(self) -> Windows:
        """How much of a volume the network is given at once."""
        return Windows((256,) * 3, 16)


class DeepScanSpec(SliceSpec):
    """DeepSCAN (McKinley et al. 2019), which takes five slices at a time in each of three planes."""

    PAPER: ClassVar = {"patch": 192, "stem": 32, "width": 128, "growth": 12, "units": 6, "dilations": (1, 2, 4, 8)}
    PLANES = 3
    name: Literal["deepscan"] = "deepscan"
    neighbours: Literal[2] = 2
    stem: Width = 16
    width: Width = 16
    growth: Width = 8
    units: Count = 2
    dilations: tuple[Count, ...] = Field((1, 2, 4), min_length=1, max_length=8)


class LiSpec(SliceSpec):
    """The two-dimensional U-Net of Li et al. (arXiv 1802.05203), on axial slices."""

    PAPER: ClassVar = {"patch": 200, "widths": (64, 96, 128, 256, 512)}
    LEARNING_RATE = 2e-3
    name: Literal["li"] = "li"
    widths: tuple[Width, ...] = Field((16, 32, 48, 64), min_length=2, max_length=5)
    dropout: float = Field(0, ge=0, lt=1)


class ExternalSpec(Spec):
    """A network from elsewhere. `window` is in its own axis order; `patch` is the side of a cube to fine-tune on."""

    axes: str = Field(description="Where its three spatial axes point, as nibabel names them")
    outputs: tuple[str, ...] = Field(min_length=1, description="Regions; or the background and segments, which compete")
    gives: Literal["logits", "probabilities"] = "logits"
    inner_wins: bool = Field(True, description="Whether a voxel of an inner region counts though an outer lacks it")
    window: tuple[PatchSide, PatchSide, PatchSide]
    side_multiple: Count | None = None
    patch: PatchSide = 64

    @model_validator(mode="after")
    def _has_three_axes(self) -> Self:
        axes_in_ours(self.axes)
        return self

    @property
    def our_axes(self) -> list[int]:
        """Which of k, j and i each of its axes is."""
        return axes_in_ours(self.axes)[0]

    @property
    def flipped(self) -> list[bool]:
        """Whether each of its axes runs against ours."""
        return axes_in_ours(self.axes)[1]

    @property
    def patch_shape(self) -> tuple[int, ...]:
        """The (k, j, i) shape of a training patch."""
        return (self.patch,) * 3

    @property
    def windows(self) -> Windows:
        """How much of a volume the network is given at once, in our axis order."""
        return Windows(tuple(self.window[self.our_axes.index(axis)] for axis in range(3)), self.side_multiple)


class TorchScriptSpec(ExternalSpec):
    """A network in a TorchScript file, which can be run and not trained."""

    name: Literal["torchscript"] = "torchscript"


class MonaiSpec(ExternalSpec):
    """One of MONAI's architectures, with the arguments that a bundle gives it."""

    name: Literal["monai"] = "monai"
    # None of these fetches or runs anything, whatever its arguments.
    architecture: Literal["SegResNet", "SegResNetDS", "UNet", "BasicUNet", "AttentionUnet", "DynUNet", "VNet"]
    arguments: dict[str, JsonValue]


class Normalisation(Schema):
    """How nnU-Net scales one channel: by z-scores, to the range 0 to 1, by fixed figures, or not at all."""

    method: Literal["zscore", "range", "fixed", "none"]
    in_mask: bool = Field(False, description="Whether only the voxels that are not blank count, and change")
    limits: tuple[float, float] | None = Field(None, description="Where 'fixed' clips, before `mean` and `sd` apply")
    mean: float = 0
    sd: float = 1


class Resampling(Schema):
    """The orders of nnU-Net's splines, within thick slices and across them."""

    order: int = Field(ge=0, le=5)
    order_z: int = Field(ge=0, le=5)
    separate_z: bool | None = Field(description="Whether slices count as thick; if null, that goes by `anisotropy`")
    anisotropy: float


_Small = Annotated[int, Field(ge=1, le=9)]
_Side = Annotated[int, Field(ge=1, le=2048)]
_Millimetres = Annotated[float, Field(ge=0.1, le=20)]
_Axis = Literal[0, 1, 2]


class NnUNetV2Spec(Spec):
    """A model that nnU-Net v2 has trained, with the preprocessing of its plans. It can be run, and not trained.

    Sizes are in the network's own axis order, which `transpose` makes of a file's (k, j, i).
    """

    name: Literal["nnunet_v2"] = "nnunet_v2"
    folds: tuple[Annotated[str, Field(pattern="^([0-9]{1,2}|all)$")], ...] = Field(min_length=1)
    encoder: Literal["plain", "residual"]
    widths: tuple[Width, ...] = Field(min_length=2, max_length=12)
    kernels: tuple[tuple[_Small, _Small, _Small], ...]
    strides: tuple[tuple[_Small, _Small, _Small], ...]
    depths: tuple[Count, ...]
    decoder_depths: tuple[Count, ...]
    has_bias: bool
    norm: Literal["instance", "batch"]
    norm_eps: float
    slope: float
    patch: tuple[_Side, _Side, _Side]
    spacing_mm: tuple[_Millimetres | None, _Millimetres, _Millimetres] = Field(description="Null keeps the slices")
    usual_spacing_mm: tuple[_Millimetres, _Millimetres, _Millimetres] = Field(description="Of the training scans")
    axes: str | None = Field(description="Where a file's i, j and k must point; null takes each file as it is stored")
    transpose: tuple[_Axis, _Axis, _Axis]
    normalisation: tuple[Normalisation, ...]
    image_resampling: Resampling
    logit_resampling: Resampling
    mirror_axes: tuple[_Axis, ...]
    outputs: tuple[int, ...] = Field(description="The label value of each output")
    outputs_are_regions: bool

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        axes_in_ours(self.axes or OUR_AXES)
        if {len(self.kernels), len(self.strides), len(self.depths), len(self.decoder_depths) + 1} != {len(self.widths)}:
            raise ValueError("widths, kernels, strides and depths need an entry for each level")
        if len(set(self.transpose)) < 3 or self.strides[0] != (1, 1, 1):
            raise ValueError("transpose must name each axis, and the first level can't have a stride")
        if any(side % multiple for side, multiple in zip(self.patch, self.side_multiples, strict=True)):
            raise ValueError("the patch must be a multiple of all strides together")
        return self

    @property
    def STAGES(self) -> tuple[str, ...]:  # type: ignore[override]  # noqa: N802
        """A stage for each fold."""
        return tuple(f"fold_{fold}" for fold in self.folds)

    @property
    def side_multiples(self) -> list[int]:
        """The number that each side of an input must be a multiple of."""
        return [math.prod(along) for along in zip(*self.strides, strict=True)]

    @property
    def patch_shape(self) -> tuple[int, ...]:
        """The shape of the patches that it was trained on."""
        return self.patch

    @property
    def windows(self) -> Windows:
        """How much of a volume the network is given at once, in its own axis order."""
        return Windows(self.patch)


def _with_name(content: object) -> object:
    """Accept a bare name for a network's settings, and take settings without a name to be ZoomNet's."""
    if isinstance(content, str):
        return {"name": content}
    return {"name": "zoomnet"} | content if isinstance(content, dict) else content


_Trainable = ZoomNetSpec | NnUNetSpec | UnetrSpec | CmmNetSpec | DeepScanSpec | LiSpec
AnySpec = _Trainable | TorchScriptSpec | MonaiSpec | NnUNetV2Spec
NetworkSpec = Annotated[AnySpec, Field(discriminator="name"), BeforeValidator(_with_name)]
