"""Parameters and FLOPs of an ONNX graph, without PyTorch."""

import copy
import math

import numpy as np
import onnx
from onnx import TensorProto, helper

from edgekit.runtime.graph import manifest_of
from edgekit.runtime.ort import OrtRunner

COUNTED = ("Conv", "ConvTranspose", "Gemm", "MatMul", "QLinearConv")


def count_params(model: onnx.ModelProto, source: object) -> int:
    if manifest := manifest_of(model, source):
        return manifest.params
    return sum(math.prod(tensor.dims) for tensor in model.graph.initializer if tensor.data_type != TensorProto.INT64)


def count_gflops(model: onnx.ModelProto, example: np.ndarray, source: object) -> float:
    """Return the GFLOPs per image in convolutions and matrix products. A multiply-add counts as two.

    The shapes come from running the graph, since static inference loses them at a computed Reshape.
    """
    counted = [node for node in model.graph.node if node.op_type in COUNTED]
    operands = [
        (node.input[0], node.input[3 if node.op_type == "QLinearConv" else 1], node.output[0]) for node in counted
    ]
    names = list(dict.fromkeys(name for three in operands for name in three))
    if not names:
        return 0.0
    probe = copy.deepcopy(model)
    probe.graph.ClearField("output")
    for name in names:
        probe.graph.node.append(helper.make_node("Shape", [name], [f"{name}.shape"]))
        probe.graph.output.append(helper.make_tensor_value_info(f"{name}.shape", TensorProto.INT64, [None]))
    results = OrtRunner(probe.SerializeToString(), source).run(example)
    shapes = {name: result.tolist() for name, result in zip(names, results, strict=True)}
    macs = sum(_macs(node, *(shapes[name] for name in three)) for node, three in zip(counted, operands, strict=True))
    return 2 * macs / len(example) / 1e9


def _macs(node: onnx.NodeProto, data: list[int], weight: list[int], output: list[int]) -> int:
    match node.op_type:
        case "MatMul":
            return math.prod(output) * data[-1]
        case "Gemm":
            return output[0] * math.prod(weight)
        case "ConvTranspose":
            return math.prod(data) * math.prod(weight[1:])
        case _:
            return math.prod(output) * math.prod(weight[1:])
