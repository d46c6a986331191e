"""The ONNX Runtime back end, on the CPU."""

import os

import numpy as np

from edgekit.core.errors import EdgekitError, reading
from edgekit.core.manifest import ONNX_KEY, Manifest
from edgekit.runtime.cores import default_threads
from edgekit.runtime.onnx_file import refuse_external_data

# Its telemetry is on by default, and starts before any switch in its API can be reached.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

ERRORS_ONLY = 3


class OrtRunner:
    """Runs any ONNX graph with one input."""

    runtime = "onnxruntime"

    def __init__(self, model: bytes, source: object, threads: int | None = None) -> None:
        refuse_external_data(model, source)
        onnxruntime.disable_telemetry_events()  # In case the program imported it before edgekit.
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads or default_threads()
        options.log_severity_level = ERRORS_ONLY
        # Idle threads would otherwise spin on, taking cores from NMS and from other models.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self.source = source
        try:
            self.session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
            self._input = self.session.get_inputs()[0].name
        except Exception as error:  # Its error types share no base class.
            raise EdgekitError(f"{source} is not a usable ONNX model: {error}") from error

    @property
    def manifest(self) -> Manifest | None:
        with reading(f"{self.source}: damaged manifest"):
            text = self.session.get_modelmeta().custom_metadata_map.get(ONNX_KEY)
        return None if text is None else Manifest.parse(text, self.source)

    def run(self, pixels: np.ndarray) -> list[np.ndarray]:
        try:
            return self.session.run(None, {self._input: pixels})
        except Exception as error:
            raise EdgekitError(f"{self.source} failed on an input of shape {pixels.shape}: {error}") from error

    def close(self) -> None:
        self.session = None
