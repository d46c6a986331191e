"""The training images as the network takes them, each decoded and aligned only once."""

import shutil
import tempfile
from pathlib import Path

import numpy as np

from edgekit.data import Sample
from edgekit.runtime.frames import Framer

SHELF_BYTES = 2**30
SPARE_DISK = 4 * 2**30


class ImageCache:
    """The first shelf is in memory. Later ones are temporary files, which the system keeps in memory as far as it can.

    What finds no room is decoded on each use.
    """

    def __init__(self, framer: Framer) -> None:
        self.framer = framer
        self._kept: dict[tuple[Path, Path | None], np.ndarray] = {}
        self._room = np.empty(SHELF_BYTES, np.uint8)

    def __getitem__(self, sample: Sample) -> np.ndarray:
        key = sample.image, sample.golden
        if key in self._kept:
            return self._kept[key]
        pixels = self.framer(*key).pixels
        if pixels.size > len(self._room):
            if pixels.size > SHELF_BYTES or shutil.disk_usage(tempfile.gettempdir()).free < SHELF_BYTES + SPARE_DISK:
                return pixels
            with tempfile.TemporaryFile() as file:
                self._room = np.asarray(np.memmap(file, np.uint8, "w+", shape=SHELF_BYTES))
        place, self._room = np.split(self._room, [pixels.size])
        self._kept[key] = place.reshape(pixels.shape)
        self._kept[key][:] = pixels
        return self._kept[key]
