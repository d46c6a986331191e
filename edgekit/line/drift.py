"""Noticing that a line is slowly moving away from what its model knows, while single boards still look right."""

import math
from collections import deque
from collections.abc import Callable, Iterable
from typing import TypedDict

import numpy as np

from edgekit.core.manifest import Manifest
from edgekit.core.picture_stats import Levels
from edgekit.inspection.picture_checks import Usual
from edgekit.line.journal import InspectionRow

# All but a few of the latest pictures must lie beyond a limit, so the limits can be far tighter than for one picture.
PICTURES, EXCEPTIONS = 25, 4
LIGHT, LENIENCY = 1.02, 0.3
SHOWN = {"white": "light", "contrast": "contrast", "sharpness": "sharpness", "noise": "noise"}
BOARDS = 200  # Over which a rate or a score is averaged.
SIGMAS, LEAST_CHANGE = 4.5, 0.03


class Reading(TypedDict):
    signal: str
    now: float | None  # None until there is a board.
    trained: list[float] | None  # The lowest and the highest at training, if the model holds them.
    alarm: bool


class Trend:
    """A figure's recent mean, against that at training and that of the line's first boards.

    Training knows only the figure for good boards, and not how many of this line's boards are defective.
    """

    def __init__(self, signal: str, trained: float | None) -> None:
        self.signal, self._trained = signal, [] if trained is None else [trained]
        self._recent, self._count = np.zeros(BOARDS), 0
        self._first: tuple[float, float] | None = None  # The mean and the variance.

    def add(self, value: float) -> None:
        self._recent[self._count % BOARDS] = value
        self._count += 1
        if self._count == BOARDS:
            self._first = self._recent.mean(), self._recent.var()

    def reading(self) -> Reading:
        now, alarm = float(self._recent.sum() / min(self._count, BOARDS)) if self._count else None, False
        if self._first and now is not None:
            known, variance = [self._first[0], *self._trained], self._first[1] + self._recent.var()
            margin = max(LEAST_CHANGE, SIGMAS * math.sqrt(variance / BOARDS))
            alarm = not min(known) - margin <= now <= max(known) + margin
        return Reading(signal=self.signal, now=now, trained=self._trained * 2 or None, alarm=alarm)


class Drift:
    """Follows one product under one model."""

    def __init__(self, manifest: Manifest) -> None:
        good, self._pictures = manifest.on_good_boards, manifest.pictures
        self._stops = Trend("stop rate", good.stopped if good else None)
        self._scores = Trend("score of passed boards", good.score if good else None)
        # The training pictures may differ so widely that a fading lamp never leaves their range.
        self._light = Trend("light", None)
        self._levels: deque[np.ndarray] = deque(maxlen=PICTURES)
        self._range = self._pictures and (Levels(**self._pictures.lowest), Levels(**self._pictures.highest))

    def add(self, row: InspectionRow, levels: Levels | None = None) -> None:
        self._stops.add(row["verdict"] != "PASS")
        if row["verdict"] == "PASS" and (score := row.get("score")) is not None:
            self._scores.add(score)
        if "light" in row:
            self._light.add(math.log(row["light"]))
        if levels:
            self._levels.append(np.array(levels))
        if not self._range and len(self._levels) == PICTURES:  # With no record of training, the first ones count.
            self._range = Levels(*np.min(self._levels, axis=0)), Levels(*np.max(self._levels, axis=0))

    def alarms(self) -> list[str]:
        """The wording holds no figures, so that it changes only when an alarm does."""
        faults = self._judged(Usual.faults)
        trends = (trend.signal for trend in (self._light, self._stops, self._scores) if trend.reading()["alarm"])
        return [
            *(f"the pictures are becoming {fault}" for fault in faults),
            *(f"the {each} has changed" for each in trends),
        ]

    def readings(self) -> list[Reading]:
        median = Levels(*np.median(self._levels, axis=0).tolist()) if self._levels else None
        known, strayed = self._pictures, self._judged(Usual.strayed)
        strayed += ["white"] * self._light.reading()["alarm"]
        of_pictures = (
            Reading(
                signal=signal,
                now=median and getattr(median, figure),
                trained=[known.lowest[figure], known.highest[figure]] if known else None,
                alarm=figure in strayed,
            )
            for figure, signal in SHOWN.items()
        )
        return [*of_pictures, self._stops.reading(), self._scores.reading()]

    def _judged(self, check: Callable[[Usual, Levels], Iterable[str]]) -> list[str]:
        """Check the figures that come nearest to the usual ones, of those that the latest pictures span."""
        if not self._range or len(self._levels) < PICTURES:
            return []
        ranked, (lowest, highest) = np.sort(self._levels, axis=0), self._range
        nearest = (np.add(lowest, highest) / 2).clip(ranked[EXCEPTIONS], ranked[-1 - EXCEPTIONS])
        return list(check(Usual(lowest._asdict(), highest._asdict(), LIGHT, LENIENCY), Levels(*nearest.tolist())))
