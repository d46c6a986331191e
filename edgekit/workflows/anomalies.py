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
from edgekit.core.folders import output_folder
from edgekit.core.manifest import Step, Symmetry
from edgekit.data import Sample
from edgekit.nn.spec import Spec
from edgekit.runtime.unknown import UNKNOWN
from edgekit.stages.good_boards import MOST_REFERENCES, GoodBoards
from edgekit.stages.job import scoring_seconds
from edgekit.stages.options import Clock, Options
from edgekit.stages.stage import PRODUCTS, STATE, fit_in
from edgekit.train.device import best_device
from edgekit.train.feed import Feed
from edgekit.train.schedule import Budget, Schedule
from edgekit.train.team import require_one_process
from edgekit.workflows._export import export
from edgekit.workflows.shipping import MODEL

COMPARE = "compare"
MOST_BLEMISHES, REUSE = 5, 3
EXPORT_SECONDS = 15
PASSING = 0.95  # The share of held-out boards, at least, that stays below the threshold.
HEADROOM = 0.2  # Above those, in logits.
TRIAL_BATCHES, LEAST_CAUGHT = 4, 0.5


def anomaly(
    good: PathLike,
    *,
    out: PathLike,
    method: str | None = None,
    pixel_loss: float = 0,
    without: Sequence[str] = (),
    **options: Any,
) -> dict[str, Any]:
    """Learn from a folder of good boards, and leave a checkpoint and `model.onnx` for `inspect --anomaly`.

    method: by default "compare" if there are several pictures each of a few boards, and else "spotter".
    pixel_loss: its weight, for Tinynomaly.
    without: "blemishes", for Tinynomaly as in its paper.
    options: `minutes`, `steps`, `seed`, `mirror`, `turn` and `overwrite`.
    """
    settings = Options.given({"mirror": False, "turn": False} | options, default_minutes=10)
    if settings.with_golden or settings.group:
        raise EdgekitError("anomaly learns from good boards alone, and takes no --with-golden or --group")
    require_one_process("anomaly")
    clock, folder = Clock(settings.minutes), Path(out)
    if method:
        spec_named(method, "method")
    boards = GoodBoards(Path(good), compare=method in (None, COMPARE))
    if method == COMPARE and not boards.references:
        raise EdgekitError(f"{good}: compare takes several pictures each of up to {MOST_REFERENCES} boards")
    method = method or (COMPARE if boards.references else "spotter")
    spec = spec_named(method, "method").lacking(without)
    if pixel_loss:
        if "pixel_loss" not in type(spec).model_fields:
            raise EdgekitError(f"{method} has no pixel loss; that is for --method tinynomaly")
        spec = spec.checked(**spec.model_dump() | {"pixel_loss": pixel_loss})
    job = {"command": "anomaly", "data": boards.fingerprint, "method": spec.model_dump()} | settings.job
    with output_folder(folder, job, (MODEL, *PRODUCTS), data=Path(good), overwrite=settings.overwrite):
        if boards.warning:
            say(f"warning: {boards.warning}")
        if not (folder / MANIFEST).exists():
            _learn(method, spec, boards, settings, clock, folder)
        if not (folder / MODEL).exists():
            export(folder, out=folder / MODEL, images=boards.held_out[0].image)
    manifest = Checkpoint.load(folder).manifest
    details = manifest.lineage[-1].details
    if details.get("caught", 1) < LEAST_CAUGHT:
        say("warning: this model will miss most defects. Train for longer, and check that the held-out boards are good")
    return {"out": str(folder), "model": method, "threshold": manifest.thresholds[UNKNOWN]} | details


def _learn(name: str, spec: Spec, boards: GoodBoards, options: Options, clock: Clock, folder: Path) -> None:
    train, held_out, images = boards.train, boards.held_out, boards.images
    torch.manual_seed(options.seed)
    sizes = [sample.size for sample in train]
    framing: dict[str, Any] = {"channels": boards.channels, "golden": False, "references": boards.references}
    start = Checkpoint.fresh(name, spec, [UNKNOWN], sizes, **framing)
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
    threshold = max(model.least_threshold, peak / (peak + (1 - peak) * math.exp(-HEADROOM)))
    details |= {
        "trained_on": len(train),
        "held_out": {sample.image.name: round(each, 4) for sample, each in zip(held_out, peaks, strict=True)},
        "caught": _caught(model, BlemishedCrops(held_out, images, symmetry, 0, torch.device("cpu"), 1), threshold),
    }
    step = Step(command="anomaly", data=boards.fingerprint, details=details | {"seed": options.seed})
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
