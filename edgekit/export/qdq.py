"""Other forms of our INT8 graph, and a check of anyone's.

We export uint8 activations, the form that ONNX Runtime fuses. The scales in that graph are the one table
from which TensorRT's signed form is derived.
"""

import numpy as np
import onnx
from onnx import TensorProto

from edgekit.core.errors import EdgekitError
from edgekit.runtime.graph import QDQ, Rewrite, constants_of
from edgekit.runtime.runner import INPUT

INT8_PEAK, UINT8_PEAK = 127, 255
WEIGHT_AXIS = {"Conv": 0, "ConvTranspose": 1}  # That of the output channels.


def with_float_pixels(model: onnx.ModelProto) -> onnx.ModelProto:
    """Cast the input before anything else, since TensorRT computes nothing in uint8."""
    if any(f"{INPUT}.float" in node.output for node in model.graph.node):
        return model
    rounded = {node.output[0] for node in model.graph.node if node.op_type == "QuantizeLinear"}
    constants = constants_of(model)
    rewrite = Rewrite(model)
    pixels = rewrite.add("Cast", [INPUT], f"{INPUT}.float", to=TensorProto.FLOAT)
    for node in model.graph.node:
        inputs = [pixels if name == INPUT else name for name in node.input]
        if node.op_type == "DequantizeLinear" and inputs[0] not in rounded and inputs[0] not in constants:
            scaled = rewrite.add("Mul", inputs[:2], f"{inputs[0]}.scaled")
            inputs[0] = rewrite.add("QuantizeLinear", [scaled, *inputs[1:]], f"{inputs[0]}.rounded")
        rewrite.keep(node, inputs)
    return rewrite.finish()


def to_signed(model: onnx.ModelProto) -> onnx.ModelProto:
    """Give each uint8 activation the int8 scale, with zero point 0, that reaches the same peak."""
    constants = constants_of(model)
    rewrite = Rewrite(model)
    for node in model.graph.node:
        inputs = list(node.input)
        if node.op_type in QDQ and constants[inputs[2]].dtype == np.uint8:
            peak = constants[inputs[1]] * (UINT8_PEAK - int(constants[inputs[2]]))
            inputs[1] = rewrite.constant(f"{inputs[1]}.{inputs[2]}.signed", np.asarray(peak / INT8_PEAK, np.float32))
            inputs[2] = rewrite.constant("signed_zero", np.zeros((), np.int8))
        rewrite.keep(node, inputs)
    return rewrite.finish()


def without_qdq(model: onnx.ModelProto) -> onnx.ModelProto:
    """Return the float32 graph with the INT8 one's rounded weights. Its pixels must be floats already."""
    constants = constants_of(model)
    rewrite = Rewrite(model)
    unrounded: dict[str, str] = {}
    for node in model.graph.node:
        inputs = [unrounded.get(name, name) for name in node.input]
        if node.op_type not in QDQ:
            rewrite.keep(node, inputs)
        elif inputs[0] in constants:
            rewrite.constant(node.output[0], constants[inputs[0]] * constants[inputs[1]].reshape(-1, 1, 1, 1))
        else:
            unrounded[node.output[0]] = inputs[0]
    return rewrite.finish()


def check_for_tensorrt(model: onnx.ModelProto, source: object) -> None:
    """Refuse Q/DQ that TensorRT would reject or, worse, build into a wrong engine."""
    constants = constants_of(model)
    readers = {name: node for node in model.graph.node for name in node.input[1:2]}
    for node in model.graph.node:
        if fault := _fault(node, constants, readers.get(node.output[0])):
            raise EdgekitError(
                f"{source}: node {node.name or node.output[0]!r} {fault}. TensorRT needs Q/DQ pairs in "
                "int8 with zero point 0, as NVIDIA ModelOpt writes them"
            )


def _fault(node: onnx.NodeProto, constants: dict[str, np.ndarray], reader: onnx.NodeProto | None) -> str | None:
    if node.op_type.startswith(("QLinear", "DynamicQuantize")) or node.op_type.endswith("Integer"):
        return f"is a {node.op_type}, which only CPU runtimes have"
    if node.op_type not in QDQ:
        return None
    attributes = {entry.name: entry.i for entry in node.attribute}
    data, scale, zero_point = (constants.get(name) for name in [*node.input, ""][:3])
    if scale is None or (zero_point is None and any(node.input[2:])):
        return "has a scale or zero point that is not a constant"
    if node.op_type == "QuantizeLinear":  # With no zero point, ONNX makes it uint8.
        unstated = onnx.helper.tensor_dtype_to_np_dtype(attributes.get("output_dtype") or TensorProto.UINT8)
    else:
        unstated = np.dtype(np.int8) if data is None else data.dtype
    dtype = unstated if zero_point is None else zero_point.dtype
    if dtype == np.uint8:
        return "is uint8, which TensorRT reads as int8, clipping the upper half of its range"
    if dtype != np.int8:
        return f"is {dtype} (a bias must stay in float)"
    if zero_point is not None and zero_point.any():
        return "has a zero point that is not 0"
    if not (np.isfinite(scale) & (scale > 0)).all():
        return "has a scale that is not positive"
    if scale.size > 1 and reader is not None and reader.op_type in WEIGHT_AXIS:
        axis, wanted = attributes.get("axis", 1), WEIGHT_AXIS[reader.op_type]
        if axis not in (wanted, wanted - (4 if data is None else data.ndim)):
            return f"scales its weights along axis {axis}, not along the output channels, axis {wanted}"
    return None
