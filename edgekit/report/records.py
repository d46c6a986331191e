"""What `inspect` leaves in a folder. Each board is written as it is judged, so that a crash loses none."""

import csv
import errno
import json
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import TypedDict

from edgekit.core.boxes import DetectionRow, Detections
from edgekit.core.coco import Row, box_rows, document
from edgekit.core.console import say
from edgekit.core.drawing import annotated
from edgekit.core.errors import EdgekitError, reading
from edgekit.core.files import as_cell, printable, write_atomically, write_json
from edgekit.core.folders import locked
from edgekit.core.images import ImageLike, Size, as_file, encode_image, image_size, to_pixels
from edgekit.core.listing import is_hidden
from edgekit.inspection.inspector import Heat, Inspection, Verdict
from edgekit.runtime.unknown import UNKNOWN

LINES, TABLE, MARKED, HEAT, FINDINGS = "results.jsonl", "results.csv", "marked", "heat", "findings"
COLUMNS = ("time", "image", "verdict", "reason", "findings", "ms", "model_sha256")
SAVE_EVERY_SECONDS = 10  # A COCO file cannot be added to, so it is written again this often.
BOARDS_PER_FILE = 1000  # In one COCO file, so that neither memory nor the time to save grows over a shift.
NAME_BYTES = 200  # Of a kept picture's name, leaving room for its number within a file system's 255.
NO_ROOM = (errno.ENOSPC, errno.EDQUOT)


class _WithAnomaly(TypedDict, total=False):
    anomaly_sha256: str


class InspectionRow(_WithAnomaly):
    image: str
    verdict: Verdict
    reason: str
    detections: list[DetectionRow]
    ms: float
    time: str
    model_sha256: str
    inputs_sha256: str | None  # Of the picture, its golden board and the options. Only with `out`.


class Records(ExitStack):
    """`results.jsonl` is the record. When a folder is opened again, the table and the labels are made anew from it.

    models: the `_sha256` fields of the rows to come. One folder holds the verdicts of one model.
    """

    def __init__(self, folder: Path, classes: tuple[str, ...], models: Mapping[str, str]) -> None:
        super().__init__()
        self._folder, self._classes = folder, classes
        self._boards: list[tuple[str, Size, list[Row]]] = []
        self._count, self._files, self._saved_at = 0, 1, time.monotonic()
        with reading(f"cannot write {folder}"), ExitStack() as opened:
            taken = folder.exists() and not all(is_hidden(each.name) for each in folder.iterdir())
            if taken and not (folder / LINES).exists():
                raise EdgekitError(f"{folder} holds other files; choose an empty folder for --out")
            opened.enter_context(locked(folder))
            self._lines = opened.enter_context((folder / LINES).open("a+b", buffering=0))
            self._refuse_other_models(models)
            # Excel reads a CSV file as UTF-8 only after a byte-order mark.
            table = (folder / TABLE).open("w", 1, "utf-8-sig", "backslashreplace", newline="")
            self._table = csv.writer(opened.enter_context(table))
            self._table.writerow(COLUMNS)
            for row in self.earlier():
                self._index(row)
            self.push(opened.pop_all())
        self.callback(self._save_labels)

    def earlier(self) -> Iterator[InspectionRow]:
        """Yield the rows that are there, and cut off one that was only half written."""
        with reading(self._folder / LINES), (self._folder / LINES).open("r+b") as lines:
            for line in lines:
                if line.endswith(b"\n"):
                    yield json.loads(line)
                else:
                    lines.truncate(lines.tell() - len(line))

    def add(self, row: InspectionRow, picture: ImageLike | None, result: Inspection) -> None:
        """picture: as it was judged, which its file may no longer be."""
        try:
            if picture is not None and result.found:
                self._keep(row["image"], picture, result.found, result.heat)
        except Exception as error:  # A picture that cannot be drawn must not cost this board or the next its verdict.
            if getattr(error.__cause__, "errno", None) in NO_ROOM:  # The board is judged again once there is room.
                raise
            say(f"warning: no marked picture of {printable(row['image'])} was saved: {error}")
        with reading(f"cannot write {self._folder / LINES}"):
            line = (json.dumps(row) + "\n").encode()
            while line:  # A full disk first takes a part.
                line = line[self._lines.write(line) :]
            self._index(row)

    def _refuse_other_models(self, models: Mapping[str, str]) -> None:
        with reading(self._folder / LINES), (self._folder / LINES).open("rb") as lines:
            first = json.loads(line) if (line := lines.readline()).endswith(b"\n") else models
            if (first["model_sha256"], first.get("anomaly_sha256")) != (
                models["model_sha256"],
                models.get("anomaly_sha256"),
            ):
                raise EdgekitError(f"{self._folder} holds the verdicts of another model; choose another --out")

    def _keep(self, name: str, picture: ImageLike, found: Detections, heat: Heat | None) -> None:
        kept = self._kept(name, self._count + 1)
        write_atomically(kept, as_file(picture))
        drawn = {MARKED: annotated(picture, found)}
        if heat:
            from edgekit.report.heat import heat_sheet  # Matplotlib is slow to import.

            cells, scores = heat
            drawn[HEAT] = heat_sheet(to_pixels(picture, 3), cells, scores[:, None], [UNKNOWN], cells=True)
        for folder, each in drawn.items():
            write_atomically(self._folder / folder / f"{kept.stem}.jpg", encode_image(each, "jpeg", quality=90))

    def _kept(self, image: str, number: int) -> Path:
        # Numbered, since a camera may give every picture one name; but at the end, where golden boards do not look.
        name = Path("".join(each if each.isprintable() else "_" for each in image))
        stem = name.stem.lstrip(".").encode()[:NAME_BYTES].decode(errors="ignore") or "board"
        return self._folder / FINDINGS / f"{stem}.{number:06}{name.suffix[:8] or '.png'}"

    def _index(self, row: InspectionRow) -> None:
        self._count += 1
        cells = {**row, "findings": len(row["detections"])}
        self._table.writerow(as_cell(cells[column]) for column in COLUMNS)
        if row["detections"] and (kept := self._kept(row["image"], self._count)).exists():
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
