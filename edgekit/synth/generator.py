"""What each method of `synth` provides."""

from typing import Protocol, TypedDict

import numpy as np

from edgekit.data import Sample


class GeneratorSettings(TypedDict, total=False):
    """What a method chose for itself: the first three when painting, and the prompt for ControlNet."""

    copper: str
    trace_width: float
    margin: float
    prompt: str


class Generator(Protocol):
    classes: tuple[str, ...]
    count: int
    keeps_labels: bool  # If so, an image that an interrupted command left need not be made again to learn its boxes.
    settings: GeneratorSettings

    def __call__(self, source: Sample, rng: np.random.Generator) -> tuple[np.ndarray, Sample] | None: ...
