"""The findings of `inspect` as COCO files, for correcting in a labelling tool. A corrected file is never replaced."""

import json
import re
import time
from pathlib import Path

from edgekit.core.boxes import DetectionRow, Detections
from edgekit.core.coco import Row, box_rows, document
from edgekit.core.errors import reading
from edgekit.core.files import read_text, write_json
from edgekit.core.images import Size, image_size

SAVE_EVERY_SECONDS = 10  # A COCO file cannot be added to, so it is written again this often.
BOARDS_PER_FILE = 1000  # So that neither memory nor the time to save grows over a shift.

Board = tuple[str, Size, list[Row]]


class FindingLabels:
    """Call `resume` with the boards that are recorded already, and then `add` with each new one."""

    def __init__(self, folder: Path, classes: tuple[str, ...]) -> None:
        self._folder, self._classes = folder, classes
        self._boards: list[Board] = []
        self._number, self._saved_at = 1, time.monotonic()

    def resume(self, recorded: dict[str, list[DetectionRow]]) -> None:
        """recorded: the findings in each kept picture, by its name."""
        names = (re.fullmatch(r"labels(?:-(\d+))?\.json", file.name) for file in self._folder.glob("labels*.json"))
        listed: set[str] = set()
        for number in sorted(int(name[1] or 1) for name in names if name):
            self._number = number
            with reading(self._file):
                saved = json.loads(read_text(self._file))
                own = [Path(image["file_name"]).name for image in saved["images"]]
            listed.update(own)
        if self._file.exists():  # Go on in the last file, unless it is full or has been edited.
            boards = [self._board(name, recorded[name]) for name in own if name in recorded]
            if len(boards) < BOARDS_PER_FILE and document(boards, self._classes) == saved:
                self._boards = boards
            else:
                self._number += 1
        for name, findings in recorded.items():
            if name not in listed:
                self.add(name, findings)

    def add(self, name: str, findings: list[DetectionRow]) -> None:
        self._boards.append(self._board(name, findings))
        if len(self._boards) == BOARDS_PER_FILE:
            self.save()
            self._boards, self._number = [], self._number + 1

    def save_if_due(self) -> None:
        if time.monotonic() - self._saved_at > SAVE_EVERY_SECONDS:
            self.save()

    def save(self) -> None:
        if self._boards:
            write_json(self._file, document(self._boards, self._classes))
        self._saved_at = time.monotonic()

    @property
    def _file(self) -> Path:
        return self._folder / ("labels.json" if self._number == 1 else f"labels-{self._number}.json")

    def _board(self, name: str, findings: list[DetectionRow]) -> Board:
        return name, image_size(self._folder / name), list(box_rows(Detections.from_json(findings, self._classes)))
