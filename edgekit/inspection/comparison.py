"""Telling whether a new model is worse than an old one, from what each does on the same boards."""

import math
from collections.abc import Mapping
from typing import NamedTuple, TypedDict

import numpy as np

from edgekit.inspection.escapes import Escapes, Evidence
from edgekit.inspection.operating_point import ESCAPE_WEIGHT


class Outcome(NamedTuple):
    evidence: Evidence
    thresholds: np.ndarray

    @property
    def mistakes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Masks of the defective boards that passed, the defects that escaped and the good boards that were stopped."""
        stopped, good = self.evidence.stopped(self.thresholds), self.evidence.good
        return ~stopped[~good], self.evidence.escaped(self.thresholds), stopped[good]


class Beside(TypedDict):
    previous: Escapes
    new: Escapes


class Comparison(TypedDict):
    boards: dict[str, Beside]  # By where they came from.
    worse: str | None  # How the new model is worse, if it is.


def compare_models(outcomes: Mapping[str, tuple[Outcome, Outcome]]) -> Comparison:
    """outcomes: the old model's and the new one's, on each set of boards. The sets are judged apart."""
    boards = {
        name: Beside(previous=old.evidence.at(old.thresholds), new=new.evidence.at(new.thresholds))
        for name, (old, new) in outcomes.items()
    }
    causes = [f"on the {name} boards, {cause}" for name, pair in outcomes.items() if (cause := _how_worse(*pair))]
    return Comparison(boards=boards, worse="; ".join(causes) or None)


def _how_worse(old: Outcome, new: Outcome) -> str | None:
    passed, escaped, stopped = zip(old.mistakes, new.mistakes, strict=True)
    if _rise(*passed) > 0:
        return _counted("defective boards pass", *passed)
    if _rises_beyond_chance(*escaped):
        return _counted("defects escape", *escaped)
    # Catching more defects is worth some more stops, at the rate by which thresholds are fitted.
    if _rises_beyond_chance(*stopped) and _rise(*stopped) + ESCAPE_WEIGHT * _rise(*escaped) > 0:
        return _counted("good boards are stopped", *stopped)
    return None


def _rise(before: np.ndarray, after: np.ndarray) -> float:
    return float(after.sum() - before.sum()) / max(1, len(before))


def _rises_beyond_chance(before: np.ndarray, after: np.ndarray) -> bool:
    """Two equally good models err on different items. The root of their number is the difference's standard error."""
    return bool(after.sum() - before.sum() >= max(1, math.sqrt(np.count_nonzero(before != after))))


def _counted(what: str, before: np.ndarray, after: np.ndarray) -> str:
    return f"{after.sum()} of {len(after)} {what}, against {before.sum()} with the previous model"
