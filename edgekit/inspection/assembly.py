"""Checking an assembled board against its list of parts.

How a part looks on the golden board tells where it is and which way round. A detector of parts, if there is one, tells
what else is on the board, and recognises a right part that looks a little different.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple, TypedDict, get_args

import numpy as np

from edgekit.core.boxes import SAME_OBJECT, TOUCHING, Detections, area, centres, clip, iou, sides
from edgekit.inspection.parts import MIN_SIDE, Part, one_box_each
from edgekit.inspection.poses import SETTLED, PartFinder
from edgekit.runtime.align import Alignment, moved
from edgekit.runtime.preprocess import Frame

Fault = Literal["missing", "extra", "wrong class", "shifted", "turned"]
FAULTS: tuple[Fault, ...] = get_args(Fault)
FAULT_CLASSES = ("missing part", "extra part", "wrong part", "shifted part", "turned part")
MIN_VISIBLE = 0.5  # Of a part's area.
RECOGNISED = 0.75  # The share of its least likeness that is enough for a part that the detector recognises.


class PartFault(TypedDict):
    name: str | None  # None for an extra part.
    label: str  # The class in the list, or that of an extra part.
    fault: Fault
    detail: str
    box: list[float]
    score: float


class PartsReport(TypedDict):
    listed: int
    counts: dict[Fault, int]
    faults: list[PartFault]


class Seen(NamedTuple):
    """What a detector of parts finds in a picture, and those of its findings that the golden board lacks."""

    found: Detections
    new: Detections


class AssemblyCheck:
    """One board's `faults`, and the `doubts` about parts that could not be judged."""

    def __init__(self, parts: Sequence[Part], frame: Frame, alignment: Alignment, seen: Seen) -> None:
        self._frame, self._alignment, self._listed = frame, alignment, len(parts)
        self._found, self._new = seen.found, one_box_each(seen.new)
        self.faults: list[PartFault] = []
        self.doubts: list[str] = []
        taken = np.vstack([box for part in parts for box in self._check(part)])
        for each in self._new:
            box = np.array(each.box)
            if iou(box, taken).max() < TOUCHING and self._finder(box).in_place(MIN_SIDE).likeness < SETTLED:
                self._add(None, each.name, "extra", "", box, each.score)

    def report(self) -> PartsReport:
        counts = Counter(each["fault"] for each in self.faults)
        return PartsReport(listed=self._listed, counts={fault: counts[fault] for fault in FAULTS}, faults=self.faults)

    def findings(self) -> Detections:
        boxes = np.array([each["box"] for each in self.faults], np.float32)
        scores = np.array([each["score"] for each in self.faults], np.float32)
        labels = np.array([FAULTS.index(each["fault"]) for each in self.faults], np.int64)
        return Detections(boxes.reshape(-1, 4), scores, labels, FAULT_CLASSES)

    def unexplained(self, found: Detections) -> Detections:
        """Return the findings that are not of a faulty part, so that no part gets two boxes."""
        faults = self.findings()
        same = iou(found.boxes[:, None], faults.boxes) >= SAME_OBJECT
        return found.select(~(same & (faults.scores >= found.scores[:, None])).any(axis=1))

    def names(self) -> dict[str, list[str]]:
        """Return the faulty parts by the class of their findings."""
        names: dict[str, list[str]] = {}
        for each in self.faults:
            text = ": ".join(filter(None, (each["name"] or each["label"], each["detail"])))
            names.setdefault(FAULT_CLASSES[FAULTS.index(each["fault"])], []).append(text)
        return names

    def _check(self, part: Part) -> list[np.ndarray]:
        """Judge a part, and return the boxes that it accounts for."""
        scale = self._frame.scale
        centre = scale * moved(centres(part.box)[None] / scale, self._alignment.matrix)[0]
        whole = np.hstack([centre - sides(part.box) / 2, centre + sides(part.box) / 2])
        box = clip(whole, *self._frame.size)
        if area(box) < MIN_VISIBLE * area(whole):
            self.doubts.append(f"{part.name} is out of view")
            return [box]
        pose = self._finder(box).find(part.max_shift / scale)
        place, distance = box + np.tile(scale * pose.shift, 2), scale * float(np.hypot(*pose.shift))
        turn = abs(pose.degrees) if part.polarised else min(abs(pose.degrees), 180 - abs(pose.degrees))
        recognised = part.label in _on(self._found, box).names or part.label in _on(self._found, place).names
        others = [name for name in _on(self._new, box).names if name != part.label]
        if others and not recognised and pose.likeness < SETTLED:
            self._add(part.name, part.label, "wrong class", f"{others[0]} in its place", box)
        elif pose.likeness < part.min_likeness * (RECOGNISED if recognised else 1):
            if part.label in _on(self._found, box).names:  # Bare pads can mislead a detector.
                self.doubts.append(f"{part.name} looks unlike that of the golden board, and may be missing")
            else:
                self._add(part.name, part.label, "missing", "", box)
            return [box]
        elif turn > part.max_turn:
            self._add(part.name, part.label, "turned", f"{turn}°", place)
        elif distance > part.max_shift:
            self._add(part.name, part.label, "shifted", f"{distance:.0f} pixels", place)
        return [box, place]

    def _finder(self, box: np.ndarray) -> PartFinder:
        return PartFinder(self._frame.pixels, self._alignment.golden, box / self._frame.scale)

    def _add(self, name: str | None, label: str, fault: Fault, detail: str, box: np.ndarray, score: float = 1) -> None:
        edges = clip(box, *self._frame.size).round(2).tolist()
        self.faults.append(PartFault(name=name, label=label, fault=fault, detail=detail, box=edges, score=score))


def _on(found: Detections, box: np.ndarray) -> Detections:
    return found.select(iou(box, found.boxes) >= SAME_OBJECT)
