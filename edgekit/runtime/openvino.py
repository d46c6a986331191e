"""The OpenVINO back end, on the CPU."""

import math
import os
import threading
from contextlib import nullcontext
from typing import Any

import numpy as np

from edgekit.core.errors import EdgekitError
from edgekit.core.manifest import ONNX_KEY, Manifest
from edgekit.runtime.cores import default_threads
from edgekit.runtime.onnx_file import refuse_external_data

# Its telemetry is on by default, and reports the import itself.
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"

import openvino
from openvino import opset13 as ops

METADATA = ["framework", ONNX_KEY]
_SETTING_UP = threading.Lock()  # Two threads that make OpenVINO's first call at once deadlock in its bindings.
FIXED_SHAPES = 4  # A graph compiled for one shape runs a fifth faster, but compiling takes as long as 50 images.


class OpenVinoRunner:
    """Runs any ONNX graph with one input.

    exact: compute floats in float32. OpenVINO may otherwise choose bfloat16, which rounds box edges by 4 pixels.
    """

    runtime = "openvino"
    _has_run = False

    def __init__(self, model: bytes, source: object, threads: int | None = None, *, exact: bool = True) -> None:
        refuse_external_data(model, source)
        threads = threads or default_threads()
        # With pinning on, every model that has one thread would take the same core.
        self._settings: dict[str, object] = {"INFERENCE_NUM_THREADS": threads, "ENABLE_CPU_PINNING": False}
        self._settings |= {"INFERENCE_PRECISION_HINT": "f32"} if exact else {}
        self.source, self._core = source, openvino.Core()
        self._compiled: dict[tuple[int, ...] | None, Any] = {}
        try:
            self._graph = self._core.read_model(model)
        except RuntimeError as error:
            raise EdgekitError(f"{source} is not a usable ONNX model: {_cause(error)}") from error
        if self._graph.has_rt_info(METADATA):
            _stride_stem(self._graph)

    @property
    def manifest(self) -> Manifest | None:
        text = self._graph.get_rt_info(METADATA).astype(str) if self._graph.has_rt_info(METADATA) else None
        return None if text is None else Manifest.parse(text, self.source)

    def run(self, pixels: np.ndarray) -> list[np.ndarray]:
        try:
            with _SETTING_UP:
                # A request for each call, since threads cannot share one.
                request = self._compiled_for(pixels.shape).create_infer_request()
            with nullcontext() if self._has_run else _SETTING_UP:
                outputs = request.infer(pixels, share_inputs=True, share_outputs=True)
            self._has_run = True
        except RuntimeError as error:
            raise EdgekitError(f"{self.source} failed on an input of shape {pixels.shape}: {_cause(error)}") from error
        return list(outputs.values())

    def close(self) -> None:
        self._compiled.clear()

    def _compiled_for(self, shape: tuple[int, ...]) -> Any:
        fixed = shape if shape in self._compiled or len(self._compiled) < FIXED_SHAPES else None
        if fixed not in self._compiled:
            graph = self._graph.clone()
            if fixed:
                graph.reshape(list(fixed))
            self._compiled[fixed] = self._core.compile_model(graph, "CPU", self._settings)
        return self._compiled[fixed]


def _stride_stem(graph: Any) -> None:
    """Turn a patch stem into the strided convolution that it stands for. OpenVINO is slow to rearrange bytes."""
    (pixels,) = graph.get_parameters()
    stem = next(node for node in graph.get_ordered_ops() if node.get_type_name() == "Convolution")
    planes, (outputs, inputs, *_) = pixels.partial_shape[3].get_length(), stem.input(1).get_shape()
    if (patch := math.isqrt(inputs // planes)) > 1:
        channels_first = np.array([0, 3, 1, 2])
        image = ops.multiply(ops.transpose(ops.convert(pixels, "f32"), channels_first), np.float32(1 / 255))
        if any(node.get_type_name() == "Sqrt" for node in graph.get_ops()):  # The stem for grey photographs.
            image = ops.sqrt(image)
        kernel = ops.reshape(stem.input_value(1), np.array([outputs, patch, patch, planes]), special_zero=False)
        strided = ops.convolution(image, ops.transpose(kernel, channels_first), [patch] * 2, [0, 0], [0, 0], [1, 1])
        stem.output(0).replace(strided.output(0))


def _cause(error: RuntimeError) -> str:
    """The lines before the last are a trace of OpenVINO's own source."""
    return str(error).strip().rpartition("\n")[2]
