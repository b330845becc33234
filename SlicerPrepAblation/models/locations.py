"""Finding a model's files. Slicer's own process uses this too, so it needs only the standard library."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.storage.digests import digest, file_digest

BUNDLED = Path(__file__).parent / "bundled"
CARD = "card.json"
WEIGHTS = "weights.safetensors"
ONNX_MANIFEST = "onnx.json"
NNUNET_PLANS = "plans.json"
DEFAULT_MODEL = "glioma"
TORCHSCRIPT_SUFFIXES = (".ts", ".pt", ".pth", ".torchscript")
# The fields of a card that, with the weights, decide what its network computes.
NETWORK_FIELDS = ("sequences", "regions", "label_scheme", "network")


class ModelFiles(NamedTuple):
    """Where a model's card and weights are. For a MONAI bundle, `card` is the folder of its configuration."""

    kind: Literal["folder", "torchscript", "bundle"]
    card: Path
    weights: Path


def bundled_models() -> list[str]:
    """List the names of the models that come with the package."""
    return sorted(card.parent.name for card in BUNDLED.glob(f"*/{CARD}"))


def find_model(name_or_path: str | Path, card: Path | None = None) -> ModelFiles:
    """Find a bundled model by its name, a model folder, a MONAI bundle, or a TorchScript file and its card."""
    path = BUNDLED / name_or_path if name_or_path in bundled_models() else Path(name_or_path)
    if path.is_file() and path.suffix.lower() in TORCHSCRIPT_SUFFIXES:
        if not (card := card or path.with_suffix(".json")).is_file():
            raise InputError(
                f"{path.name} needs a card that says what it takes and gives. Put one beside it as {card.name}, "
                "or name one with --card; docs/researcher/training.md has an example."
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
    if is_nnunet(path):
        raise InputError(
            f"{path.name} is an nnU-Net's folder, which has to be imported once. "
            "Run 'prepablation models import FOLDER --output MODEL', and give that MODEL."
        )
    raise InputError(
        f"'{name_or_path}' is not a model. Give a folder with {CARD} and {WEIGHTS}, a MONAI bundle's folder, "
        f"a TorchScript file, or one of the bundled models: {', '.join(bundled_models())}."
    )


def is_nnunet(path: Path) -> bool:
    """Whether a folder is that of a trained nnU-Net v2 model, or that of a data set's models."""
    return any(any(path.glob(f"{below}fold_*/../{NNUNET_PLANS}")) for below in ("", "*/"))


def needs_torch(name_or_path: str | Path, device: str = "auto", card: Path | None = None) -> bool:
    """Tell whether segmenting with a model on a device can't be done without torch. "auto" can use the CPU."""
    return device == "cuda" or not runnable_graphs(find_model(name_or_path, card))


def runnable_graphs(files: ModelFiles) -> dict[str, bytes]:
    """Read a model's ONNX graphs, by file name, if they can stand in for its torch networks.

    There are none if the weights, the network in the card or a graph has changed since the export, or if the card asks
    for half precision.
    """
    if files.kind != "folder":
        return {}
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        folder = files.card.parent
        manifest = json.loads((folder / ONNX_MANIFEST).read_bytes())
        is_current = manifest["format_version"] == 1 and manifest["made_from"] == source_digest(files)
        precision = json.loads(files.card.read_bytes()).get("prediction", {}).get("precision")
        if is_current and precision not in ("bfloat16", "float16"):
            graphs = {path.name: path.read_bytes() for path in folder.glob("*.onnx") if path.name in manifest["graphs"]}
            if {name: hashlib.sha256(graph).hexdigest() for name, graph in graphs.items()} == manifest["graphs"]:
                return graphs
    return {}


def source_digest(files: ModelFiles) -> str:
    """Digest all that an export of a model folder is made from: its weights, and its card's account of the network."""
    card = json.loads(files.card.read_bytes())
    return digest([file_digest(files.weights), [card.get(field) for field in NETWORK_FIELDS]])


def graph_name(stage: str, grade: str | None) -> str:
    """Name the file for one stage of the network for a grade, or of the network for all patients."""
    return f"{stage}-{grade}.onnx" if grade else f"{stage}.onnx"
