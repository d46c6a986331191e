"""`synth --method paint`: a painter fitted to one set of boards."""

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
from edgekit.synth.painting import painted

SURVEYED = 24  # Boards from which the copper's shade and the traces' width are told.
PIXELS_PER_DEFECT, MOST_DEFECTS = 250, 60  # The first in squared trace widths.
USUAL_MARGIN = 1.05  # In trace widths, as public datasets are labelled.
OTHER_NAMES = {"opencircuit": "open", "shortcircuit": "short", "spuriouscopper": "copper"}


class PaintOptions(Record):
    count: PositiveInt = 600
    kinds: tuple[str, ...] | None = None
    copper: Shade | None = None
    margin: NonNegativeFloat | None = None


class Painter:
    """real: the labelled images, whose class names and box sizes the painted defects take after."""

    keeps_labels = False

    def __init__(
        self, boards: Sequence[Sample], real: Sequence[Sample], classes: Sequence[str], options: PaintOptions
    ) -> None:
        names = _class_names(classes, options.kinds)
        self.classes = tuple(dict.fromkeys([*classes, *names.values()]))
        self._labels = {kind: self.classes.index(name) for kind, name in names.items()}
        self.count = options.count
        shades = [shades_of(read_image(board.image)) for board in boards[:: -(-len(boards) // SURVEYED)]]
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
        self.settings = {"copper": copper, "trace_width": round(trace, 1), "margin": margin}

    def __call__(self, source: Sample, rng: np.random.Generator) -> tuple[np.ndarray, Sample] | None:
        pixels, artwork = self._read(source.image)
        wanted = np.clip(artwork.materials.size // (PIXELS_PER_DEFECT * self._style.trace**2), 2, MOST_DEFECTS)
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
        theirs = [box for each in real for box in each.boxes[np.isin(each.labels, list(self._labels.values()))]]
        kinds, rng = list(self._labels) * max(1, SURVEYED // len(artworks)), np.random.default_rng(0)
        ours = [defect.box for each in artworks for defect in plan_defects(each, kinds, Style(trace, 0), rng)]
        if not theirs or not ours:
            return round(USUAL_MARGIN * trace)
        wanted, bare = (np.median(sides(np.array(boxes))) for boxes in (theirs, ours))
        return max(0, round(float(wanted - bare)) / 2)


def _class_names(classes: Sequence[str], asked: Sequence[str] | None) -> dict[str, str]:
    """Return the class to give each kind that is to be painted: by default, those that the data has."""
    known = {kind: name for name in classes if (kind := _kind_called(name))}
    for name in asked or ():
        if not _kind_called(name):
            raise unknown("kind of defect", name, KINDS)
    kinds = [*filter(None, map(_kind_called, asked))] if asked else list(known) if classes else list(KINDS)
    if not kinds:
        raise EdgekitError(f"none of the classes {', '.join(classes)} can be painted; --kinds adds {', '.join(KINDS)}")
    return {kind: known.get(kind, kind) for kind in kinds}


def _kind_called(name: str) -> str | None:
    letters = re.sub(r"[\W_]", "", name.lower())
    return ({kind.replace("-", ""): kind for kind in KINDS} | OTHER_NAMES).get(letters)
