"""What `inspect` leaves in a folder. Each board is written as it is judged, so that a crash loses none."""

import csv
import json
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from edgekit.core.coco import Row, box_rows, document
from edgekit.core.errors import reading
from edgekit.core.files import as_cell, write_atomically, write_json
from edgekit.core.images import Size, encode_image, to_pixels
from edgekit.data.writing import LABELS
from edgekit.inspection.inspector import Inspection
from edgekit.report.pictures import annotated
from edgekit.runtime.unknown import UNKNOWN

LINES, TABLE, MARKED, HEAT, FINDINGS = "results.jsonl", "results.csv", "marked", "heat", "findings"
COLUMNS = ("time", "image", "verdict", "reason", "findings", "ms", "model_sha256")
SAVE_EVERY_SECONDS = 10  # The COCO file, which cannot be added to.


class Records(ExitStack):
    def __init__(self, folder: Path, classes: tuple[str, ...]) -> None:
        super().__init__()
        self._folder, self._classes = folder, classes
        self._boards: list[tuple[str, Size, list[Row]]] = []
        self._count, self._saved_at = 0, time.monotonic()
        folder.mkdir(parents=True, exist_ok=True)
        # Excel reads a CSV file as UTF-8 only after a byte-order mark.
        self._lines, table = (
            self.enter_context((folder / name).open("x", 1, encoding, "backslashreplace", newline=""))
            for name, encoding in ((LINES, "utf-8"), (TABLE, "utf-8-sig"))
        )
        self._table = csv.writer(table)
        self._table.writerow(COLUMNS)
        self.callback(self._save_labels)

    def log(self, row: dict[str, Any]) -> None:
        self._count += 1
        self._lines.write(json.dumps(row) + "\n")
        cells = row | {"findings": len(row["detections"])}
        self._table.writerow(as_cell(cells[column]) for column in COLUMNS)

    def keep(self, image: Path, result: Inspection) -> None:
        """Save the board that was logged last, if anything was found on it."""
        if not result.found or not result.size:
            return
        # Numbered, since a camera may give every picture one name; but at the end, where golden boards do not look.
        name = f"{image.stem}.{self._count:06}"
        with reading(image):
            write_atomically(self._folder / FINDINGS / f"{name}{image.suffix}", image.read_bytes())
        picture = encode_image(annotated(image, result.found), "jpeg", quality=90)
        write_atomically(self._folder / MARKED / f"{name}.jpg", picture)
        if result.heat:
            from edgekit.report.heat import heat_sheet  # Matplotlib is slow to import.

            cells, scores = result.heat
            sheet = heat_sheet(to_pixels(image, 1), cells, scores[:, None], [UNKNOWN])
            write_atomically(self._folder / HEAT / f"{name}.jpg", encode_image(sheet, "jpeg", quality=90))
        self._boards.append((f"{name}{image.suffix}", result.size, list(box_rows(result.found))))
        if time.monotonic() - self._saved_at > SAVE_EVERY_SECONDS:
            self._save_labels()

    def _save_labels(self) -> None:
        if self._boards:
            write_json(self._folder / FINDINGS / LABELS, document(self._boards, self._classes))
        self._saved_at = time.monotonic()
