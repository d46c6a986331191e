"""Reading and editing ONNX graphs, without PyTorch."""

import copy
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import helper, numpy_helper

from edgekit.core.errors import EdgekitError, reading
from edgekit.core.files import read_bytes
from edgekit.core.manifest import FOREIGN_KEY, ONNX_KEY, Manifest, Precision
from edgekit.runtime.onnx_file import parts_of, refuse_external_data

QDQ = ("QuantizeLinear", "DequantizeLinear")


def read_onnx(path: Path) -> onnx.ModelProto:
    return parse_onnx(read_bytes(path), path)


def parse_onnx(content: bytes, source: object) -> onnx.ModelProto:
    refuse_external_data(content, source)
    with reading(f"{source} is not a usable ONNX model", DecodeError):
        model = onnx.load_from_string(content)
        if not model.graph.node:
            raise ValueError("it holds no graph")
    return model


def metadata_of(model: onnx.ModelProto) -> dict[str, str]:
    return {entry.key: entry.value for entry in model.metadata_props}


def manifest_of(model: onnx.ModelProto, source: object) -> Manifest | None:
    """Return the manifest, or None for a file that edgekit did not make."""
    text = metadata_of(model).get(ONNX_KEY)
    return None if text is None else Manifest.parse(text, source)


def set_manifest(model: onnx.ModelProto, manifest: Manifest) -> None:
    """A foreign model keeps its own metadata, so that the tool that made it can still run it."""
    text = manifest.model_dump_json()
    helper.set_model_props(model, metadata_of(model) | {FOREIGN_KEY: text} if manifest.is_foreign else {ONNX_KEY: text})


def strip_debug_info(model: onnx.ModelProto) -> None:
    """Drop the stack traces that exporters leave, which hold paths of the machine that they ran on."""
    for part in list(parts_of(model))[1:]:  # The model's own metadata holds the manifest, and stays.
        for field in {"doc_string", "metadata_props"} & set(part.DESCRIPTOR.fields_by_name):
            part.ClearField(field)


def precision_of(model: onnx.ModelProto) -> Precision:
    if any(node.op_type in QDQ or node.op_type.startswith("QLinear") for node in model.graph.node):
        return "int8"
    halves = any(tensor.data_type == onnx.TensorProto.FLOAT16 for tensor in model.graph.initializer)
    return "fp16" if halves else "fp32"


def inputs_of(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    """Return the inputs to be fed. Older exporters list the weights as inputs too."""
    weights = {tensor.name for tensor in model.graph.initializer}
    return [tensor for tensor in model.graph.input if tensor.name not in weights]


def shape_of(tensor: onnx.ValueInfoProto) -> list[int]:
    """Return the axes' lengths, with -1 for a dynamic axis."""
    return [axis.dim_value if axis.dim_value > 0 else -1 for axis in tensor.type.tensor_type.shape.dim]


def dtype_of(tensor: onnx.ValueInfoProto) -> np.dtype:
    return helper.tensor_dtype_to_np_dtype(tensor.type.tensor_type.elem_type or onnx.TensorProto.FLOAT)


def concrete_shape(free: Sequence[int], batch: int, size: tuple[int, int]) -> tuple[int, ...]:
    """Fill an input's dynamic axes: the first with `batch`, the last two of the others with height and width."""
    sides = list(size)
    shape = [batch if axis == 0 and length < 0 else length for axis, length in enumerate(free)]
    for axis in reversed(range(len(shape))):
        if shape[axis] < 0:
            shape[axis] = sides.pop(0) if sides else 3  # Any other dynamic axis holds the channels.
    return tuple(shape)


def only_input(model: onnx.ModelProto, source: object) -> tuple[list[int], np.dtype]:
    """Return the shape and type of a model's one input."""
    inputs = inputs_of(model)
    if len(inputs) != 1:
        raise EdgekitError(f"{source} has {len(inputs)} inputs; edgekit runs models that take one image tensor")
    return shape_of(inputs[0]), dtype_of(inputs[0])


def random_input(shape: Sequence[int], dtype: np.dtype) -> np.ndarray:
    """Return noise in the range usual for pixels of that type."""
    noise = np.random.default_rng(0).random(shape, np.float32)
    return (noise * 255 if dtype.kind in "iu" else noise).astype(dtype)


def constants_of(model: onnx.ModelProto) -> dict[str, np.ndarray]:
    """Return the tensors whose values are in the file, however the exporter spelled them."""
    values = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    for node in model.graph.node:
        if node.op_type == "Constant":
            value = helper.get_attribute_value(node.attribute[0])
            values[node.output[0]] = (
                numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.array(value)
            )
        elif node.op_type == "Identity" and node.input[0] in values:
            values[node.output[0]] = values[node.input[0]]
        elif node.op_type == "Cast" and node.input[0] in values:
            dtype = helper.tensor_dtype_to_np_dtype(helper.get_node_attr_value(node, "to"))
            values[node.output[0]] = values[node.input[0]].astype(dtype)
    return values


def leading_to(model: onnx.ModelProto, op_type: str) -> set[str]:
    """Return the tensors that nodes of a type compute, and all those that they are computed from."""
    needed: set[str] = set()
    for node in reversed(model.graph.node):
        if node.op_type == op_type or needed.intersection(node.output):
            needed.update(node.input, node.output)
    return needed


class Rewrite:
    """A copy of a model, to be filled again node by node."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self._model = copy.deepcopy(model)
        self._model.graph.ClearField("node")
        self._model.graph.ClearField("value_info")
        self._constants = {tensor.name: tensor for tensor in model.graph.initializer}

    def constant(self, name: str, value: np.ndarray) -> str:
        self._constants[name] = numpy_helper.from_array(np.asarray(value), name)
        return name

    def add(self, op_type: str, inputs: Sequence[str], output: str, **attributes: int) -> str:
        node = helper.make_node(op_type, list(inputs), [output], f"{op_type}_{output}", None, None, None, **attributes)
        self._model.graph.node.append(node)
        return output

    def keep(self, node: onnx.NodeProto, inputs: Sequence[str]) -> None:
        self._model.graph.node.append(node)
        self._model.graph.node[-1].input[:] = inputs

    def finish(self) -> onnx.ModelProto:
        graph = self._model.graph
        used = {name for node in graph.node for name in node.input}
        graph.ClearField("initializer")
        graph.initializer.extend(tensor for name, tensor in self._constants.items() if name in used)
        fed = [tensor for tensor in graph.input if tensor.name not in self._constants]
        graph.ClearField("input")
        graph.input.extend(fed)
        return self._model
