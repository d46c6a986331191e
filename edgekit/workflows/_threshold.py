"""`threshold`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from edgekit.core.console import ProgressCallback, reporting_to
from edgekit.core.errors import EdgekitError
from edgekit.core.files import PathLike, as_paths, refuse_existing, write_atomically
from edgekit.core.listing import find_images
from edgekit.core.metrics import coco_accuracy
from edgekit.data import DataLike, Dataset, Sample
from edgekit.data.similarity import bit_depth_of
from edgekit.export.relabel import with_manifest
from edgekit.inspection.escapes import Evidence
from edgekit.inspection.learning import why_not_learned
from edgekit.inspection.picture_range import NARROW_LIGHT, OUTLIERS, joined, range_of
from edgekit.inspection.scoring_set import ScoringSet
from edgekit.inspection.thresholds import ThresholdFit, calibrate_thresholds, check_escape_rate, unchanged_thresholds
from edgekit.loading import load_for_many, runtime_for
from edgekit.runtime.scoring import find_all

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
    max_escape: float = 0.01,
    split: str | None = None,
    good: PathLike | Sequence[PathLike] = (),
    scale: float | None = None,
    bit_depth: int | None = None,
    threads: int | None = None,
    runtime: str | None = None,
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
) -> ThresholdResult:
    """Write a copy of an exported model with thresholds for a wanted escape rate, and return what they promise.

    The copy also accepts pictures like those in which it found every defect, and knows their bit depth.
    data: for an anomaly model, a folder of good boards. That model keeps its threshold.
    split: by default val, so that test can then check the promise.
    """
    check_escape_rate(max_escape)
    if runtime_for(Path(model), runtime) == "pytorch":
        raise EdgekitError(f"{model} is a checkpoint. Export it first and give that file, as exporting changes scores")
    refuse_existing(Path(out), overwrite)
    with reporting_to(progress), load_for_many(model, threads=threads, runtime=runtime) as loaded:
        manifest = loaded.manifest
        if manifest.anomaly:
            if isinstance(data, Dataset):
                raise EdgekitError(f"{model} is an anomaly model; give a folder of good boards in place of a dataset")
            split, samples, training = "good", list[Sample](), list[Sample]()
            good_boards = [Sample.without_boxes(image) for image in find_images([data, *as_paths(good)])]
        else:
            scoring_set = ScoringSet(data, manifest, model)
            split, samples = scoring_set.choose(split, preferred=("val",), only_unseen=True)
            good_boards = scoring_set.unseen(scoring_set.good_boards(good))
            training = scoring_set.dataset.splits.get("train", [])
        boards = [*samples, *good_boards]
        bit_depth = bit_depth or manifest.preprocessing.bit_depth or bit_depth_of([*boards, *training])
        predictor = loaded.for_camera(scale, bit_depth)
        found = find_all(predictor, boards)
        evidence, not_learned = Evidence(boards, found), manifest.not_learned
        if manifest.anomaly:
            fit = unchanged_thresholds(evidence, predictor.thresholds, max_escape)
        else:
            fit = calibrate_thresholds(evidence, max_escape)
        thresholds = np.array(list(fit["thresholds"].values()))
        if samples:
            on_samples = found[: len(samples)]
            ap50 = coco_accuracy(samples, on_samples, predictor.classes).ap50
            not_learned = why_not_learned(samples, on_samples, thresholds, ap50)
        if manifest.pictures:
            # Only pictures whose defects were all found show that a model can judge more than it was trained on.
            proven = [boards[index] for index in evidence.boards_without_escapes(thresholds)]
            pictured, outliers = proven if len(proven) >= MIN_PROVEN else [], 1 / MIN_PROVEN
        else:
            pictured, outliers = [*training, *boards], OUTLIERS
        pictures = range_of(pictured, predictor.preprocessor, NARROW_LIGHT, outliers)
    content = with_manifest(
        Path(model),
        thresholds=fit["thresholds"],
        escape_bound=None if manifest.anomaly else fit["escape_bound"],
        not_learned=not_learned,
        pictures=joined(manifest.pictures, pictures),
        preprocessing=manifest.preprocessing.model_copy(update={"bit_depth": bit_depth}),
    )
    write_atomically(Path(out), content)
    return {**fit, "out": str(out), "split": split, "not_learned": not_learned}
