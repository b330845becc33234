"""Building, reading and writing a click network in torch."""

from pathlib import Path

import safetensors.torch
import torch

from SlicerPrepAblation.core.errors import InputError, require_research
from SlicerPrepAblation.models.click_card import WINDOW_MULTIPLE, ClickCard, graph_digests, read_click_card
from SlicerPrepAblation.models.click_files import CLICK_CARD, CLICK_GRAPHS, CLICK_WEIGHTS
from SlicerPrepAblation.networks.clicknet import ClickNet
from SlicerPrepAblation.storage.schema import write_stored


def build_click_network(card: ClickCard) -> ClickNet:
    """Build a card's click network on the CPU, with random weights."""
    network = ClickNet(card.channels, len(card.regions), card.widths)
    return network.to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload]


def load_click_network(folder: Path) -> ClickNet:
    """Read the click network of a model's folder onto the CPU."""
    network = build_click_network(read_click_card(folder))
    try:
        network.load_state_dict(safetensors.torch.load((folder / CLICK_WEIGHTS).read_bytes()))
    except (safetensors.SafetensorError, RuntimeError, FileNotFoundError) as error:
        raise InputError(f"The click network in {folder} is damaged or incomplete. Copy its files again.") from error
    return network.eval()


def write_click_network(card: ClickCard, trained: ClickNet, folder: Path) -> None:
    """Add a click network to a model's folder: its weights, its ONNX graphs, checked against torch, and its card."""
    require_research("Exporting", "onnx")
    from SlicerPrepAblation.networks.onnx_export import check_graph, export_graph  # noqa: PLC0415 (needs onnx)

    # Half precision halves the file. The graphs are made from the rounded weights.
    tensors = {
        name: (tensor.half() if tensor.dim() > 1 else tensor).cpu().contiguous().clone()
        for name, tensor in trained.state_dict().items()
    }
    network = build_click_network(card)
    network.load_state_dict(tensors)
    network, generator = network.for_inference(), torch.Generator().manual_seed(0)
    with torch.no_grad():
        example, probe = (
            network.stage_inputs(torch.randn(1, network.inputs, *shape, generator=generator))
            for shape in ([WINDOW_MULTIPLE * n for n in counts] for counts in ((2, 2, 2), (3, 2, 4)))
        )
    graphs = {}
    for stage, function in network.stages().items():
        graphs[stage] = export_graph(network, function, example[stage], probe[stage])
        try:
            check_graph(graphs[stage], function, probe[stage])
        except ValueError as error:
            raise InputError("The click network could not be exported faithfully. Train it again.") from error
    for stage, graph in graphs.items():
        (folder / CLICK_GRAPHS[stage]).write_bytes(graph)
    (folder / CLICK_WEIGHTS).write_bytes(safetensors.torch.save(tensors))
    write_stored(card.model_copy(update={"graphs": graph_digests(graphs)}), folder / CLICK_CARD)
