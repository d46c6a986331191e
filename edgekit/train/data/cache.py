"""The training images as the network takes them, each decoded and aligned only once."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import IO

import numpy as np

from edgekit.core.errors import reading
from edgekit.core.images import is_thresholded
from edgekit.data import Sample
from edgekit.runtime.preprocess import Preprocessor

MEMORY_BYTES = 2**30
SPARE_DISK = 4 * 2**30
GLANCES = 16

Key = tuple[Path, Path | None]


class ImageCache:
    """Keeps the first images in memory and later ones in a temporary file. Any that fit in neither are decoded again.

    The file is mapped anew for each image, so that the process never holds more of it than one image.
    """

    def __init__(self, preprocessor: Preprocessor) -> None:
        self.preprocessor = preprocessor
        self._in_memory: dict[Key, np.ndarray] = {}
        self._on_disk: dict[Key, tuple[int, tuple[int, ...]]] = {}  # Each one's offset and shape.
        self._free_memory = np.empty(MEMORY_BYTES, np.uint8)

    def __getitem__(self, sample: Sample) -> np.ndarray:
        key = sample.image, sample.golden
        if key in self._in_memory:
            return self._in_memory[key]
        if key in self._on_disk:
            return np.asarray(np.memmap(self._file, np.uint8, "r", *self._on_disk[key]))
        pixels = self.preprocessor(*key).pixels
        if pixels.size <= len(self._free_memory):
            place, self._free_memory = np.split(self._free_memory, [pixels.size])
            self._in_memory[key] = place.reshape(pixels.shape)
            self._in_memory[key][:] = pixels
        elif shutil.disk_usage(tempfile.gettempdir()).free > pixels.size + SPARE_DISK:
            with reading(f"cannot write to {tempfile.gettempdir()}"):
                offset = self._file.seek(0, os.SEEK_END)
                self._file.write(pixels.tobytes())
                self._file.flush()
            self._on_disk[key] = offset, pixels.shape
        return pixels

    def are_photographs(self, samples: Sequence[Sample]) -> bool:
        """Return whether these images have shades of grey. Several are tried, as a dark one may seem to have none."""
        return not all(is_thresholded(self[sample]) for sample in samples[:: 1 + len(samples) // GLANCES])

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file
