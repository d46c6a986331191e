"""Flip and quarter-turn augmentation, applied alike to pixels, boxes and a teacher's maps."""

from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor

from edgekit.core.manifest import Symmetry
from edgekit.nn.assign import Targets
from edgekit.nn.blocks import Maps
from edgekit.nn.detector import Knowledge


class View(NamedTuple):
    """Swap x and y, then flip x, then flip y: the eight symmetries of a square."""

    swap: bool = False
    flip_x: bool = False
    flip_y: bool = False

    def apply_to_grid(self, grid: Tensor, y_axis: int) -> Tensor:
        if self.swap:
            grid = grid.transpose(y_axis, y_axis + 1)
        return grid.flip([y_axis] * self.flip_y + [y_axis + 1] * self.flip_x)

    def apply_to_boxes(self, boxes: Tensor, side: int) -> Tensor:
        moved = boxes[..., self._edges]
        flipped = torch.tensor([self.flip_x, self.flip_y] * 2, device=boxes.device)
        return torch.where(flipped, side - moved, moved)

    def apply_to_knowledge(self, knowledge: Knowledge) -> Knowledge:
        def moved(maps: Maps) -> Maps:
            return {stride: self.apply_to_grid(level, 2) for stride, level in maps.items()}

        distances = {stride: level[:, self._edges] for stride, level in knowledge.distances.items()}
        return Knowledge(*map(moved, knowledge._replace(distances=distances)))

    @property
    def _edges(self) -> list[int]:
        """The indices of the old edges that become the left, top, right and bottom."""
        left, top, right, bottom = (1, 0, 3, 2) if self.swap else (0, 1, 2, 3)
        left, right = (right, left) if self.flip_x else (left, right)
        top, bottom = (bottom, top) if self.flip_y else (top, bottom)
        return [left, top, right, bottom]


ALL_VIEWS = tuple(View(*steps) for steps in product((False, True), repeat=3))


def allowed_views(symmetry: Symmetry) -> list[View]:
    if not symmetry.turn:
        return [View(), View(flip_x=True)] if symmetry.mirror else [View()]
    # Each of the three steps is a reflection, so an even number of them is a turn.
    return [view for view in ALL_VIEWS if symmetry.mirror or sum(view) % 2 == 0]


class Batch(NamedTuple):
    pixels: Tensor  # (B, side, side, C) uint8
    targets: Targets
    knowledge: Knowledge | None = None
    view: View = View()  # Relative to what the teacher saw.
    tokens: Tensor | None = None  # (B, rows, columns, width), from a `TokenCache`.

    @property
    def inputs(self) -> tuple[Tensor, ...]:
        return (self.pixels,) if self.tokens is None else (self.pixels, self.tokens)

    def transformed(self, view: View) -> "Batch":
        boxes, labels, masks = self.targets
        masks = None if masks is None else view.apply_to_grid(masks, 2)
        targets = Targets(view.apply_to_boxes(boxes, self.pixels.shape[1]), labels, masks)
        knowledge = view.apply_to_knowledge(self.knowledge) if self.knowledge else None
        pixels, *tokens = (view.apply_to_grid(grid, 1).contiguous() for grid in self.inputs)
        return Batch(pixels, targets, knowledge, view, *tokens)
