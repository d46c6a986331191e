"""Paths that a camera program sends as it takes its pictures, one for each board."""

import queue
import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial

from edgekit.core.errors import EdgekitError
from edgekit.core.files import Stamp, stamp_of
from edgekit.core.images import ImageBytes
from edgekit.line.arrivals import Arrival


class CameraFeed:
    """Reads lines as they arrive, even while a board is judged, to notice a camera that does not wait for answers.

    Such a camera may write the next board's picture over one that has not been read yet.
    """

    def __init__(self, lines: Iterable[bytes]) -> None:
        self._arrivals: queue.SimpleQueue[tuple[str, Stamp] | None] = queue.SimpleQueue()
        self._waiting: Counter[str] = Counter()
        self._lock = threading.Lock()
        threading.Thread(target=self._listen, args=[lines], daemon=True).start()

    def __iter__(self) -> Iterator[str]:
        return (arrival.name for arrival in self.arrivals())

    def arrivals(self) -> Iterator[Arrival]:
        for path, stamp in iter(self._arrivals.get, None):
            with self._lock:
                self._waiting[path] -= 1
                if not self._waiting[path]:
                    del self._waiting[path]
            yield Arrival(path, partial(_read, path, stamp), partial(self._check_not_reused, path))

    def _check_not_reused(self, path: str) -> None:
        """This comes as late as possible, since a camera sends a path only after writing its file."""
        if self._waiting[path]:
            raise _overwritten(path)

    def _listen(self, lines: Iterable[bytes]) -> None:
        try:
            for line in lines:
                path = line.decode("utf-8-sig", "surrogateescape").rstrip("\r\n")
                with self._lock:
                    self._waiting[path] += 1
                self._arrivals.put((path, stamp_of(path)))
        finally:
            self._arrivals.put(None)


def _read(path: str, stamp: Stamp) -> ImageBytes:
    """stamp: the file's, when its path arrived."""
    if not path.strip():
        raise EdgekitError("the line is empty; send one image's path on each line")
    picture = ImageBytes.read(path)
    if stamp_of(path) != stamp:
        raise _overwritten(path)
    return picture


def _overwritten(path: str) -> EdgekitError:
    return EdgekitError(
        f"{path} was used again before this board was judged, so it may show a later board. "
        "Wait for each answer, or give each picture its own name"
    )
