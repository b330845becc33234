"""Exporting a torch network as an ONNX graph, and checking the graph against it."""

import io
import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from SlicerPrepAblation.networks.onnx_planar import with_planar_layers
from SlicerPrepAblation.networks.onnx_session import open_session

# The newest operator set that torch 2.2, the last for Intel Macs, exports in full.
OPSET = 17
MAX_STACKS = 8
# How far an output may differ from torch's, as an absolute and as a relative error.
TOLERANCE = 1e-3


class _Stage(nn.Module):
    """Presents any function of a network as the module that the exporter asks for."""

    def __init__(self, network: nn.Module, function: Callable[..., Tensor]) -> None:
        super().__init__()
        self.network, self.function = network, function

    def forward(self, *inputs: Tensor) -> Tensor:
        with _PreciseNormalisation():
            return self.function(*inputs)


class _PreciseNormalisation(TorchFunctionMode):
    """While active, group and instance normalisation take their means one axis at a time.

    ONNX Runtime's own operator sums a whole volume in float32, and is off by nearly 1% on a scan with blank margins.
    """

    def __torch_function__(self, function: Callable, types: object, args: tuple = (), kwargs: Any = None) -> Any:  # noqa: ANN401
        given = kwargs or {}
        if function is functional.group_norm and args[0].dim() == 5:
            groups = args[1]
        elif function is functional.instance_norm and args[0].dim() == 5 and given["use_input_stats"]:
            groups = int(args[0].shape[1])
        else:
            return function(*args, **given)
        centred = args[0] - _group_means(args[0], groups)
        scale = (_group_means(centred * centred, groups) + given["eps"]).rsqrt()
        if given["weight"] is None:
            return centred * scale
        weight, bias = (given[name].view(-1, 1, 1, 1) for name in ("weight", "bias"))
        return centred * (scale * weight) + bias


def _group_means(volume: Tensor, groups: int) -> Tensor:
    """Return, for each channel of a batch of one, the mean of its group of channels, as [channel, 1, 1, 1]."""
    by_channel = volume.mean(4).mean(3).mean(2).view(groups, -1)
    return by_channel.mean(1, keepdim=True).expand_as(by_channel).reshape(-1, 1, 1, 1)


def export_graph(network: nn.Module, function: Callable[..., Tensor], *inputs: Sequence[Tensor]) -> bytes:
    """Trace a `function` of a `network` on the first of two sets of `inputs`, each [1, channel, k, j, i].

    If the sets differ in size, the graph takes any size whose depth is a multiple of what divides both of theirs.
    A compiled network is exported as it is.
    """
    example, other = inputs
    names = [f"input{number}" for number in range(len(example))]
    sizes = {name: {2 + n: f"{name}_{axis}" for n, axis in enumerate("kji")} for name in names}
    # A memory layout means nothing in ONNX, and the exporter refuses any but the default.
    torch.onnx.register_custom_op_symbolic("aten::contiguous", lambda _graph, tensor, _layout: tensor, OPSET)
    # On failure the exporter prints its trace, which must stay out of the JSON on standard output.
    torch._C._jit_set_onnx_log_output_stream("stderr")
    file = io.BytesIO()
    # The tracer warns of what might not hold for other inputs, which `check_graph` finds out.
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        # This names the tracing exporter in every release. `torch.onnx.export` has come to mean a slower one.
        torch.onnx.utils.export(
            network if isinstance(network, torch.jit.ScriptModule) else _Stage(network, function).eval(),
            tuple(example),
            file,  # type: ignore[arg-type]
            input_names=names,
            opset_version=OPSET,
            dynamic_axes=None if example[0].shape == other[0].shape else sizes,
        )
    stacks = math.gcd(MAX_STACKS, *(tensor.shape[2] for tensor in (*example, *other)))
    return with_planar_layers(onnx.load_from_string(file.getvalue()), stacks).SerializeToString()


def check_graph(graph: bytes, function: Callable[..., Tensor], inputs: Sequence[Tensor]) -> None:
    """Raise a ValueError unless ONNX Runtime gives what `function` gives for these inputs."""
    session = open_session(graph)
    (found,) = session.run(None, {slot.name: t.numpy() for slot, t in zip(session.get_inputs(), inputs, strict=True)})
    with torch.no_grad():
        expected = function(*inputs).numpy()
    if found.shape != expected.shape or not np.allclose(found, expected, TOLERANCE, TOLERANCE):
        raise ValueError("ONNX Runtime does not give the output that torch gives")
