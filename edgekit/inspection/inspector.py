"""One board in, one verdict out."""

import time
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple, overload

import numpy as np

from edgekit.core.boxes import Detections, centres
from edgekit.core.errors import EdgekitError
from edgekit.core.files import PathLike
from edgekit.core.images import ImageLike, Size, check_image_type, name_of
from edgekit.core.picture_stats import CELL, Levels, PictureStats
from edgekit.inspection import picture_checks as checks
from edgekit.inspection.assembly import FAULT_CLASSES, AssemblyCheck, PartsReport, Seen
from edgekit.inspection.golden_findings import compare_with_golden
from edgekit.inspection.golden_lookup import GoldenLookup
from edgekit.inspection.learning import not_learned
from edgekit.inspection.parts import read_parts
from edgekit.inspection.picture_range import NARROW_LIGHT
from edgekit.inspection.regions import Region, as_boxes, regions_beside
from edgekit.inspection.views import View, Views
from edgekit.runtime.align import MAX_GAIN, Alignment
from edgekit.runtime.predictor import Images, Predictor
from edgekit.runtime.preprocess import Frame, Preprocessor, stacked_with
from edgekit.runtime.region import BoardRegion, RegionLike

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
    parts: PartsReport | None = None
    levels: Levels | None = None  # The picture's light, focus and colour.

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
    view: View  # The first model's.
    parts_view: View | None
    doubts: list[str]


class Inspector:
    """Judges boards with a loaded model. What goes wrong with one board is its ERROR, and is never raised.

    golden: an image, or a folder of them. Boards are checked against it even if the model does not take it,
        and findings that it has too are then dropped.
    scale: how many times as large things appear as in training. Without it, a board of a doubtful size does not pass.
    bit_depth: the camera's, for 16-bit files and arrays. By default, the one stored with the model.
    ignore: boxes in the golden board's pixels, or without one in each image's.
    region: where the board is, likewise: the corners of a polygon, or the path of a mask. Nothing else counts.
    parts: a list of the golden board's parts, each of which is checked.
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
        region: RegionLike | None = None,
        parts: PathLike | None = None,
        anomaly: Predictor | None = None,
    ) -> None:
        if anomaly and not anomaly.manifest.anomaly:
            raise EdgekitError("--anomaly takes a model made by edgekit anomaly, and this one is a detector")
        if golden is None and model.manifest.preprocessing.golden:
            raise EdgekitError("this model was trained with golden boards; give one with --golden or golden=")
        self.models = [each.for_camera(scale, bit_depth) for each in (model, anomaly) if each]
        self.goldens = GoldenLookup(golden)
        self.region = None if region is None else BoardRegion(region)
        self.parts = read_parts(Path(parts), model.classes) if parts else []
        if self.parts:
            self.goldens.check_holds(self.parts, parts, self.region)
        self._trusts_scale, self._ignored = scale is not None, as_boxes(ignore)
        # Parts are compared in full detail, however far the model shrinks a picture.
        first = self.models[0].preprocessor
        self._for_parts = Preprocessor(first.channels, scale or 1, bit_depth=first.bit_depth)
        listed = {part.label for part in self.parts}
        self._part_labels = [label for label, name in enumerate(model.classes) if name in listed]
        fail_scores = [(name, each.fail_score) for each in self.models for name in each.classes]
        fail_scores += [(name, model.manifest.fail_score) for name in FAULT_CLASSES if self.parts]
        self.classes = tuple(name for name, _ in fail_scores)
        self._fail_scores = np.array([score for _, score in fail_scores])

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
        golden = self.goldens.match(image)
        ignored = np.vstack([self._ignored, regions_beside(golden)]) if isinstance(golden, Path) else self._ignored
        views = Views(image, golden, self.region, ignored)
        view, frames, doubts = views.of(self.models[0].preprocessor), [], list[str]()
        for model in self.models:
            own = views.of(model.preprocessor, aligned=bool(self.region))
            if own.alignment and model.manifest.preprocessing.golden:
                frames.append(stacked_with(own.frame, own.alignment))
            else:
                frames.append(model.preprocessor.with_reference(own.frame, image))
            doubts += self._model_doubts(model, frames[-1], own.stats)
        if view.alignment:
            doubts += self._golden_doubts(view, view.alignment)
        parts_view = views.of(self._for_parts) if self.parts else None
        return _Board(image, frames, view, parts_view, list(dict.fromkeys(doubts)))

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

    def _golden_doubts(self, view: View, alignment: Alignment) -> Iterator[str]:
        manifest = self.models[0].manifest
        # A model that sees the golden board is shown it in the picture's own light.
        light = (
            manifest.pictures.light
            if manifest.pictures
            else MAX_GAIN
            if manifest.preprocessing.golden
            else NARROW_LIGHT
        )
        if faults := list(checks.faults_against_golden(view.stats.levels, alignment.source.levels, light)):
            yield from _described(faults, "the golden board")
            return
        unlike = checks.unlike_cells(view.stats.blocks, alignment.golden)
        places = (np.argwhere(unlike)[:, ::-1] + 0.5) * CELL * view.frame.scale
        share = np.count_nonzero(view.counts(places)) / unlike.size
        if share > checks.UNLIKE_SHARE:
            yield f"{share:.0%} of the picture does not resemble the golden board"

    def _conclude(self, board: _Board, outputs: Sequence[list[np.ndarray]]) -> Inspection:
        view = board.view
        found, heat = _find(self.models[0], outputs[0], view)
        found, seen, lacking = self._beside_golden(board, found, outputs[0])
        doubts = [*board.doubts, *lacking]
        if len(self.models) > 1:
            unknown, heat = _find(self.models[1], outputs[1], view)
            found = _joined(found, unknown)
        check = None
        if board.parts_view and board.parts_view.alignment:
            check = AssemblyCheck(self.parts, board.parts_view.frame, board.parts_view.alignment, seen)
            found, doubts = _joined(check.unexplained(found), check.findings()), doubts + check.doubts
        result = Inspection(
            *self._verdict(found, check),
            replace(found, image=board.image),
            view.frame.size,
            heat=heat,
            score=float(outputs[0][1].max()),
            fingerprint=hash((view.stats.levels, zlib.crc32(view.stats.blocks.data))),
            parts=check.report() if check else None,
            levels=view.stats.levels,
        )
        return result.doubting(*doubts)

    def _beside_golden(
        self, board: _Board, found: Detections, outputs: list[np.ndarray]
    ) -> tuple[Detections, Seen, list[str]]:
        """Return the defects that the golden board does not share, the parts that were seen, and any doubts."""
        model, view, no_parts = self.models[0], board.view, Seen(found[:0], found[:0])
        if not (found and view.alignment) or model.manifest.anomaly or model.manifest.preprocessing.golden:
            return found, no_parts, []
        new, absent = compare_with_golden(model, found, outputs, board.frames[0], view.alignment)
        if self._part_labels:
            return new.select(~np.isin(new.labels, self._part_labels)), Seen(found, new), []
        # Without a list, a detector of parts would otherwise pass a board that lacks one.
        absent = absent.select(view.counts(centres(absent.boxes)) & (absent.scores >= model.fail_score))
        return new, no_parts, [f"the golden board has {_listed(absent)} that this board lacks"] if absent else []

    def _verdict(self, found: Detections, check: AssemblyCheck | None) -> tuple[Verdict, str]:
        listed = _listed(found, check.names() if check else None)
        if (found.scores >= self._fail_scores[found.labels]).any():
            return "FAIL", f"found {listed}"
        if found:
            return "REVIEW", f"only doubtful or unknown findings: {listed}"
        return "PASS", f"all {len(self.parts)} parts are in place" if check else "nothing found"


def _joined(found: Detections, others: Detections) -> Detections:
    """Masks are kept if there is nothing to add."""
    return found.followed_by(others) if others else replace(found, classes=found.classes + others.classes)


def _listed(found: Detections, members: Mapping[str, Sequence[str]] | None = None) -> str:
    """members: by class, the names of the things that were found."""
    named = {label: f"{'s' * (len(names) > 1)} ({', '.join(names)})" for label, names in (members or {}).items()}
    return ", ".join(f"{count} {label}{named.get(label, '')}" for label, count in found.counts().items())


def _described(faults: Iterable[str], standard: str = "") -> list[str]:
    listed = ", and ".join(faults)
    return [f"{f'compared with {standard}, ' if standard else ''}the picture is {listed}"] if listed else []


def _find(model: Predictor, outputs: list[np.ndarray], view: View) -> tuple[Detections, Heat | None]:
    """Return what a model finds in the places that count, and its heat if it is an anomaly model."""
    if not model.manifest.anomaly:
        found = model.finish(outputs, view.frame.size)
        return found.select(view.counts(centres(found.boxes))), None
    # Cell by cell, or a defect beside a serial number would join its region and be dropped with it.
    cells, scores = outputs[0], outputs[1] * view.counts(centres(outputs[0]))[:, None]
    return model.finish([cells, scores], view.frame.size), (cells, scores[:, 0])
