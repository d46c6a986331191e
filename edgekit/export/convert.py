"""Taking an ONNX model to another precision, or to the form that TensorRT reads."""

import copy

import onnx

from edgekit.core.errors import EdgekitError
from edgekit.core.manifest import Precision
from edgekit.export.half import to_half
from edgekit.export.qdq import check_for_tensorrt, to_signed, with_float_pixels, without_qdq
from edgekit.runtime.graph import manifest_of, precision_of, set_manifest


def convert(model: onnx.ModelProto, precision: Precision, source: object, *, for_tensorrt: bool) -> onnx.ModelProto:
    manifest, current = manifest_of(model, source), precision_of(model)
    if precision == "int8" and current != "int8":
        raise EdgekitError(f"{source} has not been quantized to INT8. First run: edgekit quantize CKPT DATA --out DIR")
    if current != precision and (current == "fp16" or (current == "int8" and not manifest)):
        raise EdgekitError(f"{source} is {current} and cannot be made {precision}; start from the float32 model")

    model = copy.deepcopy(model)
    dequantize = current == "int8" and precision != "int8"
    if manifest and (for_tensorrt or dequantize):
        model = with_float_pixels(model)
    if dequantize:
        model = without_qdq(model)
    if precision == "fp16" and current != "fp16":
        model = to_half(model)
    if for_tensorrt:
        model = to_signed(model) if manifest else model
        check_for_tensorrt(model, source)
    if manifest:
        set_manifest(model, manifest.for_other_runtime(precision) if for_tensorrt else manifest.at(precision))
    return model
