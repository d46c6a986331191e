"""The one store of what was judged: rows, pictures and their findings, in a folder that may have a size limit."""

import errno
import re
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path, PurePath

from pydantic import Field, PositiveFloat

from edgekit.core.console import say
from edgekit.core.drawing import annotated
from edgekit.core.errors import EdgekitError, reading
from edgekit.core.files import printable, write_atomically
from edgekit.core.folders import locked
from edgekit.core.images import ImageLike, as_file, encode_image, suffix_of, to_pixels
from edgekit.core.listing import IMAGE_SUFFIXES, is_hidden
from edgekit.core.manifest import Record
from edgekit.inspection.inspector import Inspection
from edgekit.line.finding_labels import FindingLabels
from edgekit.line.journal import InspectionRow, Journal, encoded, rows_in, table_of
from edgekit.runtime.unknown import UNKNOWN

FINDINGS, DOUBTFUL, PASSED, MARKED, HEAT = "findings", "doubtful", "passed", "marked", "heat"
NAME_BYTES = 200  # Of a kept picture's name, leaving room for its number within a file system's 255.
NO_ROOM = (errno.ENOSPC, errno.EDQUOT)
KEEP_PASSED = 0.01
VOLUMES = 8  # That fill the limit, and so the share of the records that is deleted at once.
ROW_COPIES = 4  # A row takes at most this many times its own bytes, with its line in the table and its labels.


class Keeping(Record):
    keep_passed: float = Field(ge=0, le=1)  # The share of the passed boards whose pictures are kept.
    max_gb: PositiveFloat | None
    draws: bool = True  # Whether marked pictures are kept too. Drawing one takes longer than judging it.


class Records(ExitStack):
    def __init__(self, folder: Path, classes: tuple[str, ...], keeping: Keeping) -> None:
        super().__init__()
        self.folder, self._labels, self._keeping = folder, FindingLabels(folder / FINDINGS, classes), keeping
        self._limit = keeping.max_gb and keeping.max_gb * 1e9
        with reading(f"cannot write {folder}"), ExitStack() as opened:
            taken = folder.exists() and not all(is_hidden(each.name) for each in folder.iterdir())
            if taken and not any(folder.glob("results*.jsonl")):
                raise EdgekitError(f"{folder} holds other files; choose an empty folder for --out")
            opened.enter_context(locked(folder))
            self._journal = Journal(folder)
            opened.callback(self._journal.close)
            self._labels.resume({Path(row["picture"]).name: row["detections"] for row in self._with_findings()})
            volumes = [*self._journal.closed, self._journal.file] if self._limit else []
            self._sizes = [sum(map(self._size_of, _with_pictures(folder, volume))) for volume in volumes]
            if self._limit and not self._journal.closed and self._sizes[0] > self._limit:
                raise EdgekitError(
                    f"{folder} already holds {self._sizes[0] / 1e9:.3g} GB, all of which would be deleted at once. "
                    "Give a higher --max-gb, or another --out"
                )
            self.push(opened.pop_all())
        self.callback(self._labels.save)

    def earlier(self) -> Iterator[InspectionRow]:
        for volume in (*self._journal.closed, self._journal.file):
            yield from _with_pictures(self.folder, volume)

    def add(self, row: InspectionRow, picture: ImageLike | None, result: Inspection) -> None:
        """Record a board, and complete its row. `picture` is as it was judged, which its file may no longer be."""
        with reading(f"cannot write {self.folder}"):
            if self._limit and self._sizes[-1] > self._limit / VOLUMES:
                self._labels.begin_file()
                self._journal.close_volume()
                self._sizes.append(0)
            row["record"] = self._journal.count + 1
            if picture is not None and (shelf := self._shelf_for(row)):
                self._keep(row, shelf, picture, result)
            self._journal.add(row)
            if result.size and row["detections"] and "picture" in row:
                self._labels.add(Path(row["picture"]).name, result.size, row["detections"])
            self._labels.save_if_due()
            if self._limit:
                self._sizes[-1] += self._size_of(row)
                while self._journal.closed and sum(self._sizes) > self._limit:
                    self._delete_oldest_volume()

    def _with_findings(self) -> Iterator[InspectionRow]:
        rows = (row for row in self.earlier() if row["detections"] and "picture" in row)
        return (row for row in rows if (self.folder / row["picture"]).exists())

    def _shelf_for(self, row: InspectionRow) -> str | None:
        if row["verdict"] == "PASS":  # By its hash, since every nth board might always come from the same fixture.
            return PASSED if int(str(row["inputs_sha256"])[:8], 16) < self._keeping.keep_passed * 16**8 else None
        return None if row["verdict"] == "ERROR" else FINDINGS if row["detections"] else DOUBTFUL

    def _keep(self, row: InspectionRow, shelf: str, picture: ImageLike, result: Inspection) -> None:
        try:
            content, suffix = as_file(picture), PurePath(row["image"]).suffix
            name = _numbered(row, suffix if suffix.lower() in IMAGE_SUFFIXES else suffix_of(content))
            write_atomically(self.folder / shelf / name, content, flush=False)
            row["picture"] = f"{shelf}/{name}"
            if result.found and self._keeping.draws:
                drawn = [annotated(picture, result.found)]
                if result.heat:
                    from edgekit.report.heat import heat_sheet  # Matplotlib is slow to import.

                    cells, scores = result.heat
                    drawn.append(heat_sheet(to_pixels(picture, 3), cells, scores[:, None], [UNKNOWN], cells=True))
                for file, each in zip(self._files_of(row)[1:], drawn, strict=False):
                    write_atomically(file, encode_image(each, "jpeg", quality=90), flush=False)
        except Exception as error:  # A picture that cannot be drawn must not cost this board or the next its verdict.
            if getattr(error.__cause__, "errno", None) in NO_ROOM:  # The board is judged again once there is room.
                raise
            say(f"warning: not all pictures of {printable(row['image'])} were saved: {error}")

    def _files_of(self, row: InspectionRow) -> list[Path]:
        """Return a board's picture, and where its marked copy and its heat map would be."""
        if "picture" not in row:
            return []
        kept = self.folder / row["picture"]
        return [kept, *(self.folder / shelf / f"{kept.stem}.jpg" for shelf in (MARKED, HEAT))]

    def _size_of(self, row: InspectionRow) -> int:
        return ROW_COPIES * len(encoded(row)) + sum(f.stat().st_size for f in self._files_of(row) if f.exists())

    def _delete_oldest_volume(self) -> None:
        """Its rows go last, so that an interruption leaves no picture that nothing names."""
        volume = self._journal.closed[0]
        for row in _with_pictures(self.folder, volume):
            for file in self._files_of(row):
                file.unlink(missing_ok=True)
        self._labels.delete_orphans()
        for file in (table_of(volume), volume):
            file.unlink(missing_ok=True)
        del self._journal.closed[0], self._sizes[0]


def _with_pictures(folder: Path, volume: Path) -> Iterator[InspectionRow]:
    """Yield a volume's rows. Those of earlier releases do not name their pictures, which are then looked for."""
    for row in rows_in(volume):
        if "picture" in row and not re.fullmatch(rf"({FINDINGS}|{DOUBTFUL}|{PASSED})/[^/\\]+", row["picture"]):
            raise EdgekitError(f"{volume}: record {row['record']} names a picture that is not among the records")
        if row["detections"] and "picture" not in row:
            picture = f"{FINDINGS}/{_numbered(row, PurePath(row['image']).suffix[:8] or '.png')}"
            if (folder / picture).exists():
                row["picture"] = picture
        yield row


def _numbered(row: InspectionRow, suffix: str) -> str:
    # Numbered, since a camera may give every picture one name; but at the end, where golden boards do not look.
    stem = "".join(each if each.isprintable() and each not in '<>:"\\|?*' else "_" for each in Path(row["image"]).stem)
    return f"{stem.lstrip('.').encode()[:NAME_BYTES].decode(errors='ignore') or 'board'}.{row['record']:06}{suffix}"
