"""An exported detector as a teacher, whoever made it. It offers boxes and scores, but no features."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from edgekit.core.boxes import centres
from edgekit.core.files import read_bytes, sha256, write_atomically
from edgekit.core.manifest import Preprocessing
from edgekit.data import Dataset
from edgekit.foreign.describe import fix_input_size
from edgekit.nn.detector import Knowledge
from edgekit.nn.levels import levels_for
from edgekit.nn.render import rendered
from edgekit.runtime.graph import read_onnx, set_manifest
from edgekit.runtime.predictor import Predictor
from edgekit.runtime.preprocess import Frame

FAMILY = "onnx"  # By which its recipes are named.
MARGIN = 16  # Pixels of repeated border around each crop, since traces that end at a seam would pass for defects.


class OnnxTeacher:
    """preprocessing: the student's."""

    context = 0
    is_trained = True

    def __init__(self, file: Path, predictor: Predictor, dataset: Dataset, preprocessing: Preprocessing) -> None:
        self._file, self._predictor, self._usual_size = file, predictor, preprocessing.usual_size
        self._levels = levels_for(np.concatenate([each.boxes for each in dataset.split("train")]) / preprocessing.scale)
        self.manifest = predictor.manifest.changed(
            architecture=predictor.manifest.architecture.model_copy(update={"family": FAMILY}),
            preprocessing=preprocessing.model_copy(update={"multiple": max(self._levels)}),
            weights_sha256=sha256(read_bytes(file)),
        )

    def predictor(self) -> Predictor:
        return self._predictor

    def knowledge(self, pixels: Tensor) -> Knowledge:
        """The network scales whatever it gets to one size, so crops are joined into pictures of the usual size."""
        crops, side = pixels.cpu().numpy(), pixels.shape[1]
        grid = np.maximum(np.array(self._usual_size) // (side + 2 * MARGIN), 1)
        cell = np.maximum(self._usual_size // grid, side)
        before, count = (cell - side) // 2, grid.prod()
        cells = np.pad(crops, [(0, 0), *np.column_stack([before, cell - side - before])[::-1], (0, 0)], mode="edge")
        corners = np.indices(grid[::-1])[::-1].reshape(2, -1).T * cell + before

        boxes, scores = [], []
        for start in range(0, len(cells), count):
            shown = cells.take(range(start, start + count), axis=0, mode="wrap")
            picture = np.vstack([np.hstack(list(row)) for row in np.split(shown, grid[1])])
            every_box, every_score, *_ = self._predictor.run(Frame(picture, picture.shape[1::-1]))
            for corner in corners[: len(cells) - start]:
                moved = (every_box - np.tile(corner, 2)).astype(np.float32)
                inside = (np.abs(centres(moved) - side / 2) < side / 2).all(axis=1)
                boxes.append(torch.from_numpy(moved[inside].clip(0, side)).to(pixels.device))
                scores.append(torch.from_numpy(every_score[inside]).to(pixels.device))
        maps = {stride: pixels[:, None, ::stride, ::stride, 0] for stride in self._levels}
        return rendered(maps, self._levels, boxes, scores)._replace(features={})

    def save(self, file: Path) -> None:
        """Write a copy that is used as this teacher is, and that can be timed without knowing more about it."""
        model = read_onnx(self._file)
        if self._predictor.manifest.is_foreign:
            fix_input_size(model, self._file)
        set_manifest(model, self._predictor.manifest)
        write_atomically(file, model.SerializeToString())
