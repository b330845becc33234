"""A model is a folder with `card.json` and `weights.safetensors`. Loading one runs none of its content."""

from dataclasses import dataclass
from pathlib import Path

from SlicerPrepAblation.data.files import digest, file_digest
from SlicerPrepAblation.errors import InputError
from SlicerPrepAblation.models.card import Card
from SlicerPrepAblation.models.locations import CARD, WEIGHTS, bundled_models, model_folder
from SlicerPrepAblation.schema import read_stored


@dataclass(frozen=True)
class Model:
    """`fingerprint` changes with anything that could change a mask."""

    card: Card
    weights: Path
    fingerprint: str


def open_model(name_or_path: str | Path) -> Model:
    """A bundled model by its name, or a model folder."""
    folder = model_folder(name_or_path)
    if not ((folder / CARD).is_file() and (folder / WEIGHTS).is_file()):
        raise InputError(
            f"'{name_or_path}' is not a model. Give a folder with {CARD} and {WEIGHTS}, "
            f"or one of the bundled models: {', '.join(bundled_models())}."
        )
    card = read_stored(Card, folder / CARD)
    behaviour = card.model_dump(mode="json", include={"sequences", "regions", "recipe", "network", "prediction"})
    return Model(card, folder / WEIGHTS, digest([behaviour, file_digest(folder / WEIGHTS)]))
