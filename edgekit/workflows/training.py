"""`train`, `distill`, `prune` and `quantize`: one stage each, then its accuracy on validation.

All take the options `minutes`, `steps`, `seed`, `with_golden`, `mirror`, `turn`, `pretrained` and `overwrite`.
"""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from edgekit.checkpoint import Checkpoint, spec_named
from edgekit.core.console import say
from edgekit.core.errors import EdgekitError
from edgekit.core.files import PathLike
from edgekit.data import DataLike
from edgekit.runtime.scoring import score
from edgekit.train.schedule import Budget
from edgekit.workflows.folders import claim
from edgekit.workflows.options import Clock, Options
from edgekit.workflows.stage import PRODUCTS, Stage, recipe_for
from edgekit.workflows.training_set import TrainingSet

SAVING_SECONDS = 2


def train(data: DataLike, *, model: str, out: PathLike, without: Sequence[str] = (), **options: Any) -> dict[str, Any]:
    """Train a teacher, or a student on its own. `without` names parts to switch off, for an ablation."""
    spec_named(model).lacking(without)
    job = _Job("train", data, out, Options.given(options, default_minutes=10))
    start = job.data.new_model(model, without=without)
    settings = {"model": model} | job.data.job_for(start) | ({"without": sorted(without)} if without else {})
    return job.complete(settings, start, lambda stage: stage.train(start))


def distill(
    data: DataLike,
    *,
    teacher: PathLike,
    student: str,
    out: PathLike,
    losses: Sequence[str] | None = None,
    recipe: PathLike | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Train a new student under a teacher's checkpoint."""
    spec_named(student, "student")
    job = _Job("distill", data, out, Options.given(options, default_minutes=10), teacher)
    (tutor,) = job.inputs
    start = job.data.new_model(student)
    chosen = recipe_for(tutor, start, recipe, losses)
    settings = {"student": student, "recipe": chosen.model_dump()}
    return job.complete(settings, start, lambda stage: stage.distill(start, tutor, chosen))


def prune(
    checkpoint: PathLike,
    data: DataLike,
    *,
    speedup: float,
    out: PathLike,
    teacher: PathLike | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Divide a student's FLOPs by `speedup`, then fine-tune it under `teacher`: by default, itself unpruned."""
    if not speedup > 1:
        raise EdgekitError(f"--speedup must be above 1, got {speedup:g}")
    job = _Job("prune", data, out, Options.given(options, default_minutes=3), checkpoint, teacher or checkpoint)
    start, tutor = job.inputs
    _require_float_student(start, checkpoint, "pruned")
    return job.complete({"speedup": speedup}, start, lambda stage: stage.prune(start, tutor, speedup))


def quantize(
    checkpoint: PathLike,
    data: DataLike,
    *,
    out: PathLike,
    qat: bool = False,
    teacher: PathLike | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Calibrate a student for INT8. With `qat`, also fine-tune it under `teacher`: by default, itself in float."""
    if teacher and not qat:
        raise EdgekitError("calibration uses no teacher; add --qat to fine-tune under one")
    job = _Job("quantize", data, out, Options.given(options, default_minutes=2), checkpoint, teacher or checkpoint)
    start, tutor = job.inputs
    _require_float_student(start, checkpoint, "quantized")
    return job.complete({"qat": qat}, start, lambda stage: stage.quantize(start, tutor if qat else None))


class _Job:
    """What the four have in common. `inputs` are checkpoints; the data is read as the first one needs it."""

    def __init__(self, command: str, data: DataLike, out: PathLike, options: Options, *inputs: PathLike) -> None:
        self.clock = Clock(options.minutes)
        self.command, self.folder, self.options = command, Path(out), options
        self.inputs = [Checkpoint.load(path) for path in inputs]
        for path, checkpoint in zip(inputs, self.inputs, strict=True):
            if Path(path).resolve() == self.folder.resolve():
                raise EdgekitError(f"{path} is an input of this command; choose another --out")
            if _interface(checkpoint) != _interface(self.inputs[0]):
                raise EdgekitError(
                    f"{path} takes {_interface(checkpoint)}, but {inputs[0]} takes {_interface(self.inputs[0])}"
                )
        self.data = TrainingSet(data, options, self.inputs[0].manifest if inputs else None)

    def complete(
        self, settings: dict[str, Any], start: Checkpoint, work: Callable[[Stage], Checkpoint]
    ) -> dict[str, Any]:
        inputs = [checkpoint.manifest.weights_sha256 for checkpoint in self.inputs]
        job = {"command": self.command, "data": self.data.fingerprint, "inputs": inputs} | settings | self.options.job
        claim(self.folder, job, PRODUCTS, data=self.data.dataset.root, overwrite=self.options.overwrite)

        def budget() -> Budget:
            reserve = SAVING_SECONDS + scoring_seconds(start, self.data) if self.options.minutes else 0
            return Budget(seconds=self.clock.share(1, reserve), steps=self.options.steps)

        stage = Stage(self.folder, self.data, budget)
        if result := stage.finished():
            say(f"{self.folder} is already finished")
        else:
            result = work(stage)
        accuracy, _ = score(result.predictor(), self.data.validation)
        summary = {
            "out": str(self.folder),
            "model": result.manifest.architecture.name,
            "params": result.manifest.params,
        }
        return (
            summary
            | {"is_student": result.is_student, "validation": accuracy.to_json()}
            | result.manifest.lineage[-1].details
        )


def scoring_seconds(checkpoint: Checkpoint, data: TrainingSet) -> float:
    """Estimate the time that validation will take, from one image."""
    predictor, sample = checkpoint.predictor(), data.validation[0]
    for _ in range(2):  # The first call is slow for reasons that do not recur.
        started = time.monotonic()
        predictor.predict(sample.image, sample.golden, min_score=1)
    return 1.3 * (time.monotonic() - started) * len(data.validation)


def _interface(checkpoint: Checkpoint) -> str:
    wanted = checkpoint.manifest.preprocessing
    pixels = f"{'grey' if wanted.channels == 1 else 'colour'} images{' and golden boards' * wanted.golden}"
    return f"{pixels} with the classes {list(checkpoint.manifest.classes)}"


def _require_float_student(checkpoint: Checkpoint, path: PathLike, done: str) -> None:
    if not checkpoint.is_student:
        raise EdgekitError(f"{path} is a teacher, and only students can be {done}; distil it first")
    if checkpoint.manifest.precision == "int8":
        raise EdgekitError(f"{path} is INT8 already; start from the checkpoint that it was quantized from")
