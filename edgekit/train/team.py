"""The processes that `torchrun` starts for one job. Each trains on its own batches, and the first does all else."""

import atexit
import os
from collections.abc import Callable, Iterable
from functools import cache
from typing import TypeVar

import torch
from torch import Tensor, nn

from edgekit.core.console import console
from edgekit.core.errors import EdgekitError

T = TypeVar("T")


class Team:
    """One process on its own."""

    rank, size = 0, 1

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def led(self, work: Callable[[], T]) -> T:
        """Do something in the first process only, and give all of them its result or its error."""
        return work()

    def mean(self, values: Tensor) -> Tensor:
        return values

    def average_gradients(self, parameters: Iterable[nn.Parameter]) -> None:
        pass


class Several(Team):
    """Gradients are averaged by hand: `DistributedDataParallel` allows neither the balancing of losses, which takes
    gradients of its own, nor adapters that rest in most steps.
    """

    def __init__(self) -> None:
        # Imported once the group exists, this keeps it in default arguments, and its threads could not be ended.
        import torch.distributed.nn
        from accelerate import PartialState, utils  # Slow to import.

        state, self._utils = PartialState(cpu=not torch.cuda.is_available()), utils
        self.rank, self.size, self._device = state.process_index, state.num_processes, state.device
        # A thread that frees its last tensor while Python shuts down aborts the process.
        atexit.register(state.destroy_process_group)
        console.quiet = not self.leads

    def led(self, work: Callable[[], T]) -> T:
        try:
            outcome: list[object] = [work() if self.leads else None, None]
        except EdgekitError as error:
            outcome = [None, error]
        result, failure = self._utils.broadcast_object_list(outcome)
        if failure:
            raise failure
        return result

    def mean(self, values: Tensor) -> Tensor:
        return self._utils.reduce(values.to(self._device), "sum") / self.size

    def average_gradients(self, parameters: Iterable[nn.Parameter]) -> None:
        listed = list(parameters)
        own = [torch.zeros_like(each) if each.grad is None else each.grad for each in listed]
        used = torch.tensor([float(each.grad is not None) for each in listed], device=self._device)
        flat = self.mean(torch.cat([*(gradient.flatten() for gradient in own), used]))
        *means, used = flat.split([*(each.numel() for each in listed), len(listed)])
        for parameter, gradient, mean, anywhere in zip(listed, own, means, used.tolist(), strict=True):
            parameter.grad = gradient.copy_(mean.view(gradient.shape)) if anywhere else None


def is_shared() -> bool:
    return int(os.environ.get("WORLD_SIZE", 1)) > 1


@cache
def team() -> Team:
    return Several() if is_shared() else Team()


def require_one_process(command: str) -> None:
    if is_shared():
        raise EdgekitError(f"{command} runs in one process; torchrun is for train and distill")
