"""What an operator has to review, what they decided, and how the day is going."""

import itertools
import threading
from collections import Counter
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import TypedDict, get_args

import numpy as np

from edgekit.core.errors import EdgekitError
from edgekit.core.images import ImageBytes
from edgekit.data.reviewed import Defect, ReviewedBoards
from edgekit.inspection.inspector import Verdict
from edgekit.line.journal import InspectionRow
from edgekit.line.station import Station
from edgekit.runtime.preprocess import Preprocessor

ORDER: tuple[Verdict, ...] = ("REVIEW", "FAIL", "PASS")  # The doubtful boards come first.
MAX_WAITING = 1000  # Of each verdict, so that a line whose boards nobody reviews needs no more memory.
MAX_DECIDED = 100  # That can be opened again.


class Today(TypedDict):
    verdicts: dict[str, int]
    defects: dict[str, int]  # By class: the model's findings, or the operator's on a board that was reviewed.


class Desk:
    def __init__(self, station: Station) -> None:
        assert station.records, "reviewing needs records"
        self._station, self._folder = station, station.records.folder
        self._reviewed, self._lock = ReviewedBoards(self._folder), threading.Lock()
        self._waiting: dict[Verdict, dict[int, InspectionRow]] = {verdict: {} for verdict in ORDER}
        self._decided: dict[int, InspectionRow] = {}
        self._day, self._verdicts, self._defects = "", Counter[str](), Counter[str]()
        for row in station.records.earlier():
            self.add(row, self.decision(row))
        station.listeners.append(self.add)

    def add(self, row: InspectionRow, decision: list[Defect] | None = None) -> None:
        with self._lock:
            if self._is_of_today(row):
                self._verdicts[row["verdict"]] += 1
                self._defects.update(_classes(row, decision))
            if "picture" in row and decision is None:
                _add_to_latest(self._waiting[row["verdict"]], row, MAX_WAITING)

    def today(self) -> Today:
        with self._lock:
            self._turn_the_day()
            verdicts = {verdict: self._verdicts[verdict] for verdict in get_args(Verdict)}
            return Today(verdicts=verdicts, defects=dict((+self._defects).most_common()))

    def waiting(self) -> list[int]:
        """Return the numbers of the boards to review, in order."""
        with self._lock:
            for rows in self._waiting.values():  # A size limit deletes the oldest pictures.
                for number, _ in list(itertools.takewhile(lambda item: not self._file(item[1]).exists(), rows.items())):
                    del rows[number]
            return [number for rows in self._waiting.values() for number in rows]

    def row(self, number: int) -> InspectionRow | None:
        with self._lock:
            return next((rows[number] for rows in (*self._waiting.values(), self._decided) if number in rows), None)

    def picture(self, row: InspectionRow) -> ImageBytes:
        return ImageBytes(row["image"], ImageBytes.read(self._file(row)).content, row.get("product"))

    def pixels(self, row: InspectionRow) -> np.ndarray:
        return self._preprocessor().pixels(self.picture(row))

    def golden(self, row: InspectionRow) -> np.ndarray | None:
        """Return the golden board as it lies under the picture, if there is one that matches."""
        inspector, picture, preprocessor = self._station.judge.inspector, self.picture(row), self._preprocessor()
        with suppress(EdgekitError):
            if (golden := inspector.goldens.match(picture)) is not None:
                return preprocessor.align(preprocessor.alone(picture), picture, golden, inspector.region).golden
        return None

    def decision(self, row: InspectionRow) -> list[Defect] | None:
        return self._reviewed.defects_of(self._file(row).name) if "picture" in row else None

    def decide(self, row: InspectionRow, defects: list[Defect]) -> None:
        """Save all the defects that a board really has. None at all make it a good board."""
        picture, golden = self.picture(row), self.golden(row)
        with self._reviewed.lock:
            earlier = self.decision(row)
            self._reviewed.save(self._file(row).name, picture, golden, defects)
            with self._lock:
                if self._is_of_today(row):
                    self._defects.subtract(_classes(row, earlier))
                    self._defects.update(_classes(row, defects))
                self._waiting[row["verdict"]].pop(row["record"], None)
                _add_to_latest(self._decided, row, MAX_DECIDED)

    def _preprocessor(self) -> Preprocessor:
        return Preprocessor(3, bit_depth=self._station.judge.inspector.models[0].preprocessor.bit_depth)

    def _file(self, row: InspectionRow) -> Path:
        return self._folder / row["picture"]

    def _is_of_today(self, row: InspectionRow) -> bool:
        self._turn_the_day()
        return row["time"].startswith(self._day)

    def _turn_the_day(self) -> None:
        if (day := date.today().isoformat()) != self._day:
            self._day, self._verdicts, self._defects = day, Counter(), Counter()


def _classes(row: InspectionRow, decision: list[Defect] | None) -> list[str]:
    return [each["label"] for each in row["detections"]] if decision is None else [each.label for each in decision]


def _add_to_latest(rows: dict[int, InspectionRow], row: InspectionRow, most: int) -> None:
    rows[row["record"]] = row
    if len(rows) > most:
        del rows[next(iter(rows))]
