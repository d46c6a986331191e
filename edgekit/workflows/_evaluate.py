"""`eval`."""

from collections.abc import Sequence
from statistics import fmean
from typing import cast

from edgekit.core.console import ProgressCallback, reporting_to
from edgekit.core.errors import EdgekitError
from edgekit.core.files import PathLike
from edgekit.core.metrics import Figures
from edgekit.data import DataLike, open_dataset
from edgekit.foreign.settle import settled
from edgekit.inspection.anomaly_scores import AnomalyScores, score_anomalies
from edgekit.inspection.escapes import Escapes, Evidence
from edgekit.inspection.scoring_set import ScoringSet
from edgekit.loading import load_for_many
from edgekit.report.mistakes import Rates, hit_rates, log_average_miss_rates
from edgekit.runtime.scoring import MIN_SCORE, find_all, score


class Scores(Figures):
    precision: float
    recall: float
    f1: float
    lamr: float


class EscapesAndBound(Escapes):
    escape_bound: float | None


class Evaluation(Scores):
    per_class: dict[str, Scores]
    escapes: EscapesAndBound
    split: str
    images: int


class AnomalyEvaluation(AnomalyScores):
    split: str
    images: int


def evaluate(
    model: PathLike,
    data: DataLike,
    *,
    split: str | None = None,
    min_score: float | None = None,
    good: PathLike | Sequence[PathLike] = (),
    scale: float | None = None,
    bit_depth: int | None = None,
    threads: int | None = None,
    runtime: str | None = None,
    progress: ProgressCallback | None = None,
) -> Evaluation | AnomalyEvaluation:
    """Return COCO AP, miss rate, precision, recall, F1 and escapes on a split: by default test, or else val.

    For an anomaly model, return its image and pixel AUROC and the verdicts instead.

    min_score: the threshold for the last four, in place of the model's own.
    good: more boards without defects. Like the split's golden boards, they count only for false calls.
    """
    if min_score is not None and not MIN_SCORE <= min_score <= 1:
        raise EdgekitError(f"the minimum score must be from {MIN_SCORE} to 1, got {min_score}")
    with reporting_to(progress), load_for_many(model, threads=threads, runtime=runtime) as loaded:
        if loaded.manifest.anomaly:
            loaded.thresholds = loaded.thresholds_for(min_score)
            scoring_set = ScoringSet(data, loaded.manifest, model)
            split, samples = scoring_set.choose(split, preferred=("test", "val"))
            boards = [*samples, *scoring_set.good_boards(good, samples)]
            return {
                **score_anomalies(loaded.for_camera(None, bit_depth), boards, scale),
                "split": split,
                "images": len(boards),
            }
        dataset = open_dataset(data)
        predictor = settled(loaded.for_camera(scale, bit_depth), dataset)
        scoring_set = ScoringSet(dataset, predictor.manifest, model)
        split, samples = scoring_set.choose(split, preferred=("test", "val"))
        good_boards = scoring_set.good_boards(good, samples)
        accuracy, found = score(predictor, samples, min_score)
        evidence = Evidence([*samples, *good_boards], [*found, *find_all(predictor, good_boards, min_score)])
    thresholds = predictor.thresholds_for(min_score)
    rates, missed = hit_rates(samples, found, thresholds), log_average_miss_rates(samples, found)

    def scores(figures: Figures, hits: Rates, lamr: float) -> Scores:
        return cast(Scores, {**figures, **hits._asdict(), "lamr": lamr})

    means = Rates(*map(fmean, zip(*rates.values(), strict=True)))
    promised = predictor.manifest.escape_bound if min_score is None else None
    return {
        **scores(accuracy.figures(), means, fmean(missed.values())),
        "per_class": {name: scores(accuracy.of(name).figures(), hits, missed[name]) for name, hits in rates.items()},
        "escapes": {**evidence.at(thresholds), "escape_bound": promised},
        "split": split,
        "images": len(samples),
    }
