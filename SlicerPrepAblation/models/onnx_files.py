"""Adding to a model's folder the ONNX graphs that let it run without torch."""

import hashlib
import json
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path

import torch

from SlicerPrepAblation.core.errors import InputError, InputWarning, log_error, require_research
from SlicerPrepAblation.core.grades import Grade
from SlicerPrepAblation.models.building import build_network, trial_images
from SlicerPrepAblation.models.card import Card
from SlicerPrepAblation.models.locations import ONNX_MANIFEST, find_model, graph_name, source_digest
from SlicerPrepAblation.networks.network import Network


def write_onnx(card: Card, networks: Mapping[Grade | None, Network], folder: Path) -> None:
    """Export the networks whose card and weights are in `folder` already, and check each graph against torch.

    If that fails there is only a warning, since the model still runs on torch and may have taken days to train.
    """
    try:
        graphs = {name: graph for grade in networks for name, graph in _graphs(card, networks[grade], grade)}
    except Exception as error:
        log_error(error, is_expected=True)
        cause = str(error) if isinstance(error, InputError) else "Its network could not be exported faithfully."
        warnings.warn(f"The model is saved without an ONNX export, and will run on torch. {cause}", InputWarning, 2)
        return
    for name, graph in graphs.items():
        (folder / name).write_bytes(graph)
    manifest = {
        "format_version": 1,
        "made_from": source_digest(find_model(folder.absolute())),
        "graphs": {name: hashlib.sha256(graph).hexdigest() for name, graph in graphs.items()},
    }
    (folder / ONNX_MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n", encoding="utf-8")


def _graphs(card: Card, trained: Network, grade: Grade | None) -> Iterator[tuple[str, bytes]]:
    """Yield the file name and the graph of each stage. A copy is exported, as the network itself may be on a GPU."""
    require_research("Exporting", "onnx")
    from SlicerPrepAblation.networks.onnx_export import check_graph, export_graph  # noqa: PLC0415 (needs onnx)

    network = build_network(card, torch.device("cpu"))
    network.load_state_dict(trained.state_dict())
    network = network.for_inference()
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        example, probe = (network.stage_inputs(images) for images in trial_images(card, card.channels))
        exported = network.for_export(card.channels)
    for stage, function in network.stages().items():
        graph = export_graph(exported, function, example[stage], probe[stage])
        check_graph(graph, function, probe[stage])
        yield graph_name(stage, grade), graph
