"""Fitting each class's threshold to a wanted escape rate, and saying what the result promises."""

import math
from collections.abc import Iterator

import numpy as np

from edgekit.core.errors import EdgekitError
from edgekit.inspection.bounds import CONFIDENCE, group_size, grouped_bound, max_failures, trials_needed, upper_bound
from edgekit.inspection.escapes import Escapes, Evidence
from edgekit.runtime.predictor import DEFAULT_THRESHOLD
from edgekit.runtime.scoring import MIN_THRESHOLD

NOT_FOUND = -1
SURE = f"With {CONFIDENCE:.0%} confidence"
FALSE_REJECTS = 0.1  # The rate that a set of good boards should at least be able to show.


class ThresholdFit(Escapes):
    max_escape: float
    confidence: float
    escape_bound: float
    supported: bool
    thresholds: dict[str, float]
    statements: list[str]


def check_escape_rate(rate: float) -> None:
    if not 0 < rate < 1:
        raise EdgekitError(f"--max-escape is a fraction between 0 and 1, such as 0.01 for 1%; got {rate}")


def calibrate_thresholds(evidence: Evidence, max_escape: float) -> ThresholdFit:
    return _described(evidence, *fit_thresholds(evidence, max_escape), max_escape)


def unchanged_thresholds(evidence: Evidence, thresholds: np.ndarray, max_escape: float) -> ThresholdFit:
    """Return what thresholds cost on good boards alone, which can promise nothing about escapes."""
    return _described(evidence, thresholds, 1.0, max_escape)


def _described(evidence: Evidence, thresholds: np.ndarray, bound: float, max_escape: float) -> ThresholdFit:
    fit: ThresholdFit = {
        "max_escape": max_escape,
        "confidence": CONFIDENCE,
        "escape_bound": bound,
        "supported": bound <= max_escape * (1 + 1e-6),
        "thresholds": dict(zip(evidence.classes, thresholds.tolist(), strict=True)),
        **evidence.at(thresholds),
        "statements": [],
    }
    fit["statements"] += [*(_about_defects(fit) if fit["defects"] else ()), *_about_good_boards(fit)]
    return fit


def fit_thresholds(evidence: Evidence, max_escape: float) -> tuple[np.ndarray, float]:
    """Return each class's highest threshold that the evidence supports, and a bound on their escape rate.

    A threshold is set just below the faintest defect that it keeps, so the next fainter defect would escape. The
    bound allows for that in one threshold. For each further one, a board's worth of its defects counts as escaped.
    """
    best, boards = evidence.on_defects.max(axis=1), evidence.defect_boards
    finders = np.where(best >= MIN_THRESHOLD, evidence.on_defects.argmax(axis=1), NOT_FOUND)
    found_as = [finders == label for label in range(len(evidence.classes))]
    overfit = sorted(group_size(boards[own]) for own in found_as if own.any())[:-1]
    failures = np.count_nonzero(finders == NOT_FOUND) + sum(overfit)
    spare = math.floor(max_failures(boards, max_escape) - failures)
    thresholds = np.full(len(found_as), DEFAULT_THRESHOLD)
    for label, own in enumerate(found_as):
        scores, allowed = np.sort(best[own]), max_failures(boards[own], max_escape)
        lost = max(0, min(allowed, spare * len(scores) // len(best)))
        failures += lost
        # A few clear defects say nothing of faint ones, so a class needs its own evidence to rise above the default.
        if len(scores) and (scores[lost] < DEFAULT_THRESHOLD or allowed >= 0):
            # Rounded down, so that another processor's arithmetic does not lose the faintest defect.
            thresholds[label] = math.floor(scores[lost] * 1000 - 0.5) / 1000
    return thresholds, grouped_bound(failures, boards)


def _about_defects(fit: ThresholdFit) -> Iterator[str]:
    wanted = f"{100 * fit['max_escape']:g}%"
    yield (
        f"{fit['escaped']} of {fit['defects']} defects escaped, and there were {fit['false_calls_per_board']:.2f} "
        f"false calls per board. {SURE}, at most {fit['escape_bound']:.2%} of defects will escape on boards like these."
    )
    if not fit["supported"] and fit["escape_rate"] >= fit["max_escape"]:
        yield f"An escape rate of {wanted} is NOT supported: the model misses more than that at any threshold."
    elif not fit["supported"]:
        yield (
            f"An escape rate of {wanted} is NOT supported. To show it, give at least "
            f"{trials_needed(fit['max_escape'])} defective boards that the model was not trained on, and more if "
            f"there are several classes. This data has {fit['boards'] - fit['good_boards']}."
        )
    if len(fit["per_class"]) > 1:
        yield "The bound covers all classes together. The defects of a single class may escape more often."


def _about_good_boards(fit: ThresholdFit) -> Iterator[str]:
    good, stopped = fit["good_boards"], fit["good_boards_stopped"]
    if good:
        yield f"{stopped} of {good} good boards were stopped. {SURE}, at most {upper_bound(stopped, good):.1%} will be."
    if good < (needed := trials_needed(FALSE_REJECTS)):
        yield (
            f"To show that {1 - FALSE_REJECTS:.0%} of good boards will pass, give edgekit threshold at least "
            f"{needed} good boards with --good."
        )
