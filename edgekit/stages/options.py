"""The options that every training command takes, and the clock that holds it to `minutes`."""

import time
from pathlib import Path
from typing import Any

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from edgekit.core.folders import saved_job
from edgekit.core.manifest import Record

START_AND_EXIT_SECONDS = 6  # Importing PyTorch and unloading it fall outside any function's clock.


class Options(Record):
    minutes: PositiveFloat | None = None
    steps: PositiveInt | None = None
    seed: NonNegativeInt = 0
    with_golden: bool = False
    group: str | None = None
    mirror: bool = True
    turn: bool = True
    pretrained: bool = True
    overwrite: bool = False

    @classmethod
    def given(cls, options: dict[str, Any], default_minutes: float) -> "Options":
        unlimited = options.get("minutes") is None and options.get("steps") is None
        return cls.checked(**options | {"minutes": default_minutes} if unlimited else options)

    def resuming(self, folder: Path) -> "Options":
        """Return these with the grouping of the job that is in a folder, unless they name their own."""
        return self.model_copy(update={"group": self.group or self.saved_in(folder).get("group")})

    def saved_in(self, folder: Path) -> dict[str, Any]:
        return {} if self.overwrite else saved_job(folder)

    @property
    def job(self) -> dict[str, Any]:
        """Those that decide the result."""
        return self.model_dump(exclude={"overwrite", "group"})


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

    def share(self, fraction: float, reserve: float) -> float | None:
        """Return that fraction of the seconds left after `reserve`, or None if there is no limit."""
        return None if self._minutes is None else fraction * max(0.0, 60 * self._minutes - self.spent - reserve)
