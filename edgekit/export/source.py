"""What an export starts from, and is checked against."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from edgekit.core.errors import EdgekitError, needs_extra
from edgekit.core.files import sha256
from edgekit.core.images import pad, tiled, to_pixels
from edgekit.core.manifest import Precision
from edgekit.export.parity import check_output_parity, check_parity
from edgekit.loading import open_model, runtime_for
from edgekit.runtime.engine_file import Header
from edgekit.runtime.graph import concrete_shape, only_input, precision_of, random_input, read_onnx, strip_debug_info
from edgekit.runtime.ncnn_file import NcnnHeader
from edgekit.runtime.runner import Runner
from edgekit.synth.generate import example_board

PROBE_SIZE = (256, 256)
MAX_PROBES = 8
FINEST_FIRST = ("fp32", "fp16", "int8")


class Source:
    """A checkpoint or an ONNX file. `images` are real ones to compare on, if there are any."""

    def __init__(self, path: Path, images: Sequence[Path] = ()) -> None:
        self.path, self._images = path, images[:MAX_PROBES]
        if kind := {"tensorrt": "an engine", "ncnn": "an NCNN model"}.get(runtime_for(path)):
            raise EdgekitError(f"{path} is {kind}; export from its ONNX file or checkpoint")
        self.runner, self.manifest, content = open_model(path, on_cpu=True)
        if isinstance(content, bytes):
            self.graph, self.sha256 = read_onnx(path), sha256(content)
            strip_debug_info(self.graph)
        else:
            with needs_extra("train"):
                from edgekit.export.to_onnx import to_onnx
            assert not isinstance(content, Header | NcnnHeader)
            self.graph, self.sha256 = to_onnx(content), content.manifest.weights_sha256
        self.precision = precision_of(self.graph)
        self.axes, self.dtype = only_input(self.graph, path)

    def compare(self, exported: Runner, precision: Precision, name: object, size: tuple[int, int] | None = None) -> str:
        """Return in words how far `exported` is from this model, or raise `GateError` if that is too far."""
        coarser = max(precision, self.precision, key=FINEST_FIRST.index)
        if self.manifest is None:
            noise = random_input(concrete_shape(self.axes, 1, size or PROBE_SIZE), self.dtype)
            return f"outputs by {check_output_parity(self.runner, exported, noise, coarser, name):.2%}"
        wanted = self.manifest.preprocessing
        images = [to_pixels(image, wanted.channels) for image in self._images or _generated_boards()]
        # The image stands in for its own golden board: only the arithmetic is being compared.
        planes = (np.tile(tiled(image, size) if size else image, wanted.planes // wanted.channels) for image in images)
        probes = [pad(pixels, wanted.multiple)[None] for pixels in planes]
        return str(check_parity(self.runner, exported, probes, coarser, name, real=bool(self._images)))

    def close(self) -> None:
        self.runner.close()


def _generated_boards() -> list[np.ndarray]:
    """Return a board as a camera sees it, and in black and white."""
    board = tiled(example_board(), PROBE_SIZE)
    return [board, np.where(to_pixels(board, 1) > 110, 0, 255).astype(np.uint8)]
