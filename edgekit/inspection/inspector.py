"""One board in, one verdict out."""

import time
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from edgekit.core.boxes import Detections, centres
from edgekit.core.errors import EdgekitError
from edgekit.core.images import ImageLike, Size, name_of
from edgekit.data.golden import GoldenBoards
from edgekit.inspection.blank import fault_of
from edgekit.inspection.regions import Region, as_boxes, regions_beside, within
from edgekit.runtime.predictor import Predictor
from edgekit.runtime.preprocess import Frame, Preprocessor

SURE = 0.5  # A finding with a lower score is doubtful.

Verdict = Literal["PASS", "FAIL", "REVIEW", "ERROR"]


class Inspection(NamedTuple):
    verdict: Verdict
    reason: str
    found: Detections | None = None  # None after an ERROR.
    size: Size | None = None
    ms: float = 0.0
    heat: tuple[np.ndarray, np.ndarray] | None = None  # An anomaly model's (N, 4) cells and their (N,) scores.

    def to_json(self) -> dict[str, Any]:
        detections = [] if self.found is None else self.found.to_json()
        return {"verdict": self.verdict, "reason": self.reason, "detections": detections, "ms": round(self.ms, 1)}


class Inspector:
    """Judges boards with a loaded model. What goes wrong with one board is its ERROR, and is never raised.

    golden: an image or array, or a folder of them. Boards are checked against it even if the model does not take it.
    scale: how many times as large things appear as in training. Without it, a board of a doubtful size does not pass.
    ignore: boxes in the golden board's pixels, or without one in each image's.
    anomaly: a model of good boards, whose regions are added as "unknown". `model` may be one itself.
    """

    def __init__(
        self,
        model: Predictor,
        golden: ImageLike | None = None,
        *,
        scale: float | None = None,
        ignore: Iterable[Region] = (),
        anomaly: Predictor | None = None,
    ) -> None:
        if anomaly and not anomaly.manifest.anomaly:
            raise EdgekitError("--anomaly takes a model made by edgekit anomaly, and this one is a detector")
        if model.manifest.preprocessing.golden and golden is None:
            raise EdgekitError("this model was trained with golden boards; give one with --golden or golden=")
        self.model = model if scale is None else model.at_scale(scale)
        self.anomaly = anomaly.at_scale(scale) if anomaly and scale else anomaly
        self.classes = model.classes + (anomaly.classes if anomaly else ())
        self._models = [each for each in (self.model, self.anomaly) if each]
        # A class's findings fail a board from this score. What is only unknown never does.
        self._sure = np.array(
            [np.inf if each.manifest.anomaly else SURE for each in self._models for _ in each.classes]
        )
        self.golden = golden if golden is None or isinstance(golden, np.ndarray) else GoldenBoards(Path(golden))
        self._trusts_scale, self._regions = scale is not None, as_boxes(ignore)
        self._preprocessor = Preprocessor(model.preprocessor.channels, model.preprocessor.scale, aligns=True)

    def inspect(self, image: ImageLike) -> Inspection:
        started = time.perf_counter()
        try:
            result = self._judge(image)
        except EdgekitError as error:
            result = Inspection("ERROR", str(error))
        except Exception as error:  # Whatever a library raises, the line must get its answer.
            result = Inspection("ERROR", f"{name_of(image)}: {type(error).__name__}: {error}")
        return result._replace(ms=1000 * (time.perf_counter() - started))

    def _judge(self, image: ImageLike) -> Inspection:
        frame = plain = self._preprocessor(image)
        if fault := fault_of(frame.pixels):
            raise EdgekitError(f"{name_of(image)} {fault}")
        regions, golden = self._regions, self._golden_for(image)
        if golden is not None:
            paired = self._preprocessor.paired(frame, image, golden)
            frame = paired if self.model.manifest.preprocessing.golden else frame._replace(placement=paired.placement)
        if isinstance(golden, Path):
            regions = np.vstack([regions, regions_beside(golden)])
        found, heat = _look(self.model, self.model.preprocessor.completed(frame, image), frame, regions)
        if self.anomaly:
            alike = (self.anomaly.preprocessor.channels, self.anomaly.preprocessor.scale) == (
                plain.pixels.shape[2],
                plain.scale,
            )
            seen = self.anomaly.preprocessor.completed(plain, image) if alike else self.anomaly.read(image)
            unknown, heat = _look(self.anomaly, seen, frame, regions)
            found = found.followed_by(unknown) if unknown else replace(found, classes=self.classes)
        return Inspection(*self._verdict(found, frame.size), found, frame.size, heat=heat)

    def _golden_for(self, image: ImageLike) -> Path | np.ndarray | None:
        if not isinstance(self.golden, GoldenBoards):
            return self.golden
        if isinstance(image, np.ndarray) and self.golden.place.is_dir():
            raise EdgekitError(f"an array has no name by which to find its golden board in {self.golden.place}")
        return self.golden.match(Path(name_of(image)))

    def _verdict(self, found: Detections, size: Size) -> tuple[Verdict, str]:
        doubts = (each.scale_doubt(size) for each in self._models if not self._trusts_scale)
        doubt = next(filter(None, doubts), None)
        names = ", ".join(f"{found.names.count(name)} {name}" for name in dict.fromkeys(found.names))
        if (found.scores >= self._sure[found.labels]).any():
            return "FAIL", "; ".join(filter(None, [f"found {names}", doubt]))
        reasons = [*filter(None, [names and f"only doubtful or unknown findings: {names}", doubt])]
        return ("REVIEW", "; ".join(reasons)) if reasons else ("PASS", "nothing found")


def _look(
    model: Predictor, frame: Frame, placed: Frame, regions: np.ndarray
) -> tuple[Detections, tuple[np.ndarray, np.ndarray] | None]:
    """Return what a model finds outside the regions, and its heat if it is an anomaly model."""
    outputs = boxes, scores, *_ = model.run(frame)
    if not model.manifest.anomaly:
        found = model.finish(outputs, frame.size)
        return found.select(~within(_on_golden(centres(found.boxes), placed), regions)), None
    # Cell by cell, or a defect beside a serial number would join its region and be dropped with it.
    scores = scores * ~within(_on_golden(centres(boxes), placed), regions)[:, None]
    return model.finish([boxes, scores], frame.size), (boxes, scores[:, 0])


def _on_golden(points: np.ndarray, frame: Frame) -> np.ndarray:
    """Return where points of the image lie on its golden board."""
    if frame.placement is None:
        return points
    return (points - frame.scale * frame.placement[:, 2]) @ np.linalg.inv(frame.placement[:, :2]).T
