"""Distributed training under `torchrun`. Each process trains on its own batches, and rank zero does everything else."""

import atexit
import os
from collections.abc import Callable, Iterable
from datetime import timedelta
from functools import cache
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from edgekit.core.console import console
from edgekit.core.errors import EdgekitError

T = TypeVar("T")

RANK_ZERO_TIMEOUT = timedelta(days=7)  # Labelling and scoring can take hours, and NCCL gives up after ten minutes.


class ProcessGroup:
    """The processes that share one job. This base class is a single process."""

    rank, world_size = 0, 1

    def on_rank_zero(self, work: Callable[[], T]) -> T:
        """Do something in the first process only, and give every process its result or its error."""
        return work()

    def mean(self, values: Tensor) -> Tensor:
        return values

    def average_gradients(self, parameters: Iterable[nn.Parameter]) -> None:
        pass


class DistributedGroup(ProcessGroup):
    """Averages gradients by hand.

    `DistributedDataParallel` allows neither loss balancing, which takes gradients of its own, nor adapters that are
    unused in most steps.
    """

    def __init__(self) -> None:
        # If imported later, this module would keep the group in default arguments, and its threads could not be ended.
        import torch.distributed.nn
        from accelerate import PartialState, utils  # Slow to import.

        self._state, self._utils = PartialState(cpu=not torch.cuda.is_available()), utils
        self.rank, self.world_size = self._state.process_index, self._state.num_processes
        self._waiting_group: Any = torch.distributed.new_group(backend="gloo", timeout=RANK_ZERO_TIMEOUT)
        atexit.register(self._close)
        console.quiet = self.rank != 0

    def on_rank_zero(self, work: Callable[[], T]) -> T:
        try:
            outcome: list[Any] = [work() if self.rank == 0 else None, None]
        except EdgekitError as error:
            outcome = [None, error]
        torch.distributed.broadcast_object_list(outcome, src=0, group=self._waiting_group)
        result, failure = outcome
        if failure:
            raise failure
        return result

    def mean(self, values: Tensor) -> Tensor:
        return self._utils.reduce(values.to(self._state.device), "sum") / self.world_size

    def average_gradients(self, parameters: Iterable[nn.Parameter]) -> None:
        listed = list(parameters)
        own = [torch.zeros_like(each) if each.grad is None else each.grad for each in listed]
        used = torch.tensor([float(each.grad is not None) for each in listed], device=self._state.device)
        flat = self.mean(torch.cat([*(gradient.flatten() for gradient in own), used]))
        *means, used = flat.split([*(each.numel() for each in listed), len(listed)])
        for parameter, gradient, mean, used_anywhere in zip(listed, own, means, used.tolist(), strict=True):
            parameter.grad = gradient.copy_(mean.view(gradient.shape)) if used_anywhere else None

    def _close(self) -> None:
        """End the groups' threads. One that frees its last tensor while Python shuts down aborts the process."""
        del self._waiting_group
        self._state.destroy_process_group()


def is_distributed() -> bool:
    return int(os.environ.get("WORLD_SIZE", 1)) > 1


@cache
def process_group() -> ProcessGroup:
    return DistributedGroup() if is_distributed() else ProcessGroup()
