"""Upper confidence bounds on a rate, also where the trials come in groups that fail together."""

import math

import numpy as np

CONFIDENCE = 0.95
_RATES = 1 / (1 + np.exp(-np.linspace(-20, 20, 20_001)))  # Evenly spaced in logits, so that tiny rates are exact too.


def upper_bound(failures: float, trials: float) -> float:
    """Return Clopper and Pearson's one-sided bound: a quantile of the beta distribution, so counts may be fractions."""
    if failures >= trials - 0.5:
        return 1.0
    log_density = (failures + 1) * np.log(_RATES) + (trials - failures) * np.log1p(-_RATES)
    density = np.exp(log_density - log_density.max())
    return float(np.interp(CONFIDENCE * density.sum(), density.cumsum() - density / 2, _RATES))


def group_size(groups: np.ndarray) -> float:
    """Return the size of the average member's group, given each member's group number.

    If a group's members always failed together, they would be worth this many times fewer trials (Kish, 1965).
    """
    return float(np.bincount(groups)[groups].mean()) if len(groups) else 1.0


def grouped_bound(failures: float, groups: np.ndarray) -> float:
    """Return a bound on the members' failure rate that holds however strongly they are correlated in a group."""
    size = group_size(groups)
    return upper_bound(failures / size, len(groups) / size)


def max_failures(groups: np.ndarray, rate: float) -> int:
    """Return how many failures still bound the rate by `rate`, or -1 if even none does not."""
    low, high = -1, len(groups)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if grouped_bound(middle, groups) <= rate else (low, middle)
    return low


def trials_needed(rate: float) -> int:
    """Return how many trials without a failure bound the rate by `rate`."""
    return math.ceil(math.log1p(-CONFIDENCE) / math.log1p(-rate))
