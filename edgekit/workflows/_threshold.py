"""`threshold`."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from edgekit.core.console import ProgressCallback, reporting_to
from edgekit.core.errors import EdgekitError
from edgekit.core.files import PathLike, as_paths, refuse_existing, write_atomically
from edgekit.core.listing import find_images
from edgekit.core.metrics import coco_accuracy
from edgekit.data import DataLike, Dataset, Sample, open_dataset
from edgekit.data.formats import NoLabels
from edgekit.data.similarity import bit_depth_of
from edgekit.export.relabel import with_manifest
from edgekit.foreign.settle import settled
from edgekit.inspection.escapes import Evidence
from edgekit.inspection.learning import why_not_learned
from edgekit.inspection.operating_point import OperatingPoint
from edgekit.inspection.picture_range import NARROW_LIGHT, OUTLIERS, joined, range_of
from edgekit.inspection.scoring_set import ScoringSet, not_trained_on
from edgekit.inspection.thresholds import ThresholdFit, calibrate_thresholds
from edgekit.loading import load_for_many, runtime_for
from edgekit.runtime.scoring import find_all
from edgekit.runtime.unknown import UNKNOWN, clear_score

MIN_PROVEN = 10  # Pictures that it takes to widen a model's range. One in so many is left out at each end.


class ThresholdResult(ThresholdFit):
    out: str
    split: str
    not_learned: str | None


def threshold(
    model: PathLike,
    data: DataLike,
    *,
    out: PathLike,
    max_escape: float | None = None,
    max_false_rejects: float | None = None,
    thresholds: Mapping[str, float] | None = None,
    split: str | None = None,
    good: PathLike | Sequence[PathLike] = (),
    scale: float | None = None,
    bit_depth: int | None = None,
    threads: int | None = None,
    runtime: str | None = None,
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
) -> ThresholdResult:
    """Write a copy of an exported model with new thresholds, and return what they promise.

    The copy also accepts pictures like those in which it found every defect, and knows their bit depth.
    data: a labelled dataset. For an anomaly model, it may also be a folder of good boards.
    max_escape, max_false_rejects: the shares of defects that may go unreported, and of good boards that may be
        stopped. With neither, both errors are weighed.
    thresholds: those to use as they are, by class.
    split: by default val, so that test can then check the promise.
    """
    wanted = OperatingPoint(max_escape, max_false_rejects, thresholds)
    if runtime_for(Path(model), runtime) == "pytorch":
        raise EdgekitError(f"{model} is a checkpoint. Export it first and give that file, as exporting changes scores")
    refuse_existing(Path(out), overwrite)
    with reporting_to(progress), load_for_many(model, threads=threads, runtime=runtime) as loaded:
        if loaded.manifest.is_foreign:
            data = open_dataset(data)
            loaded = settled(loaded.for_camera(scale, bit_depth), data)
        manifest = loaded.manifest
        if manifest.anomaly and not isinstance(data, Dataset) and not _has_defects(data):
            split, samples, training = "good", list[Sample](), list[Sample]()
            good_boards = [Sample.without_boxes(image) for image in find_images([data, *as_paths(good)])]
            if max_false_rejects:
                good_boards = not_trained_on(good_boards, manifest)
        else:
            scoring_set = ScoringSet(data, manifest, model)
            split, samples = scoring_set.choose(split, preferred=("val",), only_unseen=True)
            good_boards = scoring_set.good_boards(good, samples)
            training = scoring_set.dataset.splits.get("train", [])
        boards = [*samples, *good_boards]
        wanted.check(manifest.classes, bool(samples), any(not len(board.labels) for board in boards))
        bit_depth = bit_depth or manifest.preprocessing.bit_depth or bit_depth_of([*boards, *training])
        predictor = loaded.for_camera(scale, bit_depth)
        found = find_all(predictor, boards)
        evidence, not_learned = Evidence(boards, found), manifest.not_learned
        fit = calibrate_thresholds(evidence, wanted, current=float(predictor.thresholds[0]))
        if manifest.anomaly:
            fit["fail_score"] = round(clear_score(fit["thresholds"][UNKNOWN]), 6)
        fitted = np.array(list(fit["thresholds"].values()), np.float32)
        if samples:
            on_samples = found[: len(samples)]
            ap50 = coco_accuracy(samples, on_samples, predictor.classes).ap50
            not_learned = why_not_learned(samples, on_samples, fitted, ap50)
        if manifest.pictures:
            # Only pictures whose defects were all found show that a model can judge more than it was trained on.
            proven = [boards[index] for index in evidence.boards_without_escapes(fitted)]
            pictured, outliers = proven if len(proven) >= MIN_PROVEN else [], 1 / MIN_PROVEN
        else:
            pictured, outliers = [*training, *boards], OUTLIERS
        pictures = range_of(pictured, predictor.preprocessor, NARROW_LIGHT, outliers)
    manifest = manifest.changed(
        thresholds=fit["thresholds"],
        fail_score=fit["fail_score"],
        escape_bound=fit["escape_bound"] if samples else None,
        not_learned=not_learned,
        on_good_boards=evidence.on_good_boards(fitted),
        pictures=joined(manifest.pictures, pictures),
        preprocessing=manifest.preprocessing.model_copy(update={"bit_depth": bit_depth}),
    )
    write_atomically(Path(out), with_manifest(Path(model), **dict(manifest)))
    return {**fit, "out": str(out), "split": split, "not_learned": not_learned}


def _has_defects(data: PathLike) -> bool:
    try:
        return bool(open_dataset(data).used_classes)
    except NoLabels:
        return False
