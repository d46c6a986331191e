"""`train`, `distill`, `prune` and `quantize`: one stage each, then its accuracy on validation.

All take the options `minutes`, `steps`, `seed`, `with_golden`, `mirror`, `turn`, `pretrained` and `overwrite`.
`unlabelled` is one or more images or folders, for the teacher to label.
"""

from collections.abc import Sequence
from typing import Any

from edgekit.checkpoint import Checkpoint, spec_named
from edgekit.core.errors import EdgekitError
from edgekit.core.files import PathLike
from edgekit.data import DataLike
from edgekit.loading import onnx_runner
from edgekit.stages.job import Job
from edgekit.stages.labelling import Unlabelled
from edgekit.stages.options import Options
from edgekit.stages.pruning import Goal
from edgekit.stages.stage import recipe_for


def train(data: DataLike, *, model: str, out: PathLike, without: Sequence[str] = (), **options: Any) -> dict[str, Any]:
    """Train a teacher, or a student on its own. `without` names parts to switch off, for an ablation."""
    spec_named(model).lacking(without)
    job = Job("train", out, Options.given(options, default_minutes=10))
    training_set = job.open(data)
    start = training_set.new_model(model, without=without)
    settings = {"model": model} | training_set.job_for(start) | ({"without": sorted(without)} if without else {})
    return job.complete(training_set, settings, start, lambda stage: stage.train(start))


def distill(
    data: DataLike,
    *,
    teacher: PathLike,
    student: str,
    out: PathLike,
    losses: Sequence[str] | None = None,
    recipe: PathLike | None = None,
    unlabelled: Unlabelled = (),
    **options: Any,
) -> dict[str, Any]:
    """Train a new student under a teacher's checkpoint."""
    spec_named(student, "student")
    job = Job("distill", out, Options.given(options, default_minutes=10), teacher)
    (tutor,), training_set = job.inputs, job.open(data)
    start = training_set.new_model(student)
    chosen = recipe_for(tutor, start, recipe, losses)
    settings = {"student": student, "recipe": chosen.model_dump()}
    return job.complete(
        training_set, settings, start, lambda stage: stage.distill(start, tutor, chosen), tutor, unlabelled
    )


def prune(
    checkpoint: PathLike,
    data: DataLike,
    *,
    speedup: float,
    out: PathLike,
    target: str = "cpu",
    runtime: str = "onnxruntime",
    teacher: PathLike | None = None,
    unlabelled: Unlabelled = (),
    **options: Any,
) -> dict[str, Any]:
    """Make a student `speedup` times as fast, then fine-tune it under `teacher`: by default, itself unpruned.

    It is timed in `runtime`. For a `target` of "gpu" or "jetson", its FLOPs are counted instead.
    """
    goal = Goal.checked(speedup=speedup, target=target, runtime=runtime)
    onnx_runner(runtime)  # It may not be installed.
    job = Job("prune", out, Options.given(options, default_minutes=3), checkpoint, teacher or checkpoint)
    start, tutor = job.inputs
    _require_float_student(start, checkpoint, "pruned")
    settings = goal.model_dump(exclude_defaults=True)
    return job.complete(
        job.open(data), settings, start, lambda stage: stage.prune(start, tutor, goal), tutor, unlabelled
    )


def quantize(
    checkpoint: PathLike,
    data: DataLike,
    *,
    out: PathLike,
    qat: bool = False,
    teacher: PathLike | None = None,
    unlabelled: Unlabelled = (),
    **options: Any,
) -> dict[str, Any]:
    """Calibrate a student for INT8. With `qat`, also fine-tune it under `teacher`: by default, itself in float."""
    if (teacher or unlabelled) and not qat:
        raise EdgekitError("calibration uses no teacher and no unlabelled images; add --qat to fine-tune with them")
    job = Job("quantize", out, Options.given(options, default_minutes=2), checkpoint, teacher or checkpoint)
    start, tutor = job.inputs
    _require_float_student(start, checkpoint, "quantized")
    under = tutor if qat else None
    return job.complete(
        job.open(data), {"qat": qat}, start, lambda stage: stage.quantize(start, under), under, unlabelled
    )


def _require_float_student(checkpoint: Checkpoint, path: PathLike, done: str) -> None:
    if not checkpoint.is_student:
        raise EdgekitError(f"{path} is a teacher, and only students can be {done}; distil it first")
    if checkpoint.manifest.precision == "int8":
        raise EdgekitError(f"{path} is INT8 already; start from the checkpoint that it was quantized from")
