"""The tables `[segments]` and `[regions]`, in which a settings or study file defines a user's own label scheme."""

import re
from typing import Annotated, ClassVar, Self

from pydantic import BeforeValidator, Field, model_validator

from SlicerPrepAblation.core.labels import LabelScheme
from SlicerPrepAblation.core.own_schemes import OwnSegment, own_scheme
from SlicerPrepAblation.storage.schema import ExtensibleSchema, Schema


def _rgb(colour: object) -> object:
    if not isinstance(colour, str):
        return colour
    if not re.fullmatch("#[0-9a-fA-F]{6}", colour):
        raise ValueError("a colour is written as '#RRGGBB', or as three numbers between 0 and 255")
    return tuple(bytes.fromhex(colour[1:]))


class SegmentSetting(Schema):
    """One entry of `[segments]`: a label value alone, or a table of the value, a name to show and a colour."""

    value: int = Field(strict=True)
    name: str = ""
    colour: Annotated[tuple[int, int, int] | None, BeforeValidator(_rgb)] = None

    @model_validator(mode="before")
    @classmethod
    def _from_value(cls, content: object) -> object:
        return content if isinstance(content, dict) else {"value": content}


class LabelSettings(ExtensibleSchema):
    """The part of a settings or study file that defines the user's own segments, and regions as unions of them."""

    ADDED: ClassVar[tuple[str, ...]] = ("segments", "regions")

    segments: dict[str, SegmentSetting] = Field({}, description="The masks' labels, if they are the user's own")
    regions: dict[str, tuple[str, ...]] = Field({}, description="Unions of those segments, to learn and to score")

    @model_validator(mode="after")
    def _defines_a_valid_scheme(self) -> Self:
        if self.regions and not self.scheme:
            raise ValueError("[regions] are unions of segments, so list those under [segments]")
        _ = self.scheme  # A scheme checks itself as it is built.
        return self

    @property
    def scheme(self) -> LabelScheme | None:
        """The scheme that the tables define; `None` without `[segments]`."""
        segments = {key: OwnSegment(one.value, one.name, one.colour) for key, one in self.segments.items()}
        return own_scheme(segments, self.regions) if segments else None
