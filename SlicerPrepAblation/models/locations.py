"""Where models lie, and the files of one. Slicer's own process uses this too."""

from pathlib import Path
from typing import Literal, NamedTuple

from SlicerPrepAblation.core.errors import InputError

BUNDLED = Path(__file__).parent / "bundled"
CARD = "card.json"
WEIGHTS = "weights.safetensors"
DEFAULT_MODEL = "glioma"
TORCHSCRIPT_SUFFIXES = (".ts", ".pt", ".pth", ".torchscript")


class ModelFiles(NamedTuple):
    """For a MONAI bundle, `card` is the folder of its configuration."""

    kind: Literal["folder", "torchscript", "bundle"]
    card: Path
    weights: Path


def bundled_models() -> list[str]:
    return sorted(card.parent.name for card in BUNDLED.glob(f"*/{CARD}"))


def find_model(name_or_path: str | Path, card: Path | None = None) -> ModelFiles:
    """A bundled model by its name, a model folder, a MONAI bundle, or a TorchScript file and its card."""
    path = BUNDLED / name_or_path if name_or_path in bundled_models() else Path(name_or_path)
    if path.is_file() and path.suffix.lower() in TORCHSCRIPT_SUFFIXES:
        if not (card := card or path.with_suffix(".json")).is_file():
            raise InputError(
                f"{path.name} needs a card that says what it takes and gives. Put one beside it as {card.name}, "
                "or name one with --card; docs/models.md has an example."
            )
        return ModelFiles("torchscript", card, path)
    if card:
        raise InputError("--card goes with a TorchScript file as the model. Leave it out.")
    if (path / CARD).is_file() and (path / WEIGHTS).is_file():
        return ModelFiles("folder", path / CARD, path / WEIGHTS)
    if (path / "configs" / "metadata.json").is_file():
        if not (path / "models" / "model.pt").is_file():
            raise InputError(f"The MONAI bundle {path.name} has no models/model.pt. Download its weights.")
        return ModelFiles("bundle", path / "configs", path / "models" / "model.pt")
    raise InputError(
        f"'{name_or_path}' is not a model. Give a folder with {CARD} and {WEIGHTS}, a MONAI bundle's folder, "
        f"a TorchScript file, or one of the bundled models: {', '.join(bundled_models())}."
    )
