"""Where training runs, and in which precision."""

import time
from functools import cache

import torch

from edgekit.nn.blocks import Conv

WORTHWHILE = 1.2  # Near a tie, noise would make the choice differ from run to run.


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@cache
def bfloat16_pays(device: torch.device) -> bool:
    """Some CPUs double their speed in bfloat16 and others emulate it, so time it."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return _step_seconds(bfloat16=False) > WORTHWHILE * _step_seconds(bfloat16=True)


def _step_seconds(bfloat16: bool) -> float:
    with torch.random.fork_rng(devices=[]):
        layer = Conv(64, 64, 3)
        x = torch.randn(8, 64, 16, 16).contiguous(memory_format=torch.channels_last).requires_grad_()
    times = []
    for _ in range(8):
        start = time.perf_counter()
        with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
            layer(x).sum().backward()
        times.append(time.perf_counter() - start)
    return min(times)
