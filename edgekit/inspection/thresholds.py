"""What fitted thresholds promise, in figures and in words."""

import math
from collections.abc import Iterator
from typing import Any

from edgekit.inspection.escapes import CONFIDENCE, Evidence, fit_thresholds, upper_bound

FEWEST_GOOD_BOARDS = 29  # With no false call on so many, fewer than a tenth of good boards are stopped.


def calibrate_thresholds(evidence: Evidence, max_escape: float) -> dict[str, Any]:
    thresholds, bound = fit_thresholds(evidence, max_escape)
    claim = {
        "max_escape": max_escape,
        "confidence": CONFIDENCE,
        "escape_bound": bound,
        "supported": bound <= max_escape * (1 + 1e-6),
        "thresholds": dict(zip(evidence.classes, thresholds.tolist(), strict=True)),
    } | evidence.at(thresholds)
    return claim | {"statements": list(_statements(claim))}


def _statements(claim: dict[str, Any]) -> Iterator[str]:
    rate, sure = claim["max_escape"], f"with {CONFIDENCE:.0%} confidence"
    yield (
        f"{claim['escaped']} of {claim['defects']} defects escaped, at {claim['false_calls_per_board']:.2f} false "
        f"calls a board. On boards like these, at most {claim['escape_bound']:.2%} will, {sure}."
    )
    if not claim["supported"]:
        missed = claim["escape_rate"] >= rate
        cause = "the model misses more than that at any threshold" if missed else "there are too few defects to show it"
        yield f"The wanted {100 * rate:g}% is NOT supported: {cause}."
    needed = math.ceil(math.log1p(-CONFIDENCE) / math.log1p(-rate))
    if few := [name for name, each in claim["per_class"].items() if each["defects"] < needed]:
        yield f"Too few defects for a claim about one class alone, which takes {needed}: {', '.join(few)}."
    good, stopped = claim["good_boards"], claim["good_boards_stopped"]
    if good:
        yield f"{stopped} of {good} good boards were stopped. At most {upper_bound(stopped, good):.1%} will be, {sure}."
    if good < FEWEST_GOOD_BOARDS:
        yield f"There are too few good boards ({good}) to say how many will pass: that takes {FEWEST_GOOD_BOARDS}."
