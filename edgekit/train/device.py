"""Where training runs, on how many threads, and in which precision."""

import os
import time
from functools import cache

import torch

from edgekit.nn.blocks import Conv
from edgekit.runtime.cores import usable_cores

MIN_SPEEDUP = 1.2  # Near a tie, noise would make the choice differ from run to run.


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def limit_threads() -> None:
    """Keep PyTorch to the cores that this process may use. By itself it ignores a container's CPU quota."""
    if "OMP_NUM_THREADS" not in os.environ and usable_cores() < torch.get_num_threads():
        torch.set_num_threads(usable_cores())


@cache
def bfloat16_is_faster(device: torch.device) -> bool:
    """Some CPUs double their speed in bfloat16 and others emulate it, so time it."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return _step_seconds(bfloat16=False) > MIN_SPEEDUP * _step_seconds(bfloat16=True)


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
