"""What `inspect` leaves in a folder. Each board is written as it is judged, so that a crash loses none."""

import csv
import errno
import io
import itertools
import json
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import TypedDict

from edgekit.core.boxes import DetectionRow, Detections
from edgekit.core.console import say
from edgekit.core.drawing import annotated
from edgekit.core.errors import EdgekitError, reading
from edgekit.core.files import as_cell, printable, write_atomically
from edgekit.core.folders import locked
from edgekit.core.images import ImageLike, as_file, encode_image, to_pixels
from edgekit.core.listing import is_hidden
from edgekit.inspection.assembly import PartsReport
from edgekit.inspection.inspector import Heat, Inspection, Verdict
from edgekit.report.finding_labels import FindingLabels
from edgekit.runtime.unknown import UNKNOWN

LINES, TABLE, MARKED, HEAT, FINDINGS = "results.jsonl", "results.csv", "marked", "heat", "findings"
COLUMNS = ("time", "image", "verdict", "reason", "findings", "ms", "model_sha256")
NAME_BYTES = 200  # Of a kept picture's name, leaving room for its number within a file system's 255.
ROW_START = b'{"image": '
NO_ROOM = (errno.ENOSPC, errno.EDQUOT)


class _Optional(TypedDict, total=False):
    anomaly_sha256: str
    parts: PartsReport


class InspectionRow(_Optional):
    image: str
    verdict: Verdict
    reason: str
    detections: list[DetectionRow]
    score: float | None  # The model's highest on the board, also on a PASS. None after an ERROR.
    ms: float
    time: str
    model_sha256: str
    inputs_sha256: str | None  # Of the picture, its golden board and the options. Only with `out`.


class Records(ExitStack):
    """`results.jsonl` is the record. On a restart, the table and the labels get what they lack from it.

    models: the `_sha256` fields of the rows to come. One folder holds the verdicts of one model.
    """

    def __init__(self, folder: Path, classes: tuple[str, ...], models: Mapping[str, str]) -> None:
        super().__init__()
        self._folder, self._labels, self._count = folder, FindingLabels(folder / FINDINGS, classes), 0
        with reading(f"cannot write {folder}"), ExitStack() as opened:
            taken = folder.exists() and not all(is_hidden(each.name) for each in folder.iterdir())
            if taken and not (folder / LINES).exists():
                raise EdgekitError(f"{folder} holds other files; choose an empty folder for --out")
            opened.enter_context(locked(folder))
            self._lines = opened.enter_context((folder / LINES).open("a+b", buffering=0))
            kept = {}
            for row in self.earlier():
                self._count += 1
                if any(row.get(key) != models.get(key) for key in ("model_sha256", "anomaly_sha256")):
                    raise EdgekitError(f"{folder} holds the verdicts of another model; choose another --out")
                if row["detections"] and (file := self._kept(row["image"], self._count)).exists():
                    kept[file.name] = row["detections"]
            self._labels.resume(kept)
            self._open_table(opened)
            self.push(opened.pop_all())
        self.callback(self._labels.save)

    def earlier(self) -> Iterator[InspectionRow]:
        """Yield the rows that are there, and cut off one that was only half written."""
        with reading(self._folder / LINES), (self._folder / LINES).open("r+b") as lines:
            for line in lines:
                if not ROW_START.startswith(line[: len(ROW_START)]):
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
                yield row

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
            self._count += 1
            self._add_to_table(row)
            if row["detections"] and (kept := self._kept(row["image"], self._count)).exists():
                self._labels.add(kept.name, row["detections"])
        self._labels.save_if_due()

    def _open_table(self, opened: ExitStack) -> None:
        """The table is only ever added to, since an operator may have written notes in it."""
        file = self._folder / TABLE
        text = file.read_text("utf-8-sig", "replace") if file.exists() else ""
        torn = bool(text) and not text.endswith("\n")
        rows = sum(1 for _ in csv.reader(io.StringIO(text))) - torn
        # Excel reads a CSV file as UTF-8 only after a byte-order mark.
        self._table = csv.writer(opened.enter_context(file.open("a", 1, "utf-8-sig", "backslashreplace", newline="")))
        self._table.writerows([()] * torn + [COLUMNS] * (not rows))
        for row in itertools.islice(self.earlier(), max(0, rows - 1), None):
            self._add_to_table(row)

    def _add_to_table(self, row: InspectionRow) -> None:
        cells = {**row, "findings": len(row["detections"])}
        self._table.writerow(as_cell(cells[column]) for column in COLUMNS)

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
