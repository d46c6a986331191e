"""Objects' shapes: polygons as they are labelled, and small grids as they are predicted."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from PIL import Image

Polygon = tuple[float, ...]  # x, y, x, y, ... in pixels.
Outline = tuple[Polygon, ...]  # The parts of one object; none if it has only a box.
RunLengths = dict[str, Any]  # COCO's encoding of a mask.


def hull(outline: Outline) -> list[float]:
    """Return the box around an outline."""
    points = np.concatenate(outline).reshape(-1, 2)
    return [*points.min(axis=0).tolist(), *points.max(axis=0).tolist()]


def box_around_runs(runs: RunLengths) -> list[float]:
    coco = _coco()
    packed = coco.frPyObjects(runs, *runs["size"]) if isinstance(runs["counts"], list) else runs
    x, y, width, height = coco.toBbox(packed).tolist()
    return [x, y, x + width, y + height]


def filled(outline: Sequence[Sequence[float]], size: tuple[int, int]) -> RunLengths:
    coco, (width, height) = _coco(), size
    return coco.merge(coco.frPyObjects([list(polygon) for polygon in outline], height, width))


def mask_of(outline: Sequence[Sequence[float]], size: tuple[int, int]) -> np.ndarray:
    """Return an (H, W) bool picture of an outline."""
    return _coco().decode(filled(outline, size)).astype(bool)


def grid_over(outline: Outline, frame: np.ndarray, side: int) -> np.ndarray:
    """Return a (side, side) bool picture of the outline within the box `frame`."""
    if not outline:
        return np.zeros((side, side), bool)
    scale = side / (frame[2:] - frame[:2])
    moved = [((np.reshape(polygon, (-1, 2)) - frame[:2]) * scale).ravel().tolist() for polygon in outline]
    return mask_of(moved, (side, side))


@dataclass(frozen=True)
class Masks:
    """`masks[i]` is an (H, W) bool picture of one detection, made when asked for: a board's worth is large."""

    grids: np.ndarray  # (N, S, S) probabilities.
    frames: np.ndarray  # (N, 4), the boxes that they are stretched over.
    size: tuple[int, int]  # Width and height of the image.

    def __len__(self) -> int:
        return len(self.grids)

    def __getitem__(self, index: int) -> np.ndarray:
        left, top, right, bottom = np.rint(self.frames[index]).astype(int).tolist()
        stretched = Image.fromarray(self.grids[index]).resize(
            (max(1, right - left), max(1, bottom - top)), Image.Resampling.BILINEAR
        )
        whole = np.zeros(self.size[::-1], bool, order="F")  # COCO's runs go down the columns.
        window = whole[top:bottom, left:right]
        window[:] = np.asarray(stretched)[: window.shape[0], : window.shape[1]] >= 0.5
        return whole

    def __iter__(self) -> Iterator[np.ndarray]:
        return map(self.__getitem__, range(len(self)))

    def select(self, chosen: np.ndarray) -> "Masks":
        return replace(self, grids=self.grids[chosen], frames=self.frames[chosen])

    def encoded(self, index: int) -> RunLengths:
        runs = _coco().encode(self[index].view(np.uint8))
        return {"size": list(runs["size"]), "counts": runs["counts"].decode()}


def _coco() -> Any:
    from faster_coco_eval.core import mask  # Late, so that predicting boxes does not pay for it.

    return mask
