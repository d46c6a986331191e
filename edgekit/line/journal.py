"""The rows of a records folder. Each is written as its board is judged, so that a crash loses none."""

import csv
import io
import itertools
import json
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TypedDict

from edgekit.core.boxes import DetectionRow
from edgekit.core.errors import reading
from edgekit.core.files import as_cell
from edgekit.core.listing import RECORDS
from edgekit.inspection.assembly import PartsReport
from edgekit.inspection.inspector import Verdict

COLUMNS = ("time", "image", "verdict", "reason", "findings", "ms", "model_sha256")
ROW_START = b'{"image": '


class _Optional(TypedDict, total=False):
    anomaly_sha256: str
    parts: PartsReport
    product: str
    light: float  # The grey level of the picture's brightest parts.
    drift: list[str]  # The alarms that were on.
    record: int  # The row's number in its folder, from 1.
    picture: str  # Where in that folder the picture is kept.


class InspectionRow(_Optional):
    image: str
    verdict: Verdict
    reason: str
    detections: list[DetectionRow]
    score: float | None  # The model's highest on the board, also on a PASS. None after an ERROR.
    ms: float
    time: str
    model_sha256: str
    inputs_sha256: str | None  # Of the picture, its golden board and the options. Only with records.


class Journal:
    """`results.jsonl` is the record. On a restart, `results.csv` gets what it lacks from it.

    To be bounded in size, a journal is cut into volumes. A closed one is named by the number of its last row.
    """

    def __init__(self, folder: Path) -> None:
        self.file, self._opened = folder / RECORDS, ExitStack()
        self.closed = sorted(folder.glob("results.*[0-9].jsonl"))
        self.file.touch()
        self.count = max((row["record"] for row in self.rows()), default=0)
        self._open()

    def rows(self) -> Iterator[InspectionRow]:
        return itertools.chain.from_iterable(map(rows_in, [*self.closed, self.file]))

    def add(self, row: InspectionRow) -> None:
        line, start = encoded(row), self._lines.seek(0, io.SEEK_END)
        with reading(f"cannot write {self.file}"):
            try:
                while line:  # A full disk first takes a part, which must not run into the next row.
                    line = line[self._lines.write(line) :]
            except OSError:
                self._lines.truncate(start)
                raise
            self.count += 1
            self._add_to_table(row)

    def close_volume(self) -> None:
        self.close()
        volume = self.file.with_suffix(f".{self.count:012}.jsonl")
        try:
            table_of(self.file).replace(table_of(volume))
            self.closed.append(self.file.replace(volume))
        finally:
            self._open()

    def close(self) -> None:
        self._opened.close()

    def _open(self) -> None:
        """The table is only ever added to, since an operator may have written notes in it."""
        self._lines = self._opened.enter_context(self.file.open("ab", buffering=0))
        file = table_of(self.file)
        text = file.read_text("utf-8-sig", "replace") if file.exists() else ""
        torn = bool(text) and not text.endswith("\n")
        rows = sum(1 for _ in csv.reader(io.StringIO(text))) - torn
        # Excel reads a CSV file as UTF-8 only after a byte-order mark.
        table = self._opened.enter_context(file.open("a", 1, "utf-8-sig", "backslashreplace", newline=""))
        self._table = csv.writer(table)
        self._table.writerows([()] * torn + [COLUMNS] * (not rows))
        for row in itertools.islice(rows_in(self.file), max(0, rows - 1), None):
            self._add_to_table(row)

    def _add_to_table(self, row: InspectionRow) -> None:
        cells = {**row, "findings": len(row["detections"])}
        self._table.writerow(as_cell(cells[column]) for column in COLUMNS)


def encoded(row: InspectionRow) -> bytes:
    return (json.dumps(row) + "\n").encode()


def table_of(volume: Path) -> Path:
    return volume.with_suffix(".csv")


def rows_in(volume: Path) -> Iterator[InspectionRow]:
    """Yield a volume's rows, and cut off one that was only half written."""
    with reading(volume), volume.open("r+b") as lines:
        for number, line in enumerate(lines, start=1):
            if not ROW_START.startswith(line[: len(ROW_START)].rstrip(b"\0")):  # A power cut can leave zeros.
                raise ValueError("it holds a line that edgekit did not write; choose another --out")
            try:
                row = json.loads(line)
            except ValueError:
                if line.endswith(b"\n"):
                    raise
                lines.truncate(lines.tell() - len(line))
                return
            if not line.endswith(b"\n"):
                lines.write(b"\n")
            yield row | {"record": row.get("record", number)}
