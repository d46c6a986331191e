"""Float16 for the convolutions, float32 for what follows them."""

import numpy as np
import onnx
from onnx import TensorProto, helper

from edgekit.runtime.graph import Rewrite, constants_of, inputs_of, leading_to

FIRST_INPUT_ONLY = ("Resize", "Upsample")  # Their scales must stay float32.


def to_half(model: onnx.ModelProto) -> onnx.ModelProto:
    """Return a float32 model with everything up to its last convolutions in float16.

    Box decoding stays as it is: beyond 2048, float16 cannot even count whole pixels.
    """
    typed = onnx.shape_inference.infer_shapes(model).graph
    floats = {
        t.name
        for t in (*typed.input, *typed.value_info, *typed.output)
        if t.type.tensor_type.elem_type == TensorProto.FLOAT
    }
    floats |= {tensor.name for tensor in typed.initializer if tensor.data_type == TensorProto.FLOAT}
    body, constants = leading_to(model, "Conv"), constants_of(model)
    outputs = {tensor.name for tensor in model.graph.output}
    rewrite = Rewrite(model)
    # A tensor X is named X in float32 and X.half in float16. Each form is made when first needed.
    made = {*constants, *(tensor.name for tensor in inputs_of(model))}

    def as_float16(name: str) -> str:
        if (half := f"{name}.half") not in made:
            made.add(half)
            if name in constants:
                return rewrite.constant(half, constants[name].clip(-65504, 65504).astype(np.float16))
            rewrite.add("Cast", [name], half, to=TensorProto.FLOAT16)
        return half

    def as_float32(name: str) -> str:
        if name in floats and name not in made:
            made.add(rewrite.add("Cast", [f"{name}.half"], name, to=TensorProto.FLOAT))
        return name

    for node in model.graph.node:
        if body.isdisjoint(node.output) or floats.isdisjoint(node.input) or node.op_type == "Cast":
            rewrite.keep(node, [as_float32(name) for name in node.input])
            made.update(node.output)
            continue
        halved = node.input[:1] if node.op_type in FIRST_INPUT_ONLY else node.input
        inputs = [as_float16(name) if name in floats and name in halved else as_float32(name) for name in node.input]
        half_node = helper.make_node(
            node.op_type, [], [f"{n}.half" if n in floats else n for n in node.output], node.name
        )
        half_node.attribute.extend(node.attribute)
        rewrite.keep(half_node, inputs)
        made.update(half_node.output)
    for name in sorted(outputs):
        as_float32(name)
    return rewrite.finish()
