"""The optimiser: Muon for dense convolutions and AdamW for the rest.

PyTorch's Muon takes only matrices, and it and timm's always multiply in bfloat16, which many CPUs emulate
very slowly.
"""

import math
from typing import Any

import torch
from torch import Tensor, nn

from edgekit.train.objective import Objective
from edgekit.train.schedule import Schedule
from edgekit.train.whitening import Whitening

MOMENTUM = 0.9
NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)  # A polynomial that pushes singular values towards 1.
ITERATIONS = 5
ADAM_RMS = 0.2  # Updates are scaled to Adam's usual size, so that one learning rate serves both.
MIN_OUTPUTS = 16  # Narrower layers are predictors, whose rows should not be forced apart.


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
    def __init__(self, groups: list[dict[str, Any]], dtype: torch.dtype, whitening: Whitening) -> None:
        super().__init__(groups, {})
        self.dtype, self.whitening = dtype, whitening

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for kernel in group["params"]:
                if kernel.grad is not None:
                    self._update(kernel, group["lr"], group["weight_decay"])

    def _update(self, kernel: Any, rate: float, decay: float) -> None:
        state = self.state[kernel]
        state["momentum"] = state.get("momentum", torch.zeros_like(kernel)).lerp_(kernel.grad, 1 - MOMENTUM)
        nesterov = kernel.grad.lerp(state["momentum"], MOMENTUM).permute(0, 2, 3, 1)  # As laid out in memory.
        if kernel in self.whitening:
            matrix = self.whitening[kernel].to(kernel.device)
            update = orthogonalise(nesterov.flatten(1) @ matrix) @ matrix
        else:
            update = orthogonalise(nesterov.flatten(1).to(self.dtype))
        kernel.mul_(1 - rate * decay)
        kernel.sub_(
            update.reshape(nesterov.shape).permute(0, 3, 1, 2), alpha=rate * ADAM_RMS * math.sqrt(max(update.shape))
        )


def make_optimisers(objective: Objective, schedule: Schedule, dtype: torch.dtype) -> list[torch.optim.Optimizer]:
    """Return AdamW and, where it applies, Muon. Each parameter group holds its `share` of the learning rate."""
    backbone = set(objective.model.backbone.parameters())
    groups: dict[str, dict[float, list[nn.Parameter]]] = {"kernels": {}, "decayed": {}, "plain": {}}
    for parameter in objective.parameters():
        dense = parameter.ndim == 4 and parameter.shape[1] > 1 and len(parameter) >= MIN_OUTPUTS
        kind = "kernels" if dense and schedule.optimiser == "muon" else "decayed" if parameter.ndim > 1 else "plain"
        groups[kind].setdefault(schedule.backbone_rate if parameter in backbone else 1.0, []).append(parameter)

    def listed(kind: str, decay: float) -> list[dict[str, Any]]:
        return [{"params": members, "share": share, "weight_decay": decay} for share, members in groups[kind].items()]

    decay = schedule.weight_decay
    adam = torch.optim.AdamW(listed("decayed", decay) + listed("plain", 0.0), betas=(0.9, schedule.beta2), fused=True)
    return [adam, Muon(listed("kernels", decay), dtype, objective.whitening)] if groups["kernels"] else [adam]
