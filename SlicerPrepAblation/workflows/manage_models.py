"""The work of `models networks` and `models import`, both of which need torch."""

from pathlib import Path
from typing import NamedTuple

import torch

from SlicerPrepAblation.core.choices import NETWORKS
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.label_schemes import GLIOMA
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.models.building import build_network
from SlicerPrepAblation.models.card import Card
from SlicerPrepAblation.models.click_files import copy_click_network
from SlicerPrepAblation.models.folder import Model
from SlicerPrepAblation.models.weights import load_networks, write_model
from SlicerPrepAblation.networks.network import count_parameters
from SlicerPrepAblation.storage.atomic import check_unused, new_folder


class NetworkSize(NamedTuple):
    """The number of a network's parameters, for four sequences and three regions.

    `ordinary` is the number without depthwise-separable convolutions, for a network that has them.
    """

    network: str
    size: str
    parameters: int
    ordinary: int | None


def network_sizes() -> list[NetworkSize]:
    """Count the parameters of every architecture at both of its sizes."""

    def count(**network: object) -> int:
        content = {"sequences": tuple(Sequence), "regions": GLIOMA.region_keys, "recipe": "stripped"}
        with torch.device("meta") as no_memory:
            return count_parameters(build_network(Card.model_validate(content | {"network": network}), no_memory))

    return [
        NetworkSize(
            name,
            size,
            count(name=name, size=size),
            count(name=name, size=size, separable=False) if name == "cmmnet" else None,
        )
        for name in NETWORKS
        for size in ("small", "paper")
    ]


def import_model(model: Model, output: Path) -> None:
    """Copy a model into a new model folder, with a fresh ONNX export, having checked that its weights fit its card."""
    if model.files.kind == "torchscript":
        raise InputError("A model folder never holds TorchScript, which can run code. Name the file with --model.")
    check_unused(output)
    networks = load_networks(model, torch.device("cpu"))
    with new_folder(output) as draft:
        write_model(model.card, networks, draft)
        copy_click_network(model.files.card.parent, draft)
