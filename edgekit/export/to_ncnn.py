"""A fast student's ONNX graph as an NCNN model.

NCNN's own converter knows nothing of the INT8 scales that training chose. The graph has so few kinds of layer
between its first and last convolutions that it is rewritten here. The boxes are decoded by the runner.
"""

import math

import numpy as np
import onnx
from onnx import helper

from edgekit.core.errors import EdgekitError
from edgekit.core.manifest import Manifest, Precision
from edgekit.export.convert import convert
from edgekit.export.ncnn_layers import RELU, SIGMOID, Convolution, Layer, Settings, readers_of, serialised
from edgekit.export.qdq import to_signed
from edgekit.export.size import count_gflops
from edgekit.runtime.graph import QDQ, constants_of, leading_to
from edgekit.runtime.ncnn_file import NcnnHeader, NcnnModel
from edgekit.runtime.runner import CELLS_PER_UNIT, INPUT

FAMILY = "ghost-fast"
DIVIDE_BY_WHITE: Settings = {0: 3, 1: 1, 2: 255.0}
SQUARE_ROOT: Settings = {0: 5}
# The layers without weights. A student pools and enlarges only by 2, and joins only along the channels.
PLAIN: dict[str, tuple[str, Settings]] = {
    "Add": ("BinaryOp", {0: 0}),
    "Mul": ("BinaryOp", {0: 2}),
    "Concat": ("Concat", {0: 0}),
    "Resize": ("Interp", {0: 1, 1: 2.0, 2: 2.0}),
    "AveragePool": ("Pooling", {0: 1, 1: 2, 2: 2}),
    "Sigmoid": ("Sigmoid", {}),
}


def to_ncnn(model: onnx.ModelProto, manifest: Manifest | None, precision: Precision, source: object) -> NcnnModel:
    if not manifest or manifest.architecture.family != FAMILY or manifest.anomaly:
        raise EdgekitError(f"{source} cannot be exported to NCNN, which takes ghost-pico, ghost-nano and ghost-small")
    model = convert(model, "int8" if precision == "int8" else "fp32", source, for_tensorrt=False)
    strides, wanted = tuple(manifest.architecture.spec["levels"]), manifest.preprocessing
    layers = _Translation(model, manifest, np.float32 if precision == "fp32" else np.float16).layers(strides, source)
    example = np.zeros((1, 4 * wanted.multiple, 4 * wanted.multiple, wanted.planes), np.uint8)
    header = NcnnHeader(
        manifest=manifest.for_other_runtime(precision),
        strides=strides,
        gflops_per_pixel=count_gflops(model, example, source) / example[..., 0].size,
    )
    return NcnnModel(header, *serialised(layers))


class _Translation:
    def __init__(self, model: onnx.ModelProto, manifest: Manifest, stored_as: type) -> None:
        self._model, self._manifest, self._float = to_signed(model), manifest, stored_as
        self._constants = constants_of(self._model)
        self._layers = [Layer("Input", [], [INPUT])]
        self._makers: dict[str, Layer] = {}  # Of each of the graph's tensors that NCNN computes.
        self._steps: dict[str, np.ndarray] = {}  # Between the INT8 values of each tensor that is rounded.

    def layers(self, strides: tuple[int, ...], source: object) -> list[Layer]:
        nodes, network = self._model.graph.node, leading_to(self._model, "Conv")
        read = {name for node in nodes if node.output[0] in network for name in node.input}
        predictors = [node for node in nodes if node.op_type == "Conv" and node.output[0] not in read]
        for node in (node for node in nodes if node.output[0] in read):
            self._translate(node)
        if len(predictors) != len(strides) or any(node.input[0] not in self._makers for node in predictors):
            raise EdgekitError(f"{source} has layers that cannot be written for NCNN. Export from its checkpoint")
        for stride, node in zip(strides, predictors, strict=True):
            self._predict(node, stride)
        self._keep_int8_between_convolutions()
        return self._layers

    def _translate(self, node: onnx.NodeProto) -> None:
        first, output = node.input[0] if node.input else "", node.output[0]
        if node.op_type in QDQ:
            self._steps[output] = self._constants[node.input[1]]
            if first in self._constants:
                self._constants[output] = self._constants[first]
        maker = self._makers.get(first)
        if node.op_type == "Conv" and (maker or not self._makers):
            self._makers[output] = self._convolution(node) if maker else self._stem(node)
        elif node.op_type == "Relu" and isinstance(maker, Convolution):
            maker.activation, self._makers[output] = RELU, maker
        elif node.op_type in (*QDQ, "Reshape") and maker:
            self._makers[output] = maker
        elif node.op_type in PLAIN and maker:
            kind, settings = PLAIN[node.op_type]
            inputs = [self._makers[name].outputs[0] for name in node.input if name in self._makers]
            self._makers[output] = self._add(Layer(kind, inputs, [self._new_name()], settings))

    def _convolution(self, node: onnx.NodeProto) -> Layer:
        given = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        (tensor, name, bias), groups = node.input, given.get("group", 1)
        layer = Convolution(
            "ConvolutionDepthWise" if groups > 1 else "Convolution",
            self._makers[tensor].outputs,
            [self._new_name()],
            kernel=self._kernel(name).astype(self._float),
            bias=self._constants[bias],
            stride=given["strides"][0],
            padding=given["pads"][:2],
            groups=groups,
        )
        # A depthwise layer does too little work to pay for rounding its input.
        if groups == 1 and tensor in self._steps and name in self._steps:
            layer.kernel, layer.scales = self._constants[name], (1 / self._steps[name], 1 / self._steps[tensor])
        return self._add(layer)

    def _stem(self, node: onnx.NodeProto) -> Layer:
        """A 1×1 convolution of patches is a strided one of the image. It stays in float, as pixels need all 8 bits."""
        kernel, planes = self._kernel(node.input[1]), self._manifest.preprocessing.planes
        side = math.isqrt(kernel.shape[1] // planes)
        pixels = self._add(Layer("BinaryOp", [INPUT], [self._new_name()], DIVIDE_BY_WHITE)).outputs[0]
        if self._manifest.architecture.spec.get("gamma"):
            pixels = self._add(Layer("UnaryOp", [pixels], [self._new_name()], SQUARE_ROOT)).outputs[0]
        kernel = kernel.reshape(-1, side, side, planes).transpose(0, 3, 1, 2).astype(self._float)
        bias = self._constants[node.input[2]]
        return self._add(
            Convolution("Convolution", [pixels], [self._new_name()], kernel=kernel, bias=bias, stride=side)
        )

    def _predict(self, node: onnx.NodeProto, stride: int) -> None:
        """Split a level's predictor into the offsets from a cell's centre to its box's edges, and the scores."""
        inputs, kernel, bias = self._makers[node.input[0]].outputs, *(self._constants[name] for name in node.input[1:])
        to_pixels = np.array([-1, -1, 1, 1], np.float32) * CELLS_PER_UNIT * stride
        offsets = {"kernel": kernel[:4] * to_pixels[:, None, None, None], "bias": bias[:4] * to_pixels}
        self._add(Convolution("Convolution", inputs, [f"offsets{stride}"], **offsets))
        self._add(
            Convolution(
                "Convolution", inputs, [f"scores{stride}"], kernel=kernel[4:], bias=bias[4:], activation=SIGMOID
            )
        )

    def _keep_int8_between_convolutions(self) -> None:
        readers = readers_of(self._layers)
        rounding = [layer for layer in self._layers if isinstance(layer, Convolution) and layer.scales]
        wanted = {layer.inputs[0]: layer.scales[1] for layer in rounding if readers[layer.inputs[0]] == 1}
        for layer in rounding:
            if layer.outputs[0] in wanted:
                layer.scales = (*layer.scales, wanted[layer.outputs[0]])

    def _kernel(self, name: str) -> np.ndarray:
        return self._constants[name] * np.reshape(self._steps.get(name, np.float32(1)), (-1, 1, 1, 1))

    def _new_name(self) -> str:
        return f"tensor{len(self._layers)}"

    def _add(self, layer: Layer) -> Layer:
        self._layers.append(layer)
        return layer
