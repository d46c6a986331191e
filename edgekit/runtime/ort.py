"""The ONNX Runtime back end, on the CPU."""

import os
import platform
from pathlib import Path

import numpy as np

from edgekit.core.errors import EdgekitError, reading
from edgekit.core.manifest import ONNX_KEY, Manifest
from edgekit.runtime.cores import default_threads
from edgekit.runtime.onnx_file import refuse_external_data

# Its telemetry is on by default, and starts before any switch in its API can be reached.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
ERRORS_ONLY = 3
CPUS = Path("/sys/devices/system/cpu")


class OrtRunner:
    """Runs any ONNX graph with one input."""

    runtime = "onnxruntime"

    def __init__(self, model: bytes, source: object, threads: int | None = None) -> None:
        refuse_external_data(model, source)
        _refuse_offline_cores()
        import onnxruntime  # Late, so that a device which runs only engines never loads it.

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


def _refuse_offline_cores() -> None:
    """On ARM, ONNX Runtime may abort the whole process if a core is offline, as in a Jetson's low-power modes."""
    if platform.machine() != "aarch64" or not (CPUS / "online").exists():
        return
    online, present = ((CPUS / name).read_text().strip() for name in ("online", "present"))
    if online != present:
        raise EdgekitError(
            f"ONNX Runtime cannot start while only cores {online} of {present} are switched on. Choose a power mode "
            "that uses all of them, with sudo nvpmodel -m N. An engine that is already built runs in any mode"
        )
