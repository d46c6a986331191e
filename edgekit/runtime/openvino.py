"""The OpenVINO back end, on the CPU."""

import os

import numpy as np

from edgekit.core.errors import EdgekitError
from edgekit.core.manifest import ONNX_KEY, Manifest

# Its telemetry is on by default, and reports the import itself.
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"

import openvino

METADATA = ["framework", ONNX_KEY]


class OpenVinoRunner:
    """Runs any ONNX graph with one input.

    exact: compute floats in float32. OpenVINO's own choice may be bfloat16, in which 640 is followed by 644.
    """

    runtime = "openvino"

    def __init__(self, model: bytes, source: object, threads: int | None = None, *, exact: bool = True) -> None:
        # Pinned, every model with one thread would take the same core.
        settings: dict[str, object] = {"INFERENCE_NUM_THREADS": threads or 0, "ENABLE_CPU_PINNING": False}
        settings |= {"INFERENCE_PRECISION_HINT": "f32"} if exact else {}
        self.source, core = source, openvino.Core()
        try:
            graph = core.read_model(model)
            self._compiled = core.compile_model(graph, "CPU", settings)
        except RuntimeError as error:
            raise EdgekitError(f"{source} is not a usable ONNX model: {_cause(error)}") from error
        self._manifest = graph.get_rt_info(METADATA).astype(str) if graph.has_rt_info(METADATA) else None

    @property
    def manifest(self) -> Manifest:
        return Manifest.of_onnx(self._manifest, self.source)

    def run(self, pixels: np.ndarray) -> list[np.ndarray]:
        try:
            # A request for each call, since threads cannot share one.
            outputs = self._compiled.create_infer_request().infer(pixels, share_inputs=True, share_outputs=True)
        except RuntimeError as error:
            raise EdgekitError(f"{self.source} failed on an input of shape {pixels.shape}: {_cause(error)}") from error
        return list(outputs.values())

    def close(self) -> None:
        self._compiled = None


def _cause(error: RuntimeError) -> str:
    """The lines before the last are a trace of OpenVINO's own source."""
    return str(error).strip().rpartition("\n")[2]
