"""`distill`."""

from collections.abc import Sequence
from pathlib import Path

from edgekit.checkpoint import CheckpointTeacher, spec_named
from edgekit.core.console import ProgressCallback, reporting_to
from edgekit.core.files import PathLike
from edgekit.data import DataLike
from edgekit.distill.teacher import Teacher
from edgekit.pipeline.distill import Distill, recipe_for
from edgekit.pipeline.inputs import load_input, load_onnx_teacher
from edgekit.pipeline.options import Options
from edgekit.pipeline.orchestrator import Pipeline
from edgekit.pipeline.pseudo_labels import Unlabelled
from edgekit.pipeline.results import StageResult
from edgekit.pipeline.training_set import open_training_set


def distill(
    data: DataLike,
    *,
    teacher: PathLike | Teacher,
    student: str,
    out: PathLike,
    losses: Sequence[str] | None = None,
    recipe: PathLike | None = None,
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
    """Train a new student under a teacher: a checkpoint, an ONNX detector, or an object that is a `Teacher`.

    data: with an ONNX teacher, it may be a folder of images without labels.
    recipe: a name or a YAML file; by default the one for this teacher and student.
    losses: those of the recipe's losses to use.
    unlabelled: one or more images or folders, for the teacher to label.
    """
    options = Options.of(minutes, steps, seed, with_golden, group, mirror, turn, pretrained, overwrite, bit_depth)
    spec = spec_named(student, "student")
    with reporting_to(progress):
        pipeline = Pipeline("distill", out, options)
        if not isinstance(teacher, Teacher) and Path(teacher).is_file():
            teacher, data = load_onnx_teacher(Path(teacher), data, pipeline.folder, bit_depth)
        elif not isinstance(teacher, Teacher):
            teacher = CheckpointTeacher(load_input(teacher, pipeline.folder))
        training_set = open_training_set(data, pipeline.options, teacher.manifest)
        start = training_set.new_detector(student, spec)
        stage = Distill(start, teacher, recipe_for(teacher, start, recipe, losses))
        settings = {
            "inputs": [teacher.manifest.weights_sha256],
            "student": student,
            "recipe": stage.recipe.model_dump(),
        }
        return pipeline.run_command(stage, training_set, settings, teacher, unlabelled)
