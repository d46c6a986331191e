"""NCNN's own format: a text file of layers, whose settings are numbered, and a binary file of their weights."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

MAGIC = 7767517
TAGS = {"float32": 0, "float16": 0x01306B47, "int8": 0x000D4B38}  # Each kernel begins with that of its type.
NO_ACTIVATION, RELU, SIGMOID = 0, 1, 4
FLOAT_OUTPUT, INT8_OUTPUT = 2, 102

Settings = dict[int, int | float]


@dataclass
class Layer:
    kind: str
    inputs: list[str]
    outputs: list[str]
    settings: Settings = field(default_factory=dict)

    def parameters(self) -> tuple[Settings, bytes]:
        return self.settings, b""


@dataclass(kw_only=True)
class Convolution(Layer):
    kernel: np.ndarray  # (outputs, inputs / groups, height, width), in the type in which it is stored.
    bias: np.ndarray
    stride: int = 1
    padding: Sequence[int] = (0, 0)  # Above and to the left.
    groups: int = 1
    activation: int = NO_ACTIVATION
    # An INT8 layer's scales are the whole numbers to a unit: of each filter, of its input, and of an INT8 output.
    scales: Sequence[np.ndarray | float] = ()

    def parameters(self) -> tuple[Settings, bytes]:
        outputs, _, height, width = self.kernel.shape
        settings: Settings = {0: outputs, 1: width, 11: height, 3: self.stride, 5: 1, 6: self.kernel.size}
        settings |= {14: self.padding[0], 4: self.padding[1], 9: self.activation}
        if self.groups > 1:
            settings[7] = self.groups
        if self.scales:
            settings[8] = INT8_OUTPUT if len(self.scales) == 3 else FLOAT_OUTPUT
        kernel = np.uint32(TAGS[self.kernel.dtype.name]).tobytes() + self.kernel.tobytes()
        floats = np.hstack([self.bias, *self.scales]).astype(np.float32)
        return settings, kernel + bytes(-len(kernel) % 4) + floats.tobytes()


def readers_of(layers: Sequence[Layer]) -> Counter[str]:
    return Counter(name for layer in layers for name in layer.inputs)


def serialised(layers: Sequence[Layer]) -> tuple[bytes, bytes]:
    """Return the two files. NCNN lets only one layer read a tensor, so any other reader gets a copy of its name."""
    readers, read, lines, weights = readers_of(layers), Counter[str](), [], []
    for layer in layers:
        inputs = []
        for name in layer.inputs:
            inputs.append(f"{name}.{read[name]}" if readers[name] > 1 else name)
            read[name] += 1
        settings, own = layer.parameters()
        lines.append(Layer(layer.kind, inputs, layer.outputs, settings))
        weights.append(own)
        shared = (name for name in layer.outputs if readers[name] > 1)
        lines += [Layer("Split", [name], [f"{name}.{copy}" for copy in range(readers[name])]) for name in shared]
    text = [f"{MAGIC}\n{len(lines)} {sum(len(line.outputs) for line in lines)}\n"]
    for number, line in enumerate(lines):
        words = [line.kind, f"layer{number}", len(line.inputs), len(line.outputs), *line.inputs, *line.outputs]
        text.append(" ".join([*map(str, words), *(f"{key}={value}" for key, value in line.settings.items())]) + "\n")
    return "".join(text).encode(), b"".join(weights)
