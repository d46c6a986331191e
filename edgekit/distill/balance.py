"""Loss weights that set themselves, so that one recipe suits any data and any teacher."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

EVERY = 32  # Steps between measurements, once there have been as many.
MEMORY = 8  # Measurements in the running mean.


class Balance(nn.Module):
    """Scales terms so that each pulls on the student's features as hard as its detection loss does.

    Gradients are compared and not values, since a loss that the student can never bring near zero may pull very little.
    """

    pulls: Tensor  # The detection loss's, then each term's.
    steps: Tensor

    def __init__(self, terms: int) -> None:
        super().__init__()
        self.register_buffer("pulls", torch.zeros(1 + terms))
        self.register_buffer("steps", torch.tensor(0))

    def forward(self, detection: Tensor, terms: Sequence[Tensor], features: Sequence[Tensor]) -> Tensor:
        """Return each term's factor."""
        if self.steps < EVERY or self.steps % EVERY == 0:
            self.pulls.lerp_(torch.stack([_pull(loss, features) for loss in (detection, *terms)]), 1 / MEMORY)
        self.steps += 1
        return (self.pulls[0] / self.pulls[1:]).nan_to_num(0, 0)


def _pull(loss: Tensor, features: Sequence[Tensor]) -> Tensor:
    gradients = torch.autograd.grad(loss, features, retain_graph=True, materialize_grads=True)
    return torch.stack([gradient.float().norm() for gradient in gradients]).norm()
