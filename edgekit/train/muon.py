"""The optimiser: Muon for dense convolutions and AdamW for the rest.

PyTorch's Muon takes only matrices, and it and timm's always multiply in bfloat16, which many CPUs emulate
at a crawl.
"""

import math
from typing import Any

import torch
from torch import Tensor, nn

from edgekit.train.schedule import Schedule

MOMENTUM = 0.9
NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)  # A polynomial that pushes singular values towards 1.
ITERATIONS = 5
ADAM_RMS = 0.2  # Updates are scaled to Adam's usual size, so that one learning rate serves both.
NARROWEST = 16  # Narrower layers are predictors, whose rows should not be forced apart.


def orthogonalise(matrix: Tensor) -> Tensor:
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalise(matrix.T).T
    a, b, c = NEWTON_SCHULZ
    x = matrix / (matrix.norm() + 1e-7)
    for _ in range(ITERATIONS):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


class Muon(torch.optim.Optimizer):
    def __init__(self, kernels: list[nn.Parameter], lr: float, weight_decay: float, dtype: torch.dtype) -> None:
        super().__init__(kernels, {"lr": lr, "weight_decay": weight_decay})
        self.dtype = dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        for kernel in group["params"]:
            if kernel.grad is None:
                continue
            state = self.state[kernel]
            state["momentum"] = state.get("momentum", torch.zeros_like(kernel)).lerp_(kernel.grad, 1 - MOMENTUM)
            ahead = kernel.grad.lerp(state["momentum"], MOMENTUM).permute(0, 2, 3, 1)  # As laid out in memory.
            update = orthogonalise(ahead.flatten(1).to(self.dtype))
            size = group["lr"] * ADAM_RMS * math.sqrt(max(update.shape))
            kernel.mul_(1 - group["lr"] * group["weight_decay"])
            kernel.sub_(update.reshape(ahead.shape).permute(0, 3, 1, 2), alpha=size)


def make_optimisers(module: nn.Module, schedule: Schedule, dtype: torch.dtype) -> list[torch.optim.Optimizer]:
    kernels: list[nn.Parameter] = []
    decayed: list[nn.Parameter] = []
    plain: list[nn.Parameter] = []
    for parameter in module.parameters():
        dense = parameter.ndim == 4 and parameter.shape[1] > 1 and len(parameter) >= NARROWEST
        if dense and schedule.optimiser == "muon":
            kernels.append(parameter)
        else:
            (decayed if parameter.ndim > 1 else plain).append(parameter)
    rate, decay = schedule.learning_rate, schedule.weight_decay
    groups = [{"params": decayed, "weight_decay": decay}, {"params": plain, "weight_decay": 0.0}]
    adam = torch.optim.AdamW(groups, rate, betas=(0.9, schedule.beta2), fused=True)
    return [adam, Muon(kernels, rate, decay, dtype)] if kernels else [adam]
