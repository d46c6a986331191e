"""How long training lasts, and how the learning rate moves through it."""

import math
from typing import Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat

from edgekit.core.manifest import Record

WARM_UP = 0.03
STEP_DECAY, STEP_EPOCHS = 0.92, 100


class Budget(Record):
    """Training ends when either runs out."""

    seconds: float | None = None
    steps: int | None = None

    def used(self, seconds: float, steps: int) -> float:
        """Return the share spent, from 0 to 1. The first step is always taken."""
        by_time = seconds / max(self.seconds, 1e-9) if self.seconds is not None and steps else 0.0
        return min(1.0, max(by_time, steps / self.steps if self.steps else 0.0))


class Schedule(Record):
    learning_rate: PositiveFloat
    backbone_rate: PositiveFloat = 1.0  # The backbone's share of that rate.
    weight_decay: NonNegativeFloat = 0.05
    optimiser: Literal["muon", "adam"] = "muon"
    beta2: float = Field(default=0.99, gt=0, lt=1)
    decay: Literal["cosine", "step"] = "cosine"
    teacher_fade: float = Field(default=0, ge=0, le=1)  # The last share of training, in which a teacher fades out.
    mixed_views: float = Field(default=0, ge=0, le=1)  # The share of the crops that only a teacher scores, at first.

    def teacher_weight_at(self, used: float) -> float:
        return min(1, (1 - used) / self.teacher_fade) if self.teacher_fade else 1

    def rate_at(self, used: float) -> float:
        if self.decay == "step":
            return self.learning_rate * STEP_DECAY ** int(used * STEP_EPOCHS)
        return self.learning_rate * min(1.0, 0.05 + used / WARM_UP) * (1 + math.cos(math.pi * used)) / 2
