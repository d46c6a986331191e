"""Giving a student's ONNX graph other weights and widths, which is far quicker than exporting it again."""

import copy
from collections.abc import Iterator, Mapping

import numpy as np
import onnx

from edgekit.compress.prune import Kernels
from edgekit.runtime.graph import constants_of


def with_kernels(model: onnx.ModelProto, kernels: Kernels) -> onnx.ModelProto:
    """Return a student with other widths and meaningless weights, to be timed without pruning a network."""
    constants, weights = constants_of(model), dict[str, np.ndarray]()
    for _, (kernel, *per_output) in _convolutions(model):
        name = kernel.removeprefix("detector.").replace(".layer.", ".").rpartition(".")[0]
        outputs, inputs = kernels.get(name) or (len(constants[kernel]), kernels[f"{name}.classify"][1])  # A joint head.
        weights |= {each: constants[each][:outputs] for each in per_output}
        weights[kernel] = constants[kernel][:outputs, :inputs]
    return with_weights(model, weights)


def with_weights(model: onnx.ModelProto, weights: Mapping[str, np.ndarray]) -> onnx.ModelProto:
    """Return a copy of a student's graph with other weights, which may have other widths."""
    model = copy.deepcopy(model)
    for tensor in model.graph.initializer:
        if tensor.name in weights:
            tensor.CopyFrom(onnx.numpy_helper.from_array(weights[tensor.name], tensor.name))
    for node, (kernel, *_) in _convolutions(model):
        for depthwise in (each for each in node.attribute if each.name == "group" and each.i > 1):
            depthwise.i = len(weights[kernel])
    return model


def _convolutions(model: onnx.ModelProto) -> Iterator[tuple[onnx.NodeProto, list[str]]]:
    """Yield each convolution, with the names of its kernel, of that kernel's INT8 scales if any, and of its bias."""
    dequantized = {node.output[0]: node.input for node in model.graph.node if node.op_type == "DequantizeLinear"}
    for node in (node for node in model.graph.node if node.op_type == "Conv"):
        yield node, [*dequantized.get(node.input[1], node.input[1:2]), *node.input[2:]]
