"""Counting a network's arithmetic."""

import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode


@torch.no_grad()
def count_flops(model: nn.Module, pixels: Tensor) -> dict[str, int]:
    """Return each layer's FLOPs by name, and the total under "". A multiply-add counts as two."""
    with FlopCounterMode(display=False) as counter:
        model(pixels)
    counts = {name: sum(by_op.values()) for name, by_op in counter.get_flop_counts().items()}
    return {name.partition(".")[2]: count for name, count in counts.items() if "." in name} | {
        "": counter.get_total_flops()
    }
