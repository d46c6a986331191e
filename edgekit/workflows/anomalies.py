"""`anomaly`."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from edgekit.anomaly.crops import BlemishedCrops
from edgekit.anomaly.grid import GridDetector
from edgekit.checkpoint import MANIFEST, Checkpoint, spec_named
from edgekit.core.console import say
from edgekit.core.errors import EdgekitError
from edgekit.core.files import PathLike
from edgekit.core.manifest import Step, Symmetry
from edgekit.data import Dataset, Sample
from edgekit.data.good import open_good
from edgekit.data.looks import looks_of
from edgekit.inspection.blank import fault_of
from edgekit.nn.spec import Spec
from edgekit.runtime.frames import Framer
from edgekit.runtime.unknown import UNKNOWN
from edgekit.train.device import best_device
from edgekit.train.feed import Feed
from edgekit.train.images import ImageCache
from edgekit.train.schedule import Budget, Schedule
from edgekit.workflows.exporting import export
from edgekit.workflows.folders import claim
from edgekit.workflows.job import scoring_seconds
from edgekit.workflows.options import Clock, Options
from edgekit.workflows.shipping import MODEL
from edgekit.workflows.stage import PRODUCTS, STATE, fit_in

MOST_BLEMISHES, REUSE = 5, 3
EXPORT_SECONDS = 15
PASSING = 0.95  # The share of held-out boards, at least, that stays below the threshold.
HEADROOM = 0.2  # Above those, in logits.
TRIAL_BATCHES, LEAST_CAUGHT = 4, 0.5


def anomaly(
    good: PathLike,
    *,
    out: PathLike,
    method: str = "spotter",
    pixel_loss: float = 0,
    without: Sequence[str] = (),
    **options: Any,
) -> dict[str, Any]:
    """Learn from a folder of good boards, and leave a checkpoint and `model.onnx` for `inspect --anomaly`.

    pixel_loss: its weight, for Tinynomaly.
    without: "blemishes", for Tinynomaly as in its paper.
    options: `minutes`, `steps`, `seed`, `mirror`, `turn` and `overwrite`.
    """
    settings = Options.given({"mirror": False, "turn": False} | options, default_minutes=10)
    if settings.with_golden or settings.group:
        raise EdgekitError("anomaly learns from good boards alone, and takes no --with-golden or --group")
    clock, folder, spec = Clock(settings.minutes), Path(out), spec_named(method, "method").lacking(without)
    if pixel_loss:
        if "pixel_loss" not in type(spec).model_fields:
            raise EdgekitError(f"{method} has no pixel loss; that is for --method tinynomaly")
        spec = spec.checked(**spec.model_dump() | {"pixel_loss": pixel_loss})
    dataset = open_good(Path(good))
    job = {"command": "anomaly", "data": dataset.fingerprint(dataset.splits), "method": spec.model_dump()}
    images = ImageCache(Framer(1 if all(look.grey for look in looks_of(dataset.samples)) else 3))
    for sample in dataset.samples:
        if fault := fault_of(images[sample]):
            raise EdgekitError(f"{sample.image} {fault}, so it cannot be learned as a good board")
    with claim(folder, job | settings.job, (*PRODUCTS, MODEL), data=dataset.root, overwrite=settings.overwrite):
        if not (folder / MANIFEST).exists():
            _learn(method, spec, dataset, images, settings, clock, folder)
        if not (folder / MODEL).exists():
            export(folder, out=folder / MODEL, images=dataset.splits["val"][0].image)
    manifest = Checkpoint.load(folder).manifest
    details = manifest.lineage[-1].details
    for warning in dataset.warnings:
        say(f"warning: {warning}")
    if details.get("caught", 1) < LEAST_CAUGHT:
        say("warning: this model will miss most defects. Train for longer, and check that the held-out boards are good")
    return {"out": str(folder), "model": method, "threshold": manifest.thresholds[UNKNOWN]} | details


def _learn(
    name: str, spec: Spec, dataset: Dataset, images: ImageCache, options: Options, clock: Clock, folder: Path
) -> None:
    train, held_out = dataset.splits["train"], dataset.splits["val"]
    torch.manual_seed(options.seed)
    start = Checkpoint.fresh(name, spec, [UNKNOWN], [each.size for each in train], channels=images.framer.channels)
    model, symmetry = start.model, Symmetry(mirror=options.mirror, turn=options.turn)
    assert isinstance(model, GridDetector)
    most = 0 if "blemishes" in getattr(spec, "without", ()) else MOST_BLEMISHES
    objective, crops = model.objective(), BlemishedCrops(train, images, symmetry, options.seed, best_device(), most)
    reserve = EXPORT_SECONDS + scoring_seconds(start, held_out) if options.minutes else 0
    budget = Budget(seconds=clock.share(1, reserve), steps=options.steps)
    details = fit_in(
        folder, objective, Feed(crops, objective, REUSE), Schedule(learning_rate=spec.learning_rate), budget
    )

    peaks = _peaks(start, held_out)
    peak = float(np.quantile(peaks, PASSING, method="higher").clip(1e-9, 1))
    threshold = peak / (peak + (1 - peak) * math.exp(-HEADROOM))
    details |= {
        "trained_on": len(train),
        "held_out": {sample.image.name: round(each, 4) for sample, each in zip(held_out, peaks, strict=True)},
        "caught": _caught(model, BlemishedCrops(held_out, images, symmetry, 0, torch.device("cpu"), 1), threshold),
    }
    step = Step(command="anomaly", data=dataset.fingerprint(), details=details | {"seed": options.seed})
    manifest = start.manifest.changed(anomaly=True, thresholds={UNKNOWN: threshold}, symmetry=symmetry, lineage=(step,))
    Checkpoint(model, manifest).save(folder)
    (folder / STATE).unlink(missing_ok=True)


def _peaks(checkpoint: Checkpoint, boards: Sequence[Sample]) -> list[float]:
    predictor = checkpoint.predictor()
    return [float(predictor.run(predictor.read(board.image))[1].max()) for board in boards]


@torch.no_grad()
def _caught(model: GridDetector, crops: BlemishedCrops, threshold: float) -> float:
    """Return the share of blemishes on unseen boards that reach the threshold. Without it, a blind model looks fine."""
    hits = []
    for pixels, targets, *_ in map(crops, range(TRIAL_BATCHES)):
        assert targets.masks is not None
        hits += (model(pixels).sigmoid().amax(dim=(1, 2, 3)) >= threshold)[targets.masks.flatten(1).any(dim=1)].tolist()
    return round(sum(hits) / max(1, len(hits)), 3)
