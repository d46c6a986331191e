"""Paths that a camera program sends as it takes its pictures, one for each board."""

import queue
import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from edgekit.core.errors import EdgekitError
from edgekit.core.images import ImageBytes

Stamp = tuple[int, int, int] | None


class CameraFeed:
    """Reads lines as they arrive, even while a board is judged, to notice a camera that does not wait for answers.

    Such a camera may write the next board's picture over one that has not been read yet.
    """

    def __init__(self, lines: Iterable[bytes]) -> None:
        self._arrivals: queue.SimpleQueue[tuple[str, Stamp] | None] = queue.SimpleQueue()
        self._waiting: Counter[str] = Counter()
        self._lock = threading.Lock()
        self._stamp: Stamp = None  # Of the current board's file, when its path arrived.
        threading.Thread(target=self._listen, args=[lines], daemon=True).start()

    def __iter__(self) -> Iterator[str]:
        for path, self._stamp in iter(self._arrivals.get, None):  # noqa: B020
            with self._lock:
                self._waiting[path] -= 1
                if not self._waiting[path]:
                    del self._waiting[path]
            yield path

    def read(self, path: str) -> ImageBytes:
        """Return the picture of the board that was yielded last."""
        if not path.strip():
            raise EdgekitError("the line is empty; send one image's path on each line")
        picture = ImageBytes.read(path)
        if _stamp(path) != self._stamp:
            raise _overwritten(path)
        return picture

    def check_not_reused(self, path: str) -> None:
        """Call this as late as possible before answering, since a camera sends a path only after writing its file."""
        if self._waiting[path]:
            raise _overwritten(path)

    def _listen(self, lines: Iterable[bytes]) -> None:
        try:
            for line in lines:
                path = line.decode("utf-8-sig", "surrogateescape").rstrip("\r\n")
                with self._lock:
                    self._waiting[path] += 1
                self._arrivals.put((path, _stamp(path)))
        finally:
            self._arrivals.put(None)


def _stamp(path: str) -> Stamp:
    try:
        status = Path(path).stat()
    except (OSError, ValueError):
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def _overwritten(path: str) -> EdgekitError:
    return EdgekitError(
        f"{path} was used again before this board was judged, so it may show a later board. "
        "Wait for each answer, or give each picture its own name"
    )
