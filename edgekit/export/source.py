"""What an export starts from, and is checked against."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx

from edgekit.core.errors import EdgekitError, needs_extra
from edgekit.core.files import sha256
from edgekit.core.images import pad, tiled, to_pixels
from edgekit.core.manifest import Precision
from edgekit.export.graph import concrete_shape, manifest_of, only_input, precision_of, random_input, read_onnx
from edgekit.export.parity import check_foreign_parity, check_parity
from edgekit.loading import runtime_for
from edgekit.runtime.ort import OrtRunner
from edgekit.runtime.runner import Runner
from edgekit.synth.generate import example_board

PROBE_SIZE = (256, 256)
MOST_PROBES = 8
COARSENESS = ("fp32", "fp16", "int8")


class Source:
    """A checkpoint or an ONNX file. `images` are real ones to compare on, if there are any."""

    runner: Runner
    graph: onnx.ModelProto

    def __init__(self, path: Path, images: Sequence[Path] = ()) -> None:
        self.path, self._images = path, images[:MOST_PROBES]
        match runtime_for(path):
            case "tensorrt":
                raise EdgekitError(f"{path} is an engine; export from its ONNX file or checkpoint")
            case "pytorch":
                with needs_extra("train"):
                    from edgekit.checkpoint import Checkpoint
                    from edgekit.export.to_onnx import to_onnx
                checkpoint = Checkpoint.load(path)
                self.graph, self.runner = to_onnx(checkpoint), checkpoint.predictor(on_cpu=True).runner
                self.sha256 = checkpoint.manifest.weights_sha256
            case _:
                self.graph = read_onnx(path)
                self.runner = OrtRunner(self.graph.SerializeToString(), path)
                self.sha256 = sha256(path.read_bytes())
        self.manifest = manifest_of(self.graph, path)
        self.precision = precision_of(self.graph)
        self.axes, self.dtype = only_input(self.graph, path)

    def compare(self, exported: Runner, precision: Precision, name: object, size: tuple[int, int] | None = None) -> str:
        """Raise `GateError` unless `exported` answers as this does, at `size` if given. Say how near it is."""
        coarser = max(precision, self.precision, key=COARSENESS.index)
        if self.manifest is None:
            noise = random_input(concrete_shape(self.axes, 1, size or PROBE_SIZE), self.dtype)
            return f"outputs by {check_foreign_parity(self.runner, exported, noise, coarser, name):.2%}"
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
