"""The stored weights of the change network, and their export. Run this module to export them again."""

from pathlib import Path

import torch
from safetensors.torch import load_file

from SlicerPrepAblation.inference.change import GRAPH_FILE
from SlicerPrepAblation.networks.change import CHANNELS, ChangeNet
from SlicerPrepAblation.networks.onnx_export import check_graph, export_graph

WEIGHTS = Path(__file__).with_name("weights.safetensors")


def stored_network() -> ChangeNet:
    """The torch network with the stored weights, ready to predict."""
    network = ChangeNet()
    network.load_state_dict(load_file(WEIGHTS))
    return network.eval()


def export() -> None:
    """Write the stored network as the ONNX graph that the package runs."""
    network = stored_network()
    example, other = ([torch.rand(1, CHANNELS, *shape)] for shape in ((16, 12, 20), (24, 16, 12)))
    GRAPH_FILE.write_bytes(graph := export_graph(network, network, example, other))
    check_graph(graph, network, other)


if __name__ == "__main__":
    export()
