"""Building a label scheme from a user's own segments and regions."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import NamedTuple

from SlicerPrepAblation.core.label_schemes import CAVITY, GLIOMA, LESION, LESIONS, WITH_CAVITY
from SlicerPrepAblation.core.labels import LabelScheme, Region, Segment

# For segments without a colour of their own, in turn. The first seven are Okabe and Ito's, which suit the colour-blind.
COLOURS = ("#D55E00", "#56B4E9", "#F0E442", "#009E73", "#CC79A7", "#E69F00", "#0072B2", "#8C564B", "#9467BD", "#B2DF8A")


class OwnSegment(NamedTuple):
    """What a user states of a segment. Without a name or a colour, it gets one."""

    value: int
    name: str = ""
    colour: tuple[int, int, int] | None = None


def own_scheme(given: Mapping[str, OwnSegment], unions: Mapping[str, tuple[str, ...]]) -> LabelScheme:
    """Build the scheme of these segments and unions of them, both by key. A faulty one raises `ValueError`.

    The unions are its first regions. A segment that they can't tell from another, or from the background, is also a
    region of its own.
    """
    regions = [_region(key, members, key) for key, members in unions.items()]
    memberships = [{region.key for region in regions if key in region.segments} for key in given]
    segments = tuple(_segment(number, key, one, given) for number, (key, one) in enumerate(given.items()))
    for segment, own in zip(segments, memberships, strict=True):
        if not own or memberships.count(own) > 1:
            regions.append(_region(segment.key, (segment.key,), segment.name))
    return LabelScheme(segments, tuple(regions), lists_lesions=regions[0].segments == (LESION.key,))


def _segment(number: int, key: str, given: OwnSegment, keys: Collection[str]) -> Segment:
    """A lesion, and the parts of a glioma if all are listed, keep their built-in names, colours and codes."""
    is_glioma = all(part.key in keys for part in GLIOMA.segments)
    built_in = {one.key: one for one in ((*GLIOMA.segments, CAVITY) if is_glioma else LESIONS.segments)}
    red, green, blue = bytes.fromhex(COLOURS[number % len(COLOURS)][1:])
    usual = built_in.get(key) or Segment(key, given.value, key.replace("_", " "), (red, green, blue))
    return replace(usual, value=given.value, name=given.name or usual.name, colour=given.colour or usual.colour)


def _region(key: str, members: tuple[str, ...], name: str) -> Region:
    """A region with a built-in one's segments needs the same sequence, and with its key too it is that region."""
    for built_in in WITH_CAVITY[GLIOMA].regions:
        if set(built_in.segments) == set(members):
            return built_in if built_in.key == key else Region(key, name, members, built_in.needs)
    return Region(key, name, members)
