"""Choosing the score from which a finding stops a board, and the score from which it fails the board outright."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from edgekit.core.errors import EdgekitError, unknown
from edgekit.inspection.bounds import group_size, grouped_bound, max_failures
from edgekit.inspection.escapes import Evidence
from edgekit.runtime.predictor import DEFAULT_THRESHOLD
from edgekit.runtime.scoring import MIN_THRESHOLD

ESCAPE_WEIGHT = 10  # 1% of escapes costs as much as a false call on 10% of the boards.
REVIEW_WEIGHT = 0.1  # A false FAIL on 1% of the boards costs as much as sending 10% of the defects to review.
MAX_BALANCED = 0.5  # A few clear defects say nothing of faint ones, so only a stated limit raises a threshold further.
NOISE = 0.25  # The false calls per board that a limit may cause if the data cannot show that it is met.
MIN_GOOD = 10  # With fewer good boards, the false calls on defective boards count too.
BANDWIDTH, PRIOR_BANDWIDTH = 0.4, 0.5  # In logits. The first is for one score, and shrinks with their number.
ROUNDING = 1e-3  # In logits: kept clear of any score, so that another processor's arithmetic gives the same verdicts.
# An anomaly model's scores crowd just below 1.
CANDIDATES = np.append(np.arange(1000 * MIN_THRESHOLD, 990) / 1000, 1 - np.logspace(-2, -6, 100)).astype(np.float32)


class OperatingPoint(NamedTuple):
    """What the user asks of the thresholds. If nothing is asked, both kinds of error are weighed."""

    max_escape: float | None = None
    max_false_rejects: float | None = None
    fixed: Mapping[str, float] | None = None  # Thresholds that are given, by class.

    def check(self, classes: Sequence[str], defects: bool, good_boards: bool) -> None:
        """Refuse what cannot be fitted, given whether there are any defects and good boards to fit on."""
        for option, rate in (("--max-escape", self.max_escape), ("--max-false-rejects", self.max_false_rejects)):
            if rate is not None and not 0 < rate < 1:
                raise EdgekitError(f"{option} is a fraction between 0 and 1, such as 0.01 for 1%; got {rate}")
        for name, score in (self.fixed or {}).items():
            if name not in classes:
                raise unknown("class", name, classes)
            if not MIN_THRESHOLD <= score <= 1:
                raise EdgekitError(f"--set takes a score from {MIN_THRESHOLD} to 1; got {score} for {name}")
        if self.max_escape and not defects:
            raise EdgekitError("--max-escape needs boards with labelled defects, and only good boards were given")
        if self.max_false_rejects and not good_boards:
            raise EdgekitError(
                "--max-false-rejects needs good boards that the model is not trained on. Give some with --good"
            )


class Chosen(NamedTuple):
    thresholds: np.ndarray
    fail_score: float
    escape_bound: float


def choose_thresholds(evidence: Evidence, wanted: OperatingPoint, current: float = DEFAULT_THRESHOLD) -> Chosen:
    """Return one threshold for all classes that are not fixed, since a score means the same in each.

    current: what takes the place of the balanced threshold where there are no defects to weigh.
    """
    fixed = np.array([(wanted.fixed or {}).get(name, np.nan) for name in evidence.classes], np.float32)
    defects, good = (_top_scores(rows, fixed) for rows in (evidence.on_defects, evidence.on_boards[evidence.good]))
    counted = evidence.good if evidence.good.sum() >= MIN_GOOD else np.ones_like(evidence.good)
    false, boards = _top_scores(evidence.false[counted[evidence.false_boards]], fixed), int(counted.sum())

    balanced = min(_cheapest(defects, false, boards, ESCAPE_WEIGHT), MAX_BALANCED) if len(defects) else current
    threshold, proven = balanced, None
    if wanted.max_false_rejects:
        allowed = max_failures(np.arange(len(good)), wanted.max_false_rejects)
        lowest = _lowest_passing(good, allowed if allowed >= 0 else int(wanted.max_false_rejects * len(good)))
        threshold = lowest if allowed >= 0 and not wanted.max_escape else max(balanced, lowest)
    if wanted.max_escape:
        proven = _highest_catching(defects, max_failures(evidence.defect_boards, wanted.max_escape))
        if proven is None:
            observed = _highest_catching(defects, int(wanted.max_escape * len(defects))) or MIN_THRESHOLD
            threshold = min(threshold, max(observed, min(balanced, _lowest_passing(false, int(NOISE * boards)))))
        else:
            threshold = min(threshold, proven) if wanted.max_false_rejects else proven

    thresholds = np.where(np.isnan(fixed), np.float32(threshold), fixed)
    fail_score = _cheapest(evidence.on_defects.max(axis=1), _reported(evidence, counted), boards, REVIEW_WEIGHT)
    # A threshold that was chosen for how few of these defects it loses does a little worse on new ones.
    optimism = 0 if threshold == proven else group_size(evidence.defect_boards)
    bound = grouped_bound(evidence.escaped(thresholds).sum() + optimism, evidence.defect_boards)
    return Chosen(thresholds, max(fail_score, threshold), bound)


def _top_scores(rows: np.ndarray, fixed: np.ndarray) -> np.ndarray:
    """Return each row's best score. That of a class with a fixed threshold counts as 1 or 0."""
    return np.where(np.isnan(fixed), rows, rows >= fixed).max(axis=1)


def _reported(evidence: Evidence, boards: np.ndarray) -> np.ndarray:
    return evidence.false[boards[evidence.false_boards]].max(axis=1)


def _cheapest(defects: np.ndarray, false: np.ndarray, boards: int, weight: float) -> float:
    """Return the score with the least `weight` × the share of defects below it + the false calls per board above it.

    Scores are smoothed, so that a threshold lands inside a gap and does not hang on the score at its edge.
    One imagined false call at the default threshold keeps it off the floor when none has been seen.
    """
    missed = 1 - _smooth_count(defects) / max(1, len(defects))
    prior = _smooth_count(np.array([DEFAULT_THRESHOLD]), PRIOR_BANDWIDTH)
    return float(CANDIDATES[np.argmin(weight * missed + (_smooth_count(false) + prior) / boards)])


def _smooth_count(scores: np.ndarray, bandwidth: float | None = None) -> np.ndarray:
    """Return how many of the scores lie above each candidate, under a logistic kernel."""
    bandwidth = bandwidth or BANDWIDTH * max(1, int((scores >= MIN_THRESHOLD).sum())) ** -0.2
    logits, counts = np.unique(_logit(scores).round(2), return_counts=True)
    return (1 + np.tanh((logits - _logit(CANDIDATES)[:, None]) / (2 * bandwidth))) @ counts / 2


def _highest_catching(scores: np.ndarray, misses: int) -> float | None:
    """Return the highest candidate that all but so many of the scores reach, if there is one."""
    if misses < 0:
        return None
    enough = CANDIDATES[_logit(CANDIDATES) < np.sort(_logit(scores))[misses] - ROUNDING]
    return float(enough[-1]) if len(enough) else None


def _lowest_passing(scores: np.ndarray, stops: int) -> float:
    """Return the lowest candidate that at most so many of the scores reach, or else the highest candidate."""
    bar = np.sort(_logit(scores))[-1 - stops] if stops < len(scores) else -math.inf
    return float(CANDIDATES.take(_logit(CANDIDATES).searchsorted(bar + ROUNDING), mode="clip"))


def _logit(scores: np.ndarray) -> np.ndarray:
    odds = np.clip(scores.astype(float), 1e-9, 1 - 1e-9)
    return np.log(odds / (1 - odds))
