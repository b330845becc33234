"""Opening a model: reading its card and fingerprinting its files, without loading its networks."""

from dataclasses import dataclass
from pathlib import Path

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.models.bundles import bundle_card
from SlicerPrepAblation.models.card import Card
from SlicerPrepAblation.models.locations import BUNDLED, NETWORK_FIELDS, ModelFiles, find_model
from SlicerPrepAblation.models.network_specs import TorchScriptSpec
from SlicerPrepAblation.preprocessing.recipe import recipe_key
from SlicerPrepAblation.storage.digests import digest, file_digest
from SlicerPrepAblation.storage.schema import read_settings, validated


@dataclass(frozen=True)
class Model:
    """A model's card and files. `fingerprint` changes with anything that could change a mask."""

    card: Card
    files: ModelFiles
    fingerprint: str

    @property
    def is_bundled(self) -> bool:
        """Whether the model is one of those that come with the package."""
        return self.files.card.is_relative_to(BUNDLED)


def open_model(name_or_path: str | Path, card_file: Path | None = None) -> Model:
    """Open a bundled model by its name, a model folder, a MONAI bundle, or a TorchScript file with its card."""
    files = find_model(name_or_path, card_file)
    if files.kind == "bundle":
        card = validated(Card, bundle_card(files.card), f"The MONAI bundle {files.card.parent.name}")
    else:
        card = read_settings(Card, files.card)
    if isinstance(card.network, TorchScriptSpec) != (files.kind == "torchscript"):
        raise InputError(
            "TorchScript can run code, so it is loaded only from a file that you name as the model, with a card "
            "whose network is 'torchscript'. Give such a file and card, or a model folder without TorchScript."
        )
    if not card.about.name:
        card = card.model_copy(update={"about": card.about.model_copy(update={"name": Path(name_or_path).stem})})
    behaviour = card.model_dump(mode="json", include={*NETWORK_FIELDS, "prediction", "grading"})
    return Model(card, files, digest([behaviour, recipe_key(card.recipe), file_digest(files.weights)]))
