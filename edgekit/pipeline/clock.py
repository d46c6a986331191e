"""Holding a whole command to `--minutes`."""

import time
from typing import NamedTuple

START_AND_EXIT_SECONDS = 6  # Importing PyTorch and unloading it fall outside any function's clock.


class Share(NamedTuple):
    """The part of a command's budget that one stage may train for."""

    time: float = 1  # Of the time that is left, after the reserve.
    steps: float = 1  # Of --steps.
    reserve: float = 0  # Seconds to keep for the work after training.


class Clock:
    def __init__(self, minutes: float | None) -> None:
        self._minutes = minutes
        self._started = time.monotonic() - START_AND_EXIT_SECONDS

    def charge(self, seconds: float) -> None:
        """Count time that an interrupted run of the same command had used."""
        self._started -= seconds

    @property
    def spent(self) -> float:
        return time.monotonic() - self._started

    def seconds_for(self, share: Share) -> float | None:
        """Return None if there is no time limit."""
        return None if self._minutes is None else share.time * max(0.0, 60 * self._minutes - self.spent - share.reserve)
