"""Rewriting an ONNX graph so that its 3D convolutions and upsamplings run as 2D ones.

ONNX Runtime has its fast kernels, which work in a blocked memory layout, for two dimensions only. A 3x3x3 convolution
is the sum of three 3x3 ones, on a slice and its two neighbours. Shifting all slices by one would leave that layout at
every layer, so a volume is dealt out into `n` stacks: stack `p` has the slices `p, p + n, p + 2n...` as its batch. The
neighbours of a stack are then the stacks beside it, and only the first and the last need a shifted copy.
"""

import itertools
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import NodeProto, helper, numpy_helper

# The names of the values [slice, channel, j, i] that together hold a volume [1, channel, k, j, i].
Stacks = list[str]


def with_planar_layers(model: onnx.ModelProto, stacks: int) -> onnx.ModelProto:
    """Return a model with the same outputs for a batch of one. A layer that no rule here fits stays as it is.

    `stacks` is a power of two that divides the number of slices of every input that the model will be given.
    """
    if any(attribute.HasField("g") for node in model.graph.node for attribute in node.attribute):
        return model  # The body of a loop uses outer values by name, which rewriting would take away.
    graph = _Rewriter(model.graph, stacks).rewritten()
    return helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)


class _Rewriter:
    """Copies a graph node by node. A rule returns the stacks of its node's output, or none if it does not fit."""

    def __init__(self, graph: onnx.GraphProto, stacks: int) -> None:
        self.graph = graph
        self.stack_counts = {value.name: stacks for value in graph.input}
        self.constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
        self.stacks: dict[str, Stacks] = {}
        self.only_in_stacks: set[str] = set()
        self.nodes: list[NodeProto] = []
        self.shapes: list[onnx.ValueInfoProto] = []
        self.names = (f"planar{number}" for number in itertools.count())

    def rewritten(self) -> onnx.GraphProto:
        rules = {"Conv": self._convolution, "Resize": self._nearest_upsampling, "Add": self._addition}
        rules |= dict.fromkeys(("Relu", "LeakyRelu"), self._activation)
        for node in self.graph.node:
            if node.op_type == "Constant":
                self.constants[node.output[0]] = numpy_helper.to_array(_attributes(node)["value"])
            elif node.op_type == "Identity" and node.input[0] in self.constants:
                self.constants[node.output[0]] = self.constants[node.input[0]]
            elif node.op_type in rules and (stacks := rules[node.op_type](node)):
                self.stacks[node.output[0]] = stacks
                self.only_in_stacks.add(node.output[0])
            else:
                for name in node.input:
                    self._restore_volume(name)
                self.nodes.append(self._separable_upsampling(node) if self._doubles_a_volume(node) else node)
        for output in self.graph.output:
            self._restore_volume(output.name)
        used = {name for node in self.nodes for name in node.input}
        constants = [numpy_helper.from_array(array, name) for name, array in self.constants.items() if name in used]
        graph = self.graph
        return helper.make_graph(self.nodes, graph.name, graph.input, graph.output, constants, value_info=self.shapes)

    def _convolution(self, node: NodeProto) -> Stacks:
        given = _attributes(node)
        side, stride = given["kernel_shape"][0], given["strides"][0]
        usual = {"kernel_shape": [side] * 3, "strides": [stride] * 3, "pads": [side // 2] * 6, "dilations": [1] * 3}
        if given != usual | {"group": 1} or side not in (1, 3) or stride > 2 or node.input[1] not in self.constants:
            return []
        stacks = self._stacks_of(node.input[0])
        sources = [self._shifted(stacks[-1], 1), *stacks, self._shifted(stacks[0], -1)] if side == 3 else stacks
        if len(stacks) < stride:
            sources = [self._every(stride, source) for source in sources]
        kernels = [self._constant(self.constants[node.input[1]][:, :, k]) for k in range(side)]
        in_plane = {"strides": [stride] * 2, "pads": [side // 2] * 4}
        outputs = []
        for first in range(0, len(stacks), stride):
            total = self._emit("Conv", sources[first], kernels[0], *node.input[2:], **in_plane)
            for k in range(1, side):
                total = self._sum(self._emit("Conv", sources[first + k], kernels[k], **in_plane), total)
            outputs.append(total)
        return outputs

    def _activation(self, node: NodeProto) -> Stacks:
        stacks = self.stacks[node.input[0]] if node.input[0] in self.only_in_stacks else []
        return [self._emit(node.op_type, stack, **_attributes(node)) for stack in stacks]

    def _addition(self, node: NodeProto) -> Stacks:
        first, second = (self.stacks[name] if name in self.only_in_stacks else [] for name in node.input)
        return list(map(self._sum, first, second)) if len(first) == len(second) else []

    def _nearest_upsampling(self, node: NodeProto) -> Stacks:
        is_nearest = self._doubles_a_volume(node) and _attributes(node)["mode"] == b"nearest"
        stacks = self.stacks[node.input[0]] if is_nearest and node.input[0] in self.only_in_stacks else []
        doubled = [self._resized(stack, node, [1, 1, 2, 2]) for stack in stacks]
        return [stack for stack in doubled for _ in range(2)]

    def _doubles_a_volume(self, node: NodeProto) -> bool:
        return node.op_type == "Resize" and np.array_equal(self.constants.get(node.input[-1], ()), [1, 1, 2, 2, 2])

    def _separable_upsampling(self, node: NodeProto) -> NodeProto:
        """Double a volume along k, and then within its slices. The last node is returned rather than emitted."""
        volume = node.input[0]
        deeper = self._resized(self._emit("Reshape", volume, self._constant([0, 0, 0, -1])), node, [1, 1, 2, 1])
        shape = self._emit("Mul", self._emit("Shape", volume, start=1), self._constant([1, 2, 1, 1]))
        doubled = self._resized(self._emit("Reshape", deeper, shape), node, [1, 1, 2, 2])
        return helper.make_node("Unsqueeze", [doubled, self._constant([0])], node.output)

    def _stacks_of(self, volume: str) -> Stacks:
        """Deal a volume out. Only an input's depth is known to divide evenly, so any other volume is one stack."""
        if volume not in self.stacks:
            slices = self._emit("Transpose", self._emit("Squeeze", volume, self._constant([0])), perm=[1, 0, 2, 3])
            count = self.stack_counts.get(volume, 1)
            self.stacks[volume] = [self._every(count, slices, n) for n in range(count)] if count > 1 else [slices]
        return self.stacks[volume]

    def _restore_volume(self, name: str) -> None:
        """Interleave the stacks of a value that so far exists only as stacks, under its original name."""
        if name in self.only_in_stacks:
            self.only_in_stacks.remove(name)
            stacks = [self._emit("Unsqueeze", stack, self._constant([0])) for stack in self.stacks[name]]
            by_channel = self._emit("Transpose", self._emit("Concat", *stacks, axis=0), perm=[2, 1, 0, 3, 4])
            merged = self._emit("Reshape", by_channel, self._constant([0, 1, -1, 0, 0]))
            self.nodes.append(helper.make_node("Transpose", [merged], [name], perm=[1, 0, 2, 3, 4]))

    def _shifted(self, stack: str, by: int) -> str:
        """Move a stack's slices up or down by one place, with zeros in the place that is left."""
        return self._emit("Pad", stack, self._constant([by, 0, 0, 0, -by, 0, 0, 0]))

    def _every(self, step: int, stack: str, first: int = 0) -> str:
        return self._emit("Slice", stack, *(self._constant([n]) for n in (first, np.iinfo(np.int64).max, 0, step)))

    def _resized(self, value: str, like: NodeProto, scales: list[int]) -> str:
        return self._emit("Resize", value, "", self._constant(np.array(scales, np.float32)), **_attributes(like))

    def _sum(self, first: str, second: str) -> str:
        """Add two stacks. Told that their sizes match, the runtime fuses this into the convolution before it."""
        total = self._emit("Add", first, second)
        shape = [f"{total}_{axis}" for axis in "kcji"]
        self.shapes += [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape) for name in (first, second)]
        return total

    def _emit(self, operator: str, *inputs: str, **attributes: Any) -> str:  # noqa: ANN401 (any ONNX attribute)
        """Append a node, and return the name of its output."""
        self.nodes.append(helper.make_node(operator, inputs, [name := next(self.names)], **attributes))
        return name

    def _constant(self, value: ArrayLike) -> str:
        # A list holds indices, which numpy 1 on Windows would store in 32 bits.
        self.constants[name := next(self.names)] = np.array(value, np.int64 if isinstance(value, list) else None)
        return name


def _attributes(node: NodeProto) -> dict[str, Any]:
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
