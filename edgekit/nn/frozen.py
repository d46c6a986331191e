"""The part of a backbone that training never changes, so that its output for an image need be computed only once."""

from abc import ABC, abstractmethod

from torch import Tensor, nn

TOKEN_STRIDE = 16  # A detector takes tokens on a grid of this pitch, whatever the pitch that they were computed at.


class FrozenEncoder(nn.Module, ABC):
    token_side: int  # The pixels that one token spans.

    @abstractmethod
    def forward(self, pixels: Tensor) -> Tensor:
        """Return (B, rows, columns, width) tokens that evenly cover (B, H, W, C) uint8 pixels."""
