"""Where the scores of good pictures end."""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

UPPER_QUANTILE = 0.8
PRIOR_PICTURES = 5  # The expected spread counts as much as this many pictures.
SPREADS = 3  # From the median to the limit.


class Limit(NamedTuple):
    score: float
    spread: float


def steady_limit(scores: Sequence[float], pictures: int, expected_spread: float) -> Limit:
    """Return a score that few good pictures will reach, given the highest scores of some on a logarithmic scale.

    It follows from their median and their spread, so one odd picture hardly moves it.
    pictures: how many different ones the scores came from.
    """
    median, upper = np.quantile(scores, [0.5, UPPER_QUANTILE], method="lower").tolist()
    measured = (upper - median) / NormalDist().inv_cdf(UPPER_QUANTILE)
    spread = math.sqrt(np.average([measured**2, expected_spread**2], weights=[pictures, PRIOR_PICTURES]))
    return Limit(median + SPREADS * spread, spread)
