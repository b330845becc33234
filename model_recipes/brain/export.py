"""The stored weights of the brain network, and their export. Run this module to export them again."""

from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

from SlicerPrepAblation.networks.brain import BrainNet
from SlicerPrepAblation.networks.onnx_export import check_graph, export_graph
from SlicerPrepAblation.preprocessing.brain_extraction import GRAPH_FILE

WEIGHTS = Path(__file__).with_name("weights.safetensors")


def save_weights(network: torch.nn.Module, path: Path = WEIGHTS) -> None:
    """Store the weights, with the filters in half precision."""
    weights = network.state_dict().items()
    save_file({name: (one.half() if one.ndim > 1 else one).contiguous() for name, one in weights}, path)


def stored_network() -> BrainNet:
    """The torch network with the stored weights, ready to predict."""
    network = BrainNet()
    network.load_state_dict(load_file(WEIGHTS))
    return network.eval()


def export() -> None:
    """Write the stored network as the ONNX graph that the package runs."""
    network, example, other = stored_network(), [torch.rand(1, 1, 16, 24, 32)], [torch.rand(1, 1, 40, 32, 24)]
    graph = export_graph(network, network, example, other)
    check_graph(graph, network, other)
    GRAPH_FILE.write_bytes(graph)


if __name__ == "__main__":
    export()
