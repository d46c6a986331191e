"""`synth --method paint`: a painter fitted to one set of boards."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np
from pydantic import NonNegativeFloat, PositiveInt

from edgekit.core.boxes import sides
from edgekit.core.errors import EdgekitError, unknown
from edgekit.core.images import read_image
from edgekit.core.manifest import Record
from edgekit.data import Sample
from edgekit.synth.artwork import Artwork, Shade, artwork_of, copper_shade, shades_of, trace_width
from edgekit.synth.defects import KINDS, Style, plan_defects
from edgekit.synth.generator import GeneratorSettings
from edgekit.synth.painting import painted

SAMPLED_BOARDS = 24  # The copper's shade and the trace width are estimated from this many.
AREA_PER_DEFECT = 250  # In squared trace widths.
MAX_DEFECTS = 60
USUAL_MARGIN = 1.05  # In trace widths, as public datasets are labelled.
ALIASES = {"opencircuit": "open", "shortcircuit": "short", "spuriouscopper": "copper"}


class PaintOptions(Record):
    count: PositiveInt = 600
    kinds: tuple[str, ...] | None = None
    copper: Shade | None = None
    margin: NonNegativeFloat | None = None


class Painter:
    """real: the labelled images, which give the painted defects their class names and box sizes."""

    keeps_labels = False

    def __init__(
        self, boards: Sequence[Sample], real: Sequence[Sample], classes: Sequence[str], options: PaintOptions
    ) -> None:
        names = _class_names(classes, options.kinds)
        self.classes = tuple(dict.fromkeys([*classes, *names.values()]))
        self._labels = {kind: self.classes.index(name) for kind, name in names.items()}
        self.count = options.count
        shades = [shades_of(read_image(board.image)) for board in boards[:: math.ceil(len(boards) / SAMPLED_BOARDS)]]
        if (copper := options.copper or copper_shade(shades)) is None:
            raise EdgekitError(
                f"cannot tell whether copper is the darker or the lighter colour in {boards[0].image}; "
                "pass --copper dark or --copper light"
            )
        self._copper: Shade = copper
        artworks = [artwork_of(each, copper) for each in shades]
        trace = trace_width(artworks)
        margin = self._fitting_margin(artworks, real, trace) if options.margin is None else options.margin
        self._style = Style(trace, margin)
        self._read = lru_cache(1)(self._decode)
        self.settings: GeneratorSettings = {"copper": copper, "trace_width": round(trace, 1), "margin": margin}

    def __call__(self, source: Sample, rng: np.random.Generator) -> tuple[np.ndarray, Sample] | None:
        pixels, artwork = self._read(source.image)
        wanted = np.clip(artwork.materials.size // (AREA_PER_DEFECT * self._style.trace**2), 2, MAX_DEFECTS)
        kinds = rng.choice(list(self._labels), int(wanted)).tolist()
        if not (defects := plan_defects(artwork, kinds, self._style, rng, source.boxes)):
            return None
        return painted(pixels, artwork, defects, rng), replace(
            source,
            boxes=np.vstack([source.boxes, *(defect.box for defect in defects)]).astype(np.float32),
            labels=np.append(source.labels, [self._labels[defect.kind] for defect in defects]),
            outlines=source.outlines and source.outlines + ((),) * len(defects),
        )

    def _decode(self, image: Path) -> tuple[np.ndarray, Artwork]:
        pixels = read_image(image)
        return pixels, artwork_of(shades_of(pixels), self._copper)

    def _fitting_margin(self, artworks: Sequence[Artwork], real: Sequence[Sample], trace: float) -> float:
        """Return the margin that makes painted boxes as large as the real ones of their classes."""
        labelled = [box for each in real for box in each.boxes[np.isin(each.labels, list(self._labels.values()))]]
        kinds, rng = list(self._labels) * max(1, SAMPLED_BOARDS // len(artworks)), np.random.default_rng(0)
        planned = [defect.box for each in artworks for defect in plan_defects(each, kinds, Style(trace, 0), rng)]
        if not labelled or not planned:
            return round(USUAL_MARGIN * trace)
        wanted, bare = (np.median(sides(np.array(boxes))) for boxes in (labelled, planned))
        return max(0, round(float(wanted - bare)) / 2)


def _class_names(classes: Sequence[str], asked: Sequence[str] | None) -> dict[str, str]:
    """Return the class to give each kind that is to be painted: by default, those that the data has."""
    known = {kind: name for name in classes if (kind := _kind_called(name))}
    for name in asked or ():
        if not _kind_called(name):
            raise unknown("kind of defect", name, KINDS)
    default = list(known if classes else KINDS)
    kinds = [kind for name in asked if (kind := _kind_called(name))] if asked else default
    if not kinds:
        raise EdgekitError(
            f"none of the classes {', '.join(classes)} can be painted. "
            f"To add new classes, choose --kinds from {', '.join(KINDS)}"
        )
    return {kind: known.get(kind, kind) for kind in kinds}


def _kind_called(name: str) -> str | None:
    letters = re.sub(r"[\W_]", "", name.lower())
    return ({kind.replace("-", ""): kind for kind in KINDS} | ALIASES).get(letters)
