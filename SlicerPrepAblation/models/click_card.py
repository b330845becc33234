"""The card of a click network, and reading that network for the light runtime."""

import hashlib
from pathlib import Path
from typing import Literal, NamedTuple, Self

from pydantic import Field, model_validator

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.label_schemes import stored_scheme
from SlicerPrepAblation.core.labels import LabelScheme, RegionKey
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.models.card import Provenance, Training
from SlicerPrepAblation.models.click_files import CLICK_CARD, CLICK_GRAPHS
from SlicerPrepAblation.models.network_specs import Width
from SlicerPrepAblation.preprocessing.named_recipes import NamedRecipe
from SlicerPrepAblation.preprocessing.recipe import has_step
from SlicerPrepAblation.preprocessing.steps.fusion import Fuse
from SlicerPrepAblation.storage.schema import Schema, read_stored

# Each side of a window is a multiple of this, which suits a network of up to four levels.
WINDOW_MULTIPLE = 16


class ClickCard(Schema):
    """A click network's own inputs, recipe and labels, which make it independent of the model that it lies beside."""

    format_version: Literal[1] = 1
    about: Provenance = Provenance()
    sequences: tuple[Sequence, ...] = Field(min_length=1)
    needs_one_of: tuple[Sequence, ...] = ()
    regions: tuple[RegionKey, ...]
    label_scheme: LabelScheme | None = None
    recipe: NamedRecipe
    widths: tuple[Width, ...] = Field(min_length=2, max_length=4)
    window: int = Field(ge=32, le=128, multiple_of=WINDOW_MULTIPLE, description="The side, in voxels, that it sees")
    training: Training | None = None
    graphs: dict[str, str] = Field({}, description="The SHA-256 of each stage's ONNX graph")

    @model_validator(mode="after")
    def _has_a_scheme(self) -> Self:
        stored_scheme(self.regions, self.label_scheme)
        return self

    @property
    def scheme(self) -> LabelScheme:
        """The label scheme of the masks that the network corrects."""
        return stored_scheme(self.regions, self.label_scheme)

    @property
    def channels(self) -> int:
        """The number of images that the network takes."""
        return len(self.sequences) + has_step(self.recipe, Fuse)

    def suits(self, scheme: LabelScheme, sequences: set[Sequence]) -> bool:
        """Tell whether the network can correct a mask with these segments, of any values, from these sequences."""
        has_inputs = sequences & set(self.needs_one_of) if self.needs_one_of else sequences >= set(self.sequences)
        regions = {frozenset(region.segments) for region in scheme.regions}
        return bool(has_inputs) and all(frozenset(region.segments) in regions for region in self.scheme.regions)


class ClickModel(NamedTuple):
    """A click network's card, and the ONNX graph of each of its stages."""

    card: ClickCard
    graphs: dict[str, bytes]


def read_click_card(folder: Path) -> ClickCard:
    """Read the card of the click network in a folder."""
    return read_stored(ClickCard, folder / CLICK_CARD)


def read_click_model(folder: Path) -> ClickModel:
    """Read the click network in a folder, and refuse one whose graphs are not those that its card names."""
    card, paths = read_click_card(folder), {stage: folder / name for stage, name in CLICK_GRAPHS.items()}
    graphs = {stage: path.read_bytes() for stage, path in paths.items() if path.is_file()}
    if len(graphs) < len(paths) or graph_digests(graphs) != card.graphs:
        raise InputError(f"The click network in {folder} is damaged or incomplete. Copy its files again.")
    return ClickModel(card, graphs)


def graph_digests(graphs: dict[str, bytes]) -> dict[str, str]:
    """Return the SHA-256 of each graph."""
    return {name: hashlib.sha256(graph).hexdigest() for name, graph in graphs.items()}
