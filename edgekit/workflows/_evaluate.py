"""`eval` and `threshold`: a model against labelled images."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from edgekit.core.console import say
from edgekit.core.errors import EdgekitError
from edgekit.core.files import PathLike, as_paths, refuse_existing, write_atomically
from edgekit.core.listing import find_images
from edgekit.core.manifest import Manifest
from edgekit.data import DataLike, Dataset, Sample, open_dataset
from edgekit.data.dataset import SPLIT_NAMES
from edgekit.data.golden import good_boards, with_golden
from edgekit.data.splits import with_validation
from edgekit.export.relabel import with_manifest
from edgekit.inspection.escapes import Evidence
from edgekit.inspection.thresholds import calibrate_thresholds
from edgekit.loading import load_for_many, runtime_for
from edgekit.report.mistakes import Rates, hit_rates, log_average_miss_rates
from edgekit.runtime.predictor import Predictor
from edgekit.runtime.scoring import MIN_SCORE, find_all, score

Places = PathLike | Sequence[PathLike]


def evaluate(
    model: PathLike,
    data: DataLike,
    *,
    split: str | None = None,
    min_score: float | None = None,
    good: Places = (),
    scale: float = 1,
    threads: int | None = None,
    runtime: str | None = None,
) -> dict[str, Any]:
    """Return COCO AP, miss rate, precision, recall, F1 and escapes on a split: by default test, or else val.

    min_score: the threshold for the last four, in place of the model's own.
    good: more boards without defects, which count only for escapes.
    """
    if min_score is not None and not MIN_SCORE <= min_score <= 1:
        raise EdgekitError(f"the minimum score must be from {MIN_SCORE} to 1, got {min_score}")
    with load_for_many(model, threads=threads, runtime=runtime).at_scale(scale) as predictor:
        dataset = _open_for(predictor, model, data)
        split = split or _unseen_split(dataset, predictor.manifest, ("test", "val"))
        samples, others = _split(dataset, split, predictor.manifest), _good(good, dataset, predictor)
        accuracy, found = score(predictor, samples)
        evidence = Evidence([*samples, *others], [*found, *find_all(predictor, others)])
    thresholds = predictor.thresholds_for(min_score)
    figures, rates = accuracy.to_json(), hit_rates(samples, found, thresholds)
    missed = log_average_miss_rates(samples, found)
    for name, of_class in rates.items():
        figures["per_class"][name] |= of_class._asdict() | {"lamr": missed[name]}
    means = Rates(*map(fmean, zip(*rates.values(), strict=True)))
    promised = predictor.manifest.escape_bound if min_score is None else None
    figures["escapes"] = evidence.at(thresholds) | {"escape_bound": promised}
    return figures | means._asdict() | {"lamr": fmean(missed.values()), "split": split, "images": len(samples)}


def threshold(
    model: PathLike,
    data: DataLike,
    *,
    out: PathLike,
    max_escape: float = 0.01,
    split: str | None = None,
    good: Places = (),
    scale: float = 1,
    threads: int | None = None,
    runtime: str | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Write a copy of an exported model with thresholds for a wanted escape rate, and return what they promise.

    split: by default val, so that test can then check the promise.
    """
    check_escape_rate(max_escape)
    if runtime_for(Path(model), runtime) == "pytorch":
        raise EdgekitError(
            f"{model} is a checkpoint, and exporting changes scores; fit thresholds on the exported file"
        )
    refuse_existing(Path(out), overwrite)
    with load_for_many(model, threads=threads, runtime=runtime).at_scale(scale) as predictor:
        dataset, manifest = _open_for(predictor, model, data), predictor.manifest
        if split and SPLIT_NAMES.get(split) == "train" and _learned_from(dataset, manifest):
            raise EdgekitError(f"{model} learned from the train split of {dataset.root}, so that can promise nothing")
        split = split or _unseen_split(dataset, manifest, ("val",))
        samples = [*_split(dataset, split, manifest), *_good(good, dataset, predictor)]
        claim = calibrate_thresholds(Evidence(samples, find_all(predictor, samples)), max_escape)
    write_atomically(
        Path(out), with_manifest(Path(model), thresholds=claim["thresholds"], escape_bound=claim["escape_bound"])
    )
    return claim | {"out": str(out), "split": split}


def check_escape_rate(rate: float) -> None:
    if not 0 < rate < 1:
        raise EdgekitError(f"--max-escape is a fraction between 0 and 1, such as 0.01 for 1%; got {rate}")


def _open_for(predictor: Predictor, model: PathLike, data: DataLike) -> Dataset:
    dataset = open_dataset(data).for_classes(predictor.classes, model)
    return with_golden(dataset) if predictor.manifest.preprocessing.golden else dataset


def _good(places: Places, dataset: Dataset, predictor: Predictor) -> list[Sample]:
    return good_boards(find_images(as_paths(places)), dataset, predictor.manifest.preprocessing.golden)


def _split(dataset: Dataset, name: str, manifest: Manifest) -> list[Sample]:
    return (with_validation(dataset, manifest.group) if SPLIT_NAMES.get(name) == "val" else dataset).split(name)


def _unseen_split(dataset: Dataset, manifest: Manifest, preferred: Sequence[str]) -> str:
    if named := next((name for name in preferred if dataset.splits.get(name)), None):
        return named
    # Data with no such split is either what the model learned from, or a set kept aside to be scored whole.
    if _learned_from(dataset, manifest):
        return "val"
    name = "test" if dataset.splits.get("test") else "train"
    say(f"{dataset.root} has no {' or '.join(preferred)} split, so all of its {name} images are used")
    return name


def _learned_from(dataset: Dataset, manifest: Manifest) -> bool:
    try:
        return with_validation(dataset, manifest.group).fingerprint() in {step.data for step in manifest.lineage}
    except EdgekitError:  # Data that cannot be split as training splits it was not trained on.
        return False
