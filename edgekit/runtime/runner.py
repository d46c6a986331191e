"""What a back end must provide."""

from typing import NamedTuple, Protocol

import numpy as np

INPUT = "pixels"
OUTPUTS = ("boxes", "scores")
CELLS_PER_UNIT = 2  # Of the distances that a head predicts, which keeps them near 1.
SIZES_INPUT = "orig_target_sizes"  # The second input of RT-DETR and D-FINE.
DEFAULT_SIZE = (640, 640)  # For a model that does not say which size it takes.


class Limits(NamedTuple):
    """What one call of a network may take. Sizes are height and width."""

    batch: int = 1  # A CPU gains nothing from more.
    smallest: tuple[int, ...] = (0, 0)
    largest: tuple[int, ...] = (2048, 2048)  # Bounds the memory.


class Runner(Protocol):
    """A network, with no preprocessing or NMS."""

    runtime: str

    def run(self, pixels: np.ndarray) -> list[np.ndarray]:
        """Take (B, H, W, C) uint8 and return (B, N, 4) boxes, (B, N, classes) scores and any (B, N, S, S) masks."""

    def close(self) -> None: ...
