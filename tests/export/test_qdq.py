import numpy as np
import pytest
from onnx import helper, numpy_helper

from edgekit import EdgekitError
from edgekit.export.convert import convert
from edgekit.runtime.graph import QDQ, constants_of, read_onnx
from tests.helpers import foreign_model


def modelopt_style(*, as_nodes=False, axis=0, zero="zero", **changes):
    """Q/DQ pairs on a convolution's input and float weights. pytorch-quantization writes constants as nodes."""
    constants = {
        "w": np.ones((3, 3, 1, 1), "f"),
        "scale": np.float32(0.1),
        "zero": np.int8(0),
        "scales": np.full(3, 0.1, "f"),
        "zeros": np.zeros(3, np.int8),
    } | changes
    nodes = [
        helper.make_node("QuantizeLinear", ["x", "scale", zero], ["xq"], "quantize"),
        helper.make_node("DequantizeLinear", ["xq", "scale", zero], ["xd"]),
        helper.make_node("QuantizeLinear", ["w", "scales", "zeros"], ["wq"], axis=axis),
        helper.make_node("DequantizeLinear", ["wq", "scales", "zeros"], ["wd"], axis=axis),
        helper.make_node("Conv", ["xd", "wd"], ["y"]),
    ]
    if as_nodes:
        for name in ("scale", "zero", "scales", "zeros"):
            value = numpy_helper.from_array(np.asarray(constants.pop(name)))
            nodes.insert(0, helper.make_node("Constant", [], [name], value=value))
    return foreign_model(nodes, constants)


@pytest.mark.parametrize("as_nodes", [False, True])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"zero": "u", "u": np.uint8(0)}, "'quantize' is uint8"),
        ({"zero": ""}, "'quantize' is uint8"),
        ({"zero": "z", "z": np.int8(3)}, "zero point that is not 0"),
        ({"zeros": np.zeros(3, np.int32)}, "bias must stay in float"),
        ({"scales": np.array([1, 0, 1], "f")}, "not positive"),
        ({"axis": 1}, "along axis 1"),
    ],
)
def test_what_tensorrt_would_misread_is_refused(change, message, as_nodes):
    with pytest.raises(EdgekitError, match=f"theirs.onnx.*{message}"):
        convert(modelopt_style(as_nodes=as_nodes, **change), "int8", "theirs.onnx", for_tensorrt=True)


def test_the_signed_form_reaches_the_same_peaks(int8_onnx):
    def peaks(model):
        constants = constants_of(model)
        found = {
            node.output[0]: [constants[name] for name in node.input[1:]]
            for node in model.graph.node
            if node.op_type in QDQ
        }
        return {name: scale * (np.iinfo(zero.dtype).max - zero.astype(int)) for name, (scale, zero) in found.items()}

    unsigned = read_onnx(int8_onnx)
    signed = convert(unsigned, "int8", "", for_tensorrt=True)
    assert all(value.dtype != np.uint8 for value in constants_of(signed).values())
    after = peaks(signed)
    for name, peak in peaks(unsigned).items():
        assert np.allclose(after[name], peak)
    assert convert(signed, "int8", "", for_tensorrt=True) == signed
