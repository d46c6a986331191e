"""What a back end must provide."""

from typing import Protocol

import numpy as np

INPUT = "pixels"
OUTPUTS = ("boxes", "scores")


class Runner(Protocol):
    """A network, with no preprocessing or NMS."""

    runtime: str

    def run(self, pixels: np.ndarray) -> list[np.ndarray]:
        """Take (B, H, W, C) uint8 and return (B, N, 4) boxes, (B, N, classes) scores and any (B, N, S, S) masks."""

    def close(self) -> None: ...
