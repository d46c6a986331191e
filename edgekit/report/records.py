"""What `inspect` leaves in a folder. Each board is written as it is judged, so that a crash loses none."""

import csv
import errno
import json
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from edgekit.core.boxes import Detections
from edgekit.core.coco import Row, box_rows, document
from edgekit.core.console import say
from edgekit.core.errors import EdgekitError, reading
from edgekit.core.files import as_cell, read_bytes, write_atomically, write_json
from edgekit.core.images import Size, encode_image, image_size, to_pixels
from edgekit.inspection.inspector import Inspection
from edgekit.report.pictures import annotated
from edgekit.runtime.unknown import UNKNOWN

LINES, TABLE, MARKED, HEAT, FINDINGS = "results.jsonl", "results.csv", "marked", "heat", "findings"
COLUMNS = ("time", "image", "verdict", "reason", "findings", "ms", "model_sha256")
SAVE_EVERY_SECONDS = 10  # A COCO file, which cannot be added to.
BOARDS_PER_FILE = 1000  # Likewise, so that neither memory nor the time to save grows over a shift.
NO_ROOM = (errno.ENOSPC, errno.EDQUOT)


class Records(ExitStack):
    """`results.jsonl` is the record. After an interruption, the table and the labels are made again from it."""

    def __init__(self, folder: Path, classes: tuple[str, ...]) -> None:
        super().__init__()
        self._folder, self._classes = folder, classes
        self._boards: list[tuple[str, Size, list[Row]]] = []
        self._count, self._files, self._saved_at = 0, 1, time.monotonic()
        with reading(f"cannot write {folder}"):
            self._lines = self.enter_context((folder / LINES).open("a+b", buffering=0))
            # Excel reads a CSV file as UTF-8 only after a byte-order mark.
            table = (folder / TABLE).open("w", 1, "utf-8-sig", "backslashreplace", newline="")
            self._table = csv.writer(self.enter_context(table))
            self._table.writerow(COLUMNS)
            for row in self.earlier():
                self._index(row)
        self.callback(self._save_labels)

    def earlier(self) -> Iterator[dict[str, Any]]:
        """Yield the rows that are there, and cut off one that was only half written."""
        with reading(self._folder / LINES), (self._folder / LINES).open("r+b") as lines:
            for line in lines:
                if line.endswith(b"\n"):
                    yield json.loads(line)
                else:
                    lines.truncate(lines.tell() - len(line))

    def add(self, row: dict[str, Any], result: Inspection) -> None:
        try:
            self._keep(Path(row["image"]), result)
        except EdgekitError as error:
            if getattr(error.__cause__, "errno", None) in NO_ROOM:  # The board is judged again once there is some.
                raise
            say(f"warning: no picture was kept: {error}")
        with reading(f"cannot write {self._folder / LINES}"):
            line = (json.dumps(row) + "\n").encode()
            while line:  # A full disk first takes a part.
                line = line[self._lines.write(line) :]
            self._index(row)

    def _keep(self, image: Path, result: Inspection) -> None:
        """Save the board that is to be logged next, if anything was found on it."""
        if not result.found:
            return
        kept = self._kept(image, self._count + 1)
        write_atomically(kept, read_bytes(image))
        pictures = {MARKED: annotated(image, result.found)}
        if result.heat:
            from edgekit.report.heat import heat_sheet  # Matplotlib is slow to import.

            cells, scores = result.heat
            pictures[HEAT] = heat_sheet(to_pixels(image, 1), cells, scores[:, None], [UNKNOWN], cells=True)
        for folder, picture in pictures.items():
            write_atomically(self._folder / folder / f"{kept.stem}.jpg", encode_image(picture, "jpeg", quality=90))

    def _kept(self, image: Path, number: int) -> Path:
        # Numbered, since a camera may give every picture one name; but at the end, where golden boards do not look.
        return self._folder / FINDINGS / f"{image.stem}.{number:06}{image.suffix}"

    def _index(self, row: dict[str, Any]) -> None:
        self._count += 1
        cells = row | {"findings": len(row["detections"])}
        self._table.writerow(as_cell(cells[column]) for column in COLUMNS)
        if row["detections"] and (kept := self._kept(Path(row["image"]), self._count)).exists():
            found = Detections.from_json(row["detections"], self._classes)
            self._boards.append((kept.name, image_size(kept), list(box_rows(found))))
        if len(self._boards) == BOARDS_PER_FILE or time.monotonic() - self._saved_at > SAVE_EVERY_SECONDS:
            self._save_labels()

    def _save_labels(self) -> None:
        if self._boards:
            name = "labels.json" if self._files == 1 else f"labels-{self._files}.json"
            write_json(self._folder / FINDINGS / name, document(self._boards, self._classes))
        if len(self._boards) == BOARDS_PER_FILE:
            self._boards, self._files = [], self._files + 1
        self._saved_at = time.monotonic()
