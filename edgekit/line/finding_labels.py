"""The findings of `inspect` as COCO files, for correcting in a labelling tool. A corrected file is never replaced."""

import json
import re
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from edgekit.core.boxes import DetectionRow, Detections
from edgekit.core.coco import box_rows, document
from edgekit.core.errors import EdgekitError, reading
from edgekit.core.files import read_text, write_atomically
from edgekit.core.images import Size, image_size

SAVE_EVERY_SECONDS = 10  # A COCO file cannot be added to, so it is written again this often.
BOARDS_PER_FILE = 1000  # So that neither memory nor the time to save grows over a shift.

Board = tuple[str, Size, list[DetectionRow]]


class FindingLabels:
    """Call `resume` with the boards that are recorded already, and then `add` with each new one."""

    def __init__(self, folder: Path, classes: tuple[str, ...]) -> None:
        self._folder, self._classes = folder, classes
        self._boards: list[Board] = []
        self._number, self._saved_at = 1, time.monotonic()

    def resume(self, recorded: dict[str, list[DetectionRow]]) -> None:
        """recorded: the findings in each kept picture, by its name."""
        listed: set[str] = set()
        for self._number, file in self._files():  # noqa: B020
            saved, own = _read(file)
            listed.update(own)
        if self._file.exists():  # Go on in the last file, unless it is full or has been edited.
            boards = [board for name in own if name in recorded for board in self._saved_board(name, recorded[name])]
            if len(boards) < BOARDS_PER_FILE and self._document(boards) == saved:
                self._boards = boards
            else:
                self._number += 1
        for name, findings in recorded.items():
            for board in () if name in listed else self._saved_board(name, findings):
                self.add(*board)

    def add(self, name: str, size: Size, findings: list[DetectionRow]) -> None:
        self._boards.append((name, size, findings))
        if len(self._boards) >= BOARDS_PER_FILE:
            self.begin_file()

    def begin_file(self) -> None:
        if self._boards:
            self.save()
            self._boards, self._number = [], self._number + 1

    def delete_orphans(self) -> None:
        """Delete the oldest files, as far as all their pictures are gone."""
        for _, file in self._files():
            if any((self._folder / name).exists() for name in _read(file)[1]):
                return
            file.unlink()

    def save_if_due(self) -> None:
        if time.monotonic() - self._saved_at > SAVE_EVERY_SECONDS:
            self.save()

    def save(self) -> None:
        if self._boards:
            write_atomically(self._file, json.dumps(self._document(self._boards)))
        self._saved_at = time.monotonic()

    @property
    def _file(self) -> Path:
        return self._folder / ("labels.json" if self._number == 1 else f"labels-{self._number}.json")

    def _files(self) -> list[tuple[int, Path]]:
        names = (re.fullmatch(r"labels(?:-(\d+))?\.json", file.name) for file in self._folder.glob("labels*.json"))
        return sorted((int(name[1] or 1), self._folder / name[0]) for name in names if name)

    def _saved_board(self, name: str, findings: list[DetectionRow]) -> list[Board]:
        """Return nothing for a picture that a power cut has left empty."""
        with suppress(EdgekitError):
            return [(name, image_size(self._folder / name), findings)]
        return []

    def _document(self, boards: list[Board]) -> dict[str, Any]:
        # Boards that another model judged may have other classes.
        found = (each["label"] for _, _, findings in boards for each in findings)
        classes = tuple(dict.fromkeys([*self._classes, *found]))
        rows = ((name, size, box_rows(Detections.from_json(findings, classes))) for name, size, findings in boards)
        return document(rows, classes)


def _read(file: Path) -> tuple[object, list[str]]:
    """Return a label file's content, and the names of its pictures."""
    with reading(file):
        saved = json.loads(read_text(file))
        return saved, [Path(image["file_name"]).name for image in saved["images"]]
