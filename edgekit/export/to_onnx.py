"""A student checkpoint as an ONNX graph, with any batch and image size."""

import copy
import gc
import logging
import warnings
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import Any

import onnx
import torch
from onnxscript import ir
from torch import Tensor, nn
from torch.export import Dim
from torch.nn.utils.fusion import fuse_conv_bn_eval

from edgekit.checkpoint import Checkpoint
from edgekit.compress.int8 import Int8Conv, Quantized
from edgekit.core.errors import EdgekitError
from edgekit.core.manifest import Preprocessing
from edgekit.export.weights import with_weights
from edgekit.nn.blocks import Conv, Patches, Upsample
from edgekit.nn.head import LevelHead
from edgekit.runtime.graph import set_manifest, strip_debug_info
from edgekit.runtime.runner import INPUT, OUTPUTS

OPSET = 19  # The newest that every supported TensorRT reads, and the first with float16 Q/DQ.

# Tracing takes seconds, and students that differ only in their weights and widths have the same graph.
_STUDENT_GRAPHS: dict[Hashable, onnx.ModelProto] = {}


def to_onnx(checkpoint: Checkpoint) -> onnx.ModelProto:
    manifest = checkpoint.manifest
    if not (checkpoint.is_student or manifest.anomaly):
        raise EdgekitError(
            f"{manifest.architecture.name} is a teacher and cannot be exported. Make a student with edgekit distill"
        )
    network, wanted = _for_export(checkpoint.network()), manifest.preprocessing
    if checkpoint.is_student:
        layers = tuple(map(type, network.modules()))
        key = checkpoint.spec.model_dump_json(), wanted.planes, len(manifest.classes), layers
        if key not in _STUDENT_GRAPHS:
            _STUDENT_GRAPHS[key] = _traced(_with_placeholders(network), wanted, fold_weights=False)
        weights = {name: tensor.numpy() for name, tensor in network.state_dict().items()}
        model = with_weights(_STUDENT_GRAPHS[key], weights)
    else:
        model = _traced(network, wanted, fold_weights=True)
    set_manifest(model, manifest)
    return model


def _for_export(network: nn.Module) -> nn.Module:
    """Replace layers, in place, by those that runtimes run fastest."""
    for name, layer in reversed(list(network.named_modules())):
        if isinstance(layer, Quantized | Int8Conv) and layer.rounding:
            network.set_submodule(name, _QdqOutput(layer) if isinstance(layer, Quantized) else _DqConv(layer))
        elif isinstance(layer, Conv) and isinstance(layer.norm, nn.BatchNorm2d):
            layer.conv = fuse_conv_bn_eval(layer.conv, layer.norm)
            layer.set_submodule("norm", nn.Identity())
        elif isinstance(layer, LevelHead) and not (layer.class_tower or layer.centre):
            network.set_submodule(name, _JointHead(layer))
    return network


def _with_placeholders(network: nn.Module) -> nn.Module:
    """Return a copy in which no weight is 0 or 1. The optimiser would drop an untrained model's biases of 0."""
    network = copy.deepcopy(network)
    for tensor in network.state_dict().values():
        if tensor.is_floating_point():
            tensor.fill_(0.5)
    return network


def _traced(network: nn.Module, wanted: Preprocessing, fold_weights: bool) -> onnx.ModelProto:
    """fold_weights: whether the optimiser may merge and precompute weights, after which they cannot be replaced."""
    multiple = wanted.multiple
    with _quiet(), _collector_paused():
        program = torch.onnx.export(
            network,
            (torch.zeros(2, 2 * multiple, 3 * multiple, wanted.planes, dtype=torch.uint8),),
            input_names=[INPUT],
            output_names=OUTPUTS,
            opset_version=OPSET,
            dynamic_shapes=[{0: Dim.DYNAMIC, 1: multiple * Dim("rows"), 2: multiple * Dim("columns")}],
            optimize=False,
            verbose=False,
        )
        assert program is not None
        graph = program.model.graph
        if not fold_weights:  # It leaves alone what may be fed.
            graph.inputs.extend(graph.initializers[name] for name in network.state_dict() if name in graph.initializers)
        program.optimize()
    while len(graph.inputs) > 1:
        graph.inputs.pop()
    _read_sizes_from_predictors(graph)
    model = program.model_proto
    _name_axes(model.graph)
    strip_debug_info(model)
    return model


def _read_sizes_from_predictors(graph: ir.Graph) -> None:
    """Read each level's size from its predictor.

    The exporter reads it from the first convolution of that size or from its ReLU, which runtimes then cannot fuse.
    """
    sizes = {node: str((node.outputs[0].shape or ())[2:]) for node in graph if node.op_type in ("Conv", "Relu")}
    last = {size: node.outputs[0] for node, size in sizes.items() if node.op_type == "Conv"}
    for node, size in sizes.items():
        for reader in node.outputs[0].consumers():
            if reader.op_type == "Shape" and size in last:
                reader.replace_input_with(0, last[size])
    graph.sort()


def _name_axes(graph: onnx.GraphProto) -> None:
    """Name the dynamic axes, and drop the inferred shapes, which use the exporter's own names for them."""
    axes = [("batch", "height", "width"), ("batch", "cells"), ("batch", "cells")]
    for tensor, names in zip([*graph.input, *graph.output], axes, strict=True):
        for dimension, name in zip(tensor.type.tensor_type.shape.dim, names, strict=False):
            dimension.dim_param = name
    graph.ClearField("value_info")


def _operator(name: str, dtype: torch.dtype, x: Tensor, scale: Tensor, zero_point: Tensor) -> Tensor:
    attributes: dict[str, Any] = {"axis": 0} if scale.ndim else {}
    return torch.onnx.ops.symbolic(name, (x, scale, zero_point), attributes, dtype=dtype, shape=x.shape, version=OPSET)


def _channels_first(x: Tensor) -> Tensor:
    """Return `x` through a Reshape that changes nothing, but that ONNX Runtime cannot move its transposes past.

    It would otherwise enlarge INT8 maps with their channels last, which takes twenty times as long.
    """
    same = torch.zeros(x.ndim, dtype=torch.int64)
    return torch.onnx.ops.symbolic("Reshape", (x, same), dtype=x.dtype, shape=x.shape, version=OPSET)


class _QdqOutput(nn.Module):
    def __init__(self, source: Quantized) -> None:
        super().__init__()
        self.layer = source.layer
        self.scale = nn.Buffer(source.scale)
        self.zero_point = nn.Buffer(source.zero_point.to(torch.uint8))

    def forward(self, *inputs: Tensor) -> Tensor:
        if isinstance(self.layer, Upsample):
            inputs = tuple(map(_channels_first, inputs))
        if isinstance(self.layer, Patches) and not self.layer.gamma:
            integers = self.layer.arrange(*inputs)
        else:
            integers = _operator("QuantizeLinear", torch.uint8, self.layer(*inputs), self.scale, self.zero_point)
        return _operator("DequantizeLinear", torch.float32, integers, self.scale, self.zero_point)


class _DqConv(nn.Module):
    def __init__(self, source: Int8Conv) -> None:
        super().__init__()
        integers, scale = source.integers()
        self.integers = nn.Buffer(integers.to(torch.int8).contiguous())
        self.scale = nn.Buffer(scale.flatten())
        self.zero_point = nn.Buffer(torch.zeros(len(scale), dtype=torch.int8))
        self.bias = source.bias  # In float: TensorRT refuses an int32 bias, and ONNX Runtime converts it itself.
        self.geometry = source.geometry

    def forward(self, x: Tensor) -> Tensor:
        weight = _operator("DequantizeLinear", torch.float32, self.integers, self.scale, self.zero_point)
        return nn.functional.conv2d(x, weight, self.bias, **self.geometry)


class _JointHead(nn.Module):
    """Classes and boxes from one convolution, so that its input is turned to float and reordered once."""

    def __init__(self, source: LevelHead) -> None:
        super().__init__()
        self.trunk = source.trunk
        self.weight, self.bias = (
            nn.Buffer(torch.cat(pair).detach())
            for pair in zip(source.locate.parameters(), source.classify.parameters(), strict=True)
        )

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor, None]:
        joint = nn.functional.conv2d(self.trunk(x), self.weight, self.bias)
        return joint[:, 4:], joint[:, :4], None


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Tracing makes so many objects that looking for garbage among them takes a quarter of its time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter warns about its own internals, which users can do nothing about."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(logging.NOTSET)
