"""Loss balancing by gradient norms, so that one recipe suits any data and any teacher."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

INTERVAL = 32  # The norms are measured at each of so many first steps, and then once in so many steps.
MEMORY = 8  # Measurements in the running mean.


class Balance(nn.Module):
    """Scales each term so that its gradient on the student's features is as large as the detection loss's.

    Values would mislead: a loss that the student can never bring near zero may still have a tiny gradient.
    """

    pulls: Tensor  # The gradient norm of the detection loss, then of each term.
    steps: Tensor

    def __init__(self, terms: int) -> None:
        super().__init__()
        self.register_buffer("pulls", torch.zeros(1 + terms))
        self.register_buffer("steps", torch.tensor(0))

    def forward(self, detection: Tensor, terms: Sequence[Tensor], features: Sequence[Tensor]) -> Tensor:
        """Return each term's factor."""
        if self.steps < INTERVAL or self.steps % INTERVAL == 0:
            self.pulls.lerp_(torch.stack([_gradient_norm(loss, features) for loss in (detection, *terms)]), 1 / MEMORY)
        self.steps += 1
        return (self.pulls[0] / self.pulls[1:]).nan_to_num(0, 0)


def _gradient_norm(loss: Tensor, features: Sequence[Tensor]) -> Tensor:
    gradients = torch.autograd.grad(loss, features, retain_graph=True, materialize_grads=True)
    return torch.stack([gradient.float().norm() for gradient in gradients]).norm()
