"""Fitted thresholds, with what they cost and what they promise."""

from collections.abc import Iterator

from edgekit.inspection.bounds import CONFIDENCE, trials_needed, upper_bound
from edgekit.inspection.escapes import Escapes, Evidence
from edgekit.inspection.operating_point import OperatingPoint, choose_thresholds
from edgekit.runtime.predictor import DEFAULT_THRESHOLD

SURE = f"With {CONFIDENCE:.0%} confidence"
FALSE_REJECTS = 0.1  # The rate that a set of good boards should at least be able to show.
SLACK = 1 + 1e-6  # For rounding, where a bound is compared with a limit.


class ThresholdFit(Escapes):
    max_escape: float | None
    max_false_rejects: float | None
    confidence: float
    escape_bound: float
    false_reject_bound: float
    supported: bool  # Whether the bounds meet the limits that were asked for.
    thresholds: dict[str, float]
    fail_score: float  # Findings below it give REVIEW.
    statements: list[str]


def calibrate_thresholds(
    evidence: Evidence, wanted: OperatingPoint, current: float = DEFAULT_THRESHOLD
) -> ThresholdFit:
    """current: the threshold to start from if there are only good boards."""
    chosen = choose_thresholds(evidence, wanted, current)
    seen = evidence.at(chosen.thresholds)
    stop_bound = upper_bound(seen["good_boards_stopped"], seen["good_boards"])
    limits = ((chosen.escape_bound, wanted.max_escape), (stop_bound, wanted.max_false_rejects))
    fit: ThresholdFit = {
        "max_escape": wanted.max_escape,
        "max_false_rejects": wanted.max_false_rejects,
        "confidence": CONFIDENCE,
        "escape_bound": chosen.escape_bound,
        "false_reject_bound": stop_bound,
        "supported": all(bound <= limit * SLACK for bound, limit in limits if limit),
        "thresholds": {name: float(str(each)) for name, each in zip(evidence.classes, chosen.thresholds, strict=True)},
        "fail_score": round(chosen.fail_score, 6),
        **seen,
        "statements": [],
    }
    fit["statements"] += [*(_about_defects(fit) if fit["defects"] else ()), *_about_good_boards(fit)]
    return fit


def _about_defects(fit: ThresholdFit) -> Iterator[str]:
    yield (
        f"{fit['escaped']} of {fit['defects']} defects escaped, and there were {fit['false_calls_per_board']:.2f} "
        f"false calls per board. {SURE}, at most {fit['escape_bound']:.2%} of defects will escape on boards like these."
    )
    if (limit := fit["max_escape"]) and fit["escape_bound"] > limit * SLACK:
        refusal = f"An escape rate of {100 * limit:g}% is NOT supported."
        boards, needed = fit["boards"] - fit["good_boards"], trials_needed(limit)
        if fit["escape_rate"] > limit:
            yield f"{refusal} The model misses more than that, unless its threshold is so low that it reports noise."
        else:
            yield (
                f"{refusal} To show it, give {f'at least {needed}' if boards < needed else 'more'} defective boards "
                f"that the model was not trained on. This data has {boards}."
            )
    if len(fit["per_class"]) > 1:
        yield "The bound covers all classes together. The defects of a single class may escape more often."


def _about_good_boards(fit: ThresholdFit) -> Iterator[str]:
    good, stopped, limit = fit["good_boards"], fit["good_boards_stopped"], fit["max_false_rejects"]
    if good:
        yield f"{stopped} of {good} good boards were stopped. {SURE}, at most {fit['false_reject_bound']:.1%} will be."
    if limit and fit["false_reject_bound"] > limit * SLACK:
        cause = " It cannot be met together with the other limits that you set." if stopped > limit * good else ""
        yield f"A false-reject rate of {100 * limit:g}% is NOT supported.{cause}"
    if good < (needed := trials_needed(limit or FALSE_REJECTS)):
        yield (
            f"To show that {100 * (1 - (limit or FALSE_REJECTS)):g}% of good boards will pass, give edgekit threshold "
            f"at least {needed} good boards with --good."
        )
