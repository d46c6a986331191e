"""`prune`."""

from edgekit.core.console import ProgressCallback, reporting_to
from edgekit.core.files import PathLike
from edgekit.core.manifest import Manifest
from edgekit.data import DataLike
from edgekit.loading import onnx_runner
from edgekit.pipeline.inputs import load_student
from edgekit.pipeline.options import Options
from edgekit.pipeline.orchestrator import Pipeline
from edgekit.pipeline.prune import Prune
from edgekit.pipeline.pseudo_labels import Unlabelled
from edgekit.pipeline.results import StageResult
from edgekit.pipeline.speedup import Goal
from edgekit.pipeline.training_set import open_training_set


def prune(
    checkpoint: PathLike,
    data: DataLike,
    *,
    speedup: float,
    out: PathLike,
    target: str = "cpu",
    runtime: str = "onnxruntime",
    retrain: bool | None = None,
    teacher: PathLike | None = None,
    unlabelled: Unlabelled = (),
    minutes: float | None = None,
    steps: int | None = None,
    seed: int = 0,
    with_golden: bool = False,
    group: str | None = None,
    mirror: bool = True,
    turn: bool = True,
    pretrained: bool = True,
    overwrite: bool = False,
    bit_depth: int | None = None,
    progress: ProgressCallback | None = None,
) -> StageResult:
    """Make a student `speedup` times as fast, then train it under `teacher`, which by default is itself unpruned.

    It is timed in `runtime`. For a `target` of "arm", "gpu" or "jetson", its FLOPs are counted instead.
    retrain: use every loss and a high learning rate, or else only fine-tune. By default it is retrained if
        `minutes` is over half of the time that it was last trained for.
    """
    options = Options.of(minutes, steps, seed, with_golden, group, mirror, turn, pretrained, overwrite, bit_depth)
    goal = Goal.checked(speedup=speedup, target=target, runtime=runtime)
    onnx_runner(runtime)  # Raises an error if it is not installed.
    with reporting_to(progress):
        pipeline = Pipeline("prune", out, options)
        student, tutor = load_student(checkpoint, teacher, data, pipeline.folder)
        settings = goal.model_dump(exclude_defaults=True)
        settings["inputs"] = [student.manifest.weights_sha256, tutor.manifest.weights_sha256]
        if retrain is None:
            retrain = _has_time_to_retrain(pipeline.options, student.manifest)
        else:
            settings["retrain"] = retrain
        training_set = open_training_set(data, pipeline.options, student.manifest)
        return pipeline.run_command(Prune(student, tutor, goal, retrain), training_set, settings, tutor, unlabelled)


def _has_time_to_retrain(options: Options, student: Manifest) -> bool:
    if options.steps or not options.minutes or student.training_seconds is None:
        return False
    return 60 * options.minutes > student.training_seconds / 2
