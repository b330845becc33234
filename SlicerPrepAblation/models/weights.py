"""Reading and writing a model's trained networks."""

import pickle
import warnings
import zipfile
from collections.abc import Mapping
from pathlib import Path

import safetensors.torch
import torch

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.grades import Grade
from SlicerPrepAblation.models.building import build_network, wrap_external
from SlicerPrepAblation.models.card import Card
from SlicerPrepAblation.models.folder import Model
from SlicerPrepAblation.models.locations import CARD, WEIGHTS
from SlicerPrepAblation.models.network_specs import TorchScriptSpec
from SlicerPrepAblation.models.onnx_files import write_onnx
from SlicerPrepAblation.networks.network import Network
from SlicerPrepAblation.preprocessing.named_recipes import atlas_copies
from SlicerPrepAblation.storage.schema import write_stored

# The network for all patients is under `None`. A model per grade has one for each grade too.
Networks = Mapping[Grade | None, Network]


def load_networks(model: Model, device: torch.device) -> Networks:
    """Read a model's networks onto a device, in evaluation mode. Weights that don't fit the card are refused."""
    card, path = model.card, model.files.weights
    if isinstance(card.network, TorchScriptSpec):
        return {None: wrap_external(_read_torchscript(path, device), card.network, card).eval()}
    networks = {grade: build_network(card, device).eval() for grade in card.network_grades}
    try:
        tensors = _read_bundle(path) if model.files.kind == "bundle" else safetensors.torch.load(path.read_bytes())
        for grade, network in networks.items():
            own = {
                name.rpartition("/")[2]: t for name, t in tensors.items() if name.rpartition("/")[0] == (grade or "")
            }
            network.load_state_dict(own)
    except (safetensors.SafetensorError, RuntimeError, pickle.UnpicklingError, zipfile.BadZipFile) as error:
        raise InputError("The model's weights are damaged or don't fit its card. Copy the model again.") from error
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise InputError("The model's weights hold NaN or infinity. Train it again with a lower learning rate.")
    return networks


def write_model(card: Card, networks: Networks, folder: Path, *, export: bool = True) -> None:
    """Write a model into an empty folder: its weights, card and atlases and, with `export`, its ONNX graphs."""
    tensors = {
        f"{grade}/{name}" if grade else name: tensor.cpu().contiguous().clone()
        for grade, network in networks.items()
        for name, tensor in network.state_dict().items()
    }
    (folder / WEIGHTS).write_bytes(safetensors.torch.save(tensors))
    write_stored(card.shareable(), folder / CARD)
    for name, content in atlas_copies(card.recipe).items():
        (folder / name).write_bytes(content)
    if export:
        write_onnx(card, networks, folder)


def _read_bundle(path: Path) -> dict[str, torch.Tensor]:
    """Read a MONAI bundle's weights without running any code in the file."""
    with zipfile.ZipFile(path) as archive:  # Older releases of torch would run TorchScript even as "weights only".
        if any(name.endswith("constants.pkl") for name in archive.namelist()):
            raise InputError("The bundle's model.pt is TorchScript, which is loaded only if you name it as the model.")
    saved = torch.load(path, map_location="cpu", weights_only=True)
    return {f"net.{name}": tensor for name, tensor in saved.get("model", saved).items()}


def _read_torchscript(path: Path, device: torch.device) -> torch.nn.Module:
    try:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning), path.open("rb") as file:
            return torch.jit.load(file, map_location=device)
    except (RuntimeError, ValueError) as error:
        raise InputError(
            f"{path.name} is not TorchScript that this PyTorch can load. Save the network with torch.jit.save."
        ) from error
