"""One board in, one verdict out."""

import time
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple, overload

import numpy as np

from edgekit.core.boxes import Detections, centres
from edgekit.core.errors import EdgekitError, reading
from edgekit.core.images import ImageLike, Size, check_image_type, name_of
from edgekit.core.picture_stats import CELL, PictureStats
from edgekit.inspection import picture_checks as checks
from edgekit.inspection.golden_findings import compare_with_golden, on_golden
from edgekit.inspection.golden_lookup import GoldenLookup
from edgekit.inspection.learning import not_learned
from edgekit.inspection.picture_range import NARROW_LIGHT
from edgekit.inspection.regions import Region, as_boxes, regions_beside, within
from edgekit.runtime.align import MAX_GAIN, Alignment
from edgekit.runtime.predictor import Images, Predictor
from edgekit.runtime.preprocess import Frame, Preprocessor, stacked_with

Verdict = Literal["PASS", "FAIL", "REVIEW", "ERROR"]
Heat = tuple[np.ndarray, np.ndarray]  # An anomaly model's (N, 4) cells and their (N,) scores.


class Inspection(NamedTuple):
    verdict: Verdict
    reason: str
    found: Detections | None = None  # None after an ERROR.
    size: Size | None = None
    ms: float = 0.0
    heat: Heat | None = None
    doubts: tuple[str, ...] = ()  # What would keep the board from a PASS even if nothing were found.
    score: float | None = None  # The first model's highest on the board, even if it is under the threshold.
    fingerprint: int | None = None  # The same for two pictures only if their pixels are, whatever their files hold.

    def doubting(self, *doubts: str) -> "Inspection":
        """Return this result with more reasons not to trust it. A PASS becomes a REVIEW."""
        if not doubts or self.verdict == "ERROR":
            return self
        if self.verdict == "PASS":
            return self._replace(verdict="REVIEW", reason="; ".join(doubts), doubts=doubts)
        return self._replace(reason="; ".join((self.reason, *doubts)), doubts=self.doubts + doubts)


class _Board(NamedTuple):
    """A picture that is ready for the networks."""

    image: ImageLike
    frames: list[Frame]  # One for each model.
    alignment: Alignment | None
    ignored: np.ndarray
    doubts: list[str]
    fingerprint: int

    def counts(self, boxes: np.ndarray) -> np.ndarray:
        """Return a mask of the boxes that lie outside the ignored regions."""
        return ~within(on_golden(centres(boxes), self.alignment, self.frames[0].scale), self.ignored)


class Inspector:
    """Judges boards with a loaded model. What goes wrong with one board is its ERROR, and is never raised.

    golden: an image, or a folder of them. Boards are checked against it even if the model does not take it,
        and findings that it has too are then dropped.
    scale: how many times as large things appear as in training. Without it, a board of a doubtful size does not pass.
    bit_depth: the camera's, for 16-bit files and arrays. By default, the one stored with the model.
    ignore: boxes in the golden board's pixels, or without one in each image's.
    anomaly: a model of good boards, whose regions are added as "unknown". `model` may be one itself.
    """

    def __init__(
        self,
        model: Predictor,
        golden: ImageLike | None = None,
        *,
        scale: float | None = None,
        bit_depth: int | None = None,
        ignore: Iterable[Region] = (),
        anomaly: Predictor | None = None,
    ) -> None:
        if anomaly and not anomaly.manifest.anomaly:
            raise EdgekitError("--anomaly takes a model made by edgekit anomaly, and this one is a detector")
        if golden is None and model.manifest.preprocessing.golden:
            raise EdgekitError("this model was trained with golden boards; give one with --golden or golden=")
        self.models = [each.for_camera(scale, bit_depth) for each in (model, anomaly) if each]
        self.classes = tuple(name for each in self.models for name in each.classes)
        self.goldens = GoldenLookup(golden)
        self._trusts_scale, self._ignored = scale is not None, as_boxes(ignore)
        # What is only unknown never fails a board.
        self._fail_scores = np.array(
            [
                np.inf if each.manifest.anomaly else each.manifest.fail_score
                for each in self.models
                for _ in each.classes
            ]
        )

    @overload
    def inspect(self, image: ImageLike) -> Inspection: ...
    @overload
    def inspect(self, image: Images) -> list[Inspection]: ...

    def inspect(self, image: ImageLike | Images) -> Inspection | list[Inspection]:
        """Judge a path, an image file's bytes, a PIL image or an array; or each one of a list of those."""
        images = image if isinstance(image, list | tuple) else [image]
        for each in images:
            check_image_type(each)
        size = self.models[0].limits.batch
        results = [each for start in range(0, len(images), size) for each in self._judge(images[start : start + size])]
        return results if isinstance(image, list | tuple) else results[0]

    def _judge(self, images: Sequence[ImageLike]) -> list[Inspection]:
        started = time.perf_counter()
        try:
            boards = [self._prepare(image) for image in images]
            outputs = [
                model.run_batch([board.frames[index] for board in boards]) for index, model in enumerate(self.models)
            ]
            results = [self._conclude(board, own) for board, *own in zip(boards, *outputs, strict=True)]
        except Exception as error:  # Whatever a library raises, the line must get its answer.
            if len(images) > 1:  # One bad picture must not cost the others of its batch their verdicts.
                return [result for image in images for result in self._judge([image])]
            cause = "" if isinstance(error, EdgekitError) else f"{name_of(images[0])}: {type(error).__name__}: "
            results = [Inspection("ERROR", f"{cause}{error}")]
        return [result._replace(ms=1000 * (time.perf_counter() - started) / len(images)) for result in results]

    def _prepare(self, image: ImageLike) -> _Board:
        first = self.models[0].preprocessor
        plain, stats = _measured(first, image)
        golden = self.goldens.match(image)
        ignored = np.vstack([self._ignored, regions_beside(golden)]) if isinstance(golden, Path) else self._ignored
        alignment = None if golden is None else first.align(plain, image, golden)
        frames: list[Frame] = []
        doubts: list[str] = []
        for model in self.models:
            own = model.preprocessor
            same = (own.channels, own.scale, own.bit_depth) == (first.channels, first.scale, first.bit_depth)
            frame, own_stats = (plain, stats) if same else _measured(own, image)
            if alignment and model.manifest.preprocessing.golden:
                frames.append(stacked_with(frame, alignment))
            else:
                frames.append(own.with_reference(frame, image))
            doubts += self._model_doubts(model, frames[-1], own_stats)
        if alignment:
            doubts += self._golden_doubts(stats, alignment, plain.scale, ignored)
        return _Board(
            image,
            frames,
            alignment,
            ignored,
            list(dict.fromkeys(doubts)),
            hash((stats.levels, zlib.crc32(stats.blocks.data))),
        )

    def _model_doubts(self, model: Predictor, frame: Frame, stats: PictureStats) -> Iterator[str]:
        manifest = model.manifest
        if cause := not_learned(manifest):
            yield f"the model has not learned, so it can pass no board: {cause}"
        if not self._trusts_scale and (doubt := model.scale_doubt(frame.size)):
            yield doubt
        if manifest.pictures:
            yield from _described(checks.faults_against_training(stats, manifest.pictures), "the training pictures")
        else:
            # Other tools give a network three channels even if all its pictures are grey.
            channels = 1 if manifest.is_foreign else manifest.preprocessing.channels
            yield from _described(checks.faults_for_any_model(stats.levels, channels))
            if frame.alignment and manifest.preprocessing.references:
                faults = checks.faults_against_golden(stats.levels, frame.alignment.source.levels, MAX_GAIN)
                yield from _described(faults, "the good board in the model")

    def _golden_doubts(
        self, stats: PictureStats, alignment: Alignment, scale: float, ignored: np.ndarray
    ) -> Iterator[str]:
        manifest = self.models[0].manifest
        # A model that sees the golden board is shown it in the picture's own light.
        light = (
            manifest.pictures.light
            if manifest.pictures
            else MAX_GAIN
            if manifest.preprocessing.golden
            else NARROW_LIGHT
        )
        if faults := list(checks.faults_against_golden(stats.levels, alignment.source.levels, light)):
            yield from _described(faults, "the golden board")
            return
        unlike = checks.unlike_cells(stats.blocks, alignment.golden)
        places = (np.argwhere(unlike)[:, ::-1] + 0.5) * CELL * scale
        share = np.count_nonzero(~within(on_golden(places, alignment, scale), ignored)) / unlike.size
        if share > checks.UNLIKE_SHARE:
            yield f"{share:.0%} of the picture does not resemble the golden board"

    def _conclude(self, board: _Board, outputs: Sequence[list[np.ndarray]]) -> Inspection:
        size = board.frames[0].size
        model, doubts = self.models[0], board.doubts
        found, heat = _find(model, outputs[0], board)
        if found and board.alignment and not (model.manifest.anomaly or model.manifest.preprocessing.golden):
            found, absent = compare_with_golden(model, found, outputs[0], board.frames[0], board.alignment)
            # A detector of parts would otherwise pass a board that lacks one.
            if absent := absent.select(board.counts(absent.boxes) & (absent.scores >= model.manifest.fail_score)):
                doubts = [*doubts, f"the golden board has {_listed(absent)} that this board lacks"]
        if len(self.models) > 1:
            unknown, heat = _find(self.models[1], outputs[1], board)
            found = found.followed_by(unknown) if unknown else replace(found, classes=self.classes)
        found = replace(found, image=board.image)
        names, score = _listed(found), float(outputs[0][1].max())
        result = Inspection("PASS", "nothing found", found, size, heat=heat, score=score, fingerprint=board.fingerprint)
        if (found.scores >= self._fail_scores[found.labels]).any():
            result = result._replace(verdict="FAIL", reason=f"found {names}")
        elif found:
            result = result._replace(verdict="REVIEW", reason=f"only doubtful or unknown findings: {names}")
        return result.doubting(*doubts)


def _measured(preprocessor: Preprocessor, image: ImageLike) -> tuple[Frame, PictureStats]:
    frame = preprocessor.alone(image)
    with reading(name_of(image)):
        return frame, checks.measure_board(frame.pixels)


def _listed(found: Detections) -> str:
    return ", ".join(f"{count} {name}" for name, count in found.counts().items())


def _described(faults: Iterable[str], standard: str = "") -> list[str]:
    listed = ", and ".join(faults)
    return [f"{f'compared with {standard}, ' if standard else ''}the picture is {listed}"] if listed else []


def _find(model: Predictor, outputs: list[np.ndarray], board: _Board) -> tuple[Detections, Heat | None]:
    """Return what a model finds outside the ignored regions, and its heat if it is an anomaly model."""
    size = board.frames[0].size
    if not model.manifest.anomaly:
        found = model.finish(outputs, size)
        return found.select(board.counts(found.boxes)), None
    # Cell by cell, or a defect beside a serial number would join its region and be dropped with it.
    cells, scores = outputs[0], outputs[1] * board.counts(outputs[0])[:, None]
    return model.finish([cells, scores], size), (cells, scores[:, 0])
