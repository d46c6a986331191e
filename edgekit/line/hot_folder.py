"""A folder into which a camera program saves its pictures.

It is polled, because a network share sends no word of changes, and no event says that a file is whole.
"""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from edgekit.core.console import say
from edgekit.core.errors import EdgekitError
from edgekit.core.files import PathLike, Stamp, printable, stamp_of
from edgekit.core.images import ImageBytes, decode
from edgekit.core.listing import files_in, is_image
from edgekit.line.arrivals import Arrival

POLL_SECONDS = 0.05
QUIET_SECONDS = 0.25  # For which a file must stay as it is.
PATIENCE_SECONDS = 10  # After which a file that still looks unfinished is taken as it is.
UNWRITTEN = bytes(4096)  # Some programs give a file its full length first, and then fill it.
TEMPORARY_SUFFIXES = (".crdownload", ".filepart", ".part", ".partial", ".temp", ".tmp")


class HotFolder:
    """Yields each picture once it is whole, oldest first, and again whenever it is replaced.

    skipping: the command's own output folders.
    is_golden: tells the pictures that are no boards.
    """

    def __init__(self, folder: Path, skipping: Sequence[PathLike | None], is_golden: Callable[[Path], bool]) -> None:
        if not folder.is_dir():
            raise EdgekitError(f"{folder} is not a folder, so it cannot be watched")
        self._folder, self._skipping, self._is_golden = folder, skipping, is_golden
        self._done: dict[Path, Stamp] = {}
        self._waiting: dict[Path, tuple[Stamp, float]] = {}  # With the time since which the stamp has held.

    def arrivals(self, stop: threading.Event) -> Iterator[Arrival]:
        while not stop.is_set():
            started = time.monotonic()
            lost = self._scan()
            scan_seconds = time.monotonic() - started
            for path in lost:
                yield Arrival.lost(str(path), "it was removed before it could be inspected")
            for path in sorted(self._waiting, key=lambda path: (self._waiting[path][0] or (0,))[-1]):
                if not stop.is_set() and (arrival := self._take(path)):
                    yield arrival
            stop.wait(max(POLL_SECONDS, scan_seconds))  # A crowded folder must leave time for the model.

    def _scan(self) -> list[Path]:
        """Note new and changed files. Return the waiting ones that are gone, and were not just renamed."""
        files = (
            path for path in files_in(self._folder, self._skipping) if path.suffix.lower() not in TEMPORARY_SUFFIXES
        )
        stamps = {path: stamp for path in files if (stamp := stamp_of(path))}
        present, now = set(stamps.values()), time.monotonic()
        gone = [path for path, (stamp, _) in self._waiting.items() if path not in stamps and stamp not in present]
        self._done = {path: stamp for path, stamp in self._done.items() if stamps.get(path) == stamp}
        held = {path: each for path, each in self._waiting.items() if stamps.get(path) == each[0]}
        self._waiting = {path: held.get(path, (stamp, now)) for path, stamp in stamps.items() if path not in self._done}
        return list(filter(is_image, gone))

    def _take(self, path: Path) -> Arrival | None:
        stamp, since = self._waiting[path]
        quiet = time.monotonic() - since
        if quiet < QUIET_SECONDS:
            return None
        picture = _if_whole(path)
        if stamp_of(path) != stamp or (not picture and quiet < PATIENCE_SECONDS):
            return None
        self._done[path] = self._waiting.pop(path)[0]
        if not is_image(path):
            say(f"warning: {printable(str(path))} is not an image, and was left out")
            return None
        return None if self._is_golden(path) else Arrival.of(picture or path)


def _if_whole(path: Path) -> ImageBytes | None:
    with suppress(EdgekitError):
        if is_image(path) and not (picture := ImageBytes.read(path)).content.endswith(UNWRITTEN):
            decode(picture, scale=8)  # A JPEG is quicker to read at a smaller size.
            return picture
    return None
