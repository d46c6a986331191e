"""The frames of a video file or a camera, through OpenCV. Each frame that is taken counts as one board."""

import itertools
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import cv2

from edgekit.core.errors import EdgekitError
from edgekit.core.files import PathLike
from edgekit.line.arrivals import Arrival

COUNT_ERROR = 2  # Some formats give only an estimate of their number of frames.


class Video:
    """source: a file, a device such as /dev/video0, or a camera's number.

    every: the seconds from one frame that is taken to the next. By default, all are taken.
    """

    def __init__(self, source: PathLike | int, every: float | None = None) -> None:
        path, self._every = Path(str(source)), every or 0
        numbered = str(source).isdecimal() and not path.is_file()
        if not numbered and not path.exists():
            raise EdgekitError(f"{source}: no such video. Give a file, or a camera's number such as 0")
        self._name, self._is_live = f"camera {source}" if numbered else str(source), not path.is_file()
        # Absolute, or FFmpeg would take a name with a colon for a web address.
        self._capture = cv2.VideoCapture(int(path.name) if numbered else str(path.absolute()))
        if not self._capture.isOpened():
            cause = "it is not connected, or is in use" if self._is_live else "it is not a video that OpenCV reads"
            raise EdgekitError(f"{self._name} cannot be opened: {cause}")
        self._capture.set(cv2.CAP_PROP_BUFFERSIZE, 1)  # Or a camera's frames would be old by the time they are judged.

    def arrivals(self, stop: threading.Event) -> Iterator[Arrival]:
        capture, due = self._capture, 0.0
        promised = capture.get(cv2.CAP_PROP_FRAME_COUNT)
        try:
            for number in itertools.takewhile(lambda _: not stop.is_set(), itertools.count(1)):
                name = f"{self._name}#{number}"
                if not capture.grab():
                    if self._is_live:
                        yield Arrival.lost(name, "the camera has stopped sending pictures")
                    elif number == 1 or number + COUNT_ERROR <= promised:
                        yield Arrival.lost(name, f"the video breaks off after {number - 1} of {promised:.0f} frames")
                    return
                seconds = time.monotonic() if self._is_live else capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
                if round(seconds - due, 3) >= 0 or not self._every:
                    due = seconds + self._every
                    yield Arrival(name, partial(self._frame, name))
        finally:
            capture.release()

    def _frame(self, name: str) -> "cv2.typing.MatLike":
        with suppress(cv2.error):
            if (frame := self._capture.retrieve()[1]) is not None:
                return cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)
        raise EdgekitError(f"{name}: the frame cannot be decoded")
