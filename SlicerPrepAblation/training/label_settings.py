"""The tables `[segments]` and `[regions]`, in which a settings or study file defines a user's own label scheme."""

import re
from dataclasses import replace
from typing import Annotated, ClassVar, Self

from pydantic import BeforeValidator, Field, model_validator

from SlicerPrepAblation.core.label_schemes import CAVITY, GLIOMA, LESION, LESIONS, WITH_CAVITY
from SlicerPrepAblation.core.labels import LabelScheme, Region, Segment
from SlicerPrepAblation.storage.schema import ExtensibleSchema, Schema

# For segments without a colour of their own, in turn. The first seven are Okabe and Ito's, which suit the colour-blind.
COLOURS = ("#D55E00", "#56B4E9", "#F0E442", "#009E73", "#CC79A7", "#E69F00", "#0072B2", "#8C564B", "#9467BD", "#B2DF8A")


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
        """The scheme that the tables define; `None` without `[segments]`.

        The given regions come first. A segment that they can't tell from another, or from the background, is also a
        region of its own.
        """
        if not self.segments:
            return None
        regions = [_region(key, members, key) for key, members in self.regions.items()]
        memberships = [{region.key for region in regions if key in region.segments} for key in self.segments]
        segments = tuple(self._segment(number, key) for number, key in enumerate(self.segments))
        for segment, own in zip(segments, memberships, strict=True):
            if not own or memberships.count(own) > 1:
                regions.append(_region(segment.key, (segment.key,), segment.name))
        return LabelScheme(segments, tuple(regions), lists_lesions=regions[0].segments == (LESION.key,))

    def _segment(self, number: int, key: str) -> Segment:
        """A lesion, and the parts of a glioma if all are listed, keep their built-in names, colours and codes."""
        is_glioma = all(part.key in self.segments for part in GLIOMA.segments)
        built_in = {one.key: one for one in ((*GLIOMA.segments, CAVITY) if is_glioma else LESIONS.segments)}
        given = self.segments[key]
        red, green, blue = bytes.fromhex(COLOURS[number % len(COLOURS)][1:])
        usual = built_in.get(key) or Segment(key, given.value, key.replace("_", " "), (red, green, blue))
        return replace(usual, value=given.value, name=given.name or usual.name, colour=given.colour or usual.colour)


def _region(key: str, members: tuple[str, ...], name: str) -> Region:
    """A region with a built-in one's segments needs the same sequence, and with its key too it is that region."""
    for built_in in WITH_CAVITY[GLIOMA].regions:
        if set(built_in.segments) == set(members):
            return built_in if built_in.key == key else Region(key, name, members, built_in.needs)
    return Region(key, name, members)
