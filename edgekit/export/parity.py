"""Checking that an exported model gives the same outputs as its source."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from edgekit.core.boxes import sides
from edgekit.core.errors import GateError
from edgekit.core.manifest import Precision
from edgekit.runtime.runner import Runner

CELLS = 100  # Per image, the most confident in either model.
MIN_SCORE = 1e-4  # Below this, runtimes' sigmoids differ by more than the networks do.


class Gap(NamedTuple):
    """Mean differences over the most confident cells."""

    logit: float
    box: float  # As a share of the box's longer side.

    def __str__(self) -> str:
        return f"scores by {self.logit:.2g} in logit and boxes by {self.box:.2%} of their size"


TOLERANCE = {"fp32": Gap(0.02, 0.005), "fp16": Gap(0.1, 0.02), "int8": Gap(0.5, 0.08)}


def check_parity(
    source: Runner,
    exported: Runner,
    probes: Sequence[np.ndarray],
    precision: Precision,
    name: object,
    real: bool = True,
) -> Gap:
    """Return the worst probe's gap, or raise `GateError` if it is beyond what `precision` explains.

    real: whether the probes are like the training images. INT8 clips on other images, so there the best probe counts.
    """
    gaps = [_gap(source.run(pixels), exported.run(pixels)) for pixels in probes]
    pick = np.min if precision == "int8" and not real and np.isfinite(gaps).all() else np.max
    gap, allowed = Gap(*pick(np.array(gaps), axis=0).tolist()), TOLERANCE[precision]
    if not (gap.logit <= allowed.logit and gap.box <= allowed.box):  # Written so that NaN fails.
        raise GateError(
            f"{name} was not written: it differs from its source in {gap}, where {precision} allows {allowed}"
        )
    return gap


def check_output_parity(
    source: Runner, exported: Runner, probe: np.ndarray, precision: Precision, name: object
) -> float:
    """Compare a third-party model's outputs, whose meaning is unknown, by their relative error."""
    allowed, worst = TOLERANCE[precision].logit / 2, 0.0
    for index, (wanted, got) in enumerate(zip(source.run(probe), exported.run(probe), strict=True)):
        wanted = wanted.astype(np.float64)
        error = np.linalg.norm(got - wanted) / max(float(np.linalg.norm(wanted)), 1e-12)
        if not error <= allowed:
            raise GateError(f"{name} was not written: output {index} differs from its source by {error:.1%}")
        worst = max(worst, float(error))
    return worst


def _gap(wanted: list[np.ndarray], got: list[np.ndarray]) -> Gap:
    if any(a.shape != b.shape or not np.isfinite(a + b).all() for a, b in zip(wanted, got, strict=True)):
        return Gap(np.inf, np.inf)
    (boxes, scores), (our_boxes, our_scores) = ([output[0] for output in side] for side in (wanted, got))
    cells, labels = np.divmod(np.argsort(np.maximum(scores, our_scores), axis=None)[-CELLS:], scores.shape[1])
    clipped = np.clip([scores[cells, labels], our_scores[cells, labels]], MIN_SCORE, 1 - MIN_SCORE)
    logits = np.log(clipped / (1 - clipped))
    shift = np.abs(our_boxes[cells] - boxes[cells]).mean(axis=1) / sides(boxes[cells]).max(axis=1).clip(min=8)
    return Gap(np.abs(logits[0] - logits[1]).mean(), shift.mean())
