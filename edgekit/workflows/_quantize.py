"""`quantize`."""

from edgekit.core.console import ProgressCallback, reporting_to
from edgekit.core.errors import EdgekitError
from edgekit.core.files import PathLike
from edgekit.data import DataLike
from edgekit.pipeline.inputs import load_student
from edgekit.pipeline.options import Options
from edgekit.pipeline.orchestrator import Pipeline
from edgekit.pipeline.pseudo_labels import Unlabelled
from edgekit.pipeline.quantize import Quantize
from edgekit.pipeline.results import StageResult
from edgekit.pipeline.training_set import open_training_set


def quantize(
    checkpoint: PathLike,
    data: DataLike,
    *,
    out: PathLike,
    qat: bool = False,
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
    """Calibrate a student for INT8. With `qat`, also fine-tune it under `teacher`, by default itself in float."""
    options = Options.of(minutes, steps, seed, with_golden, group, mirror, turn, pretrained, overwrite, bit_depth)
    if (teacher or unlabelled) and not qat:
        raise EdgekitError("calibration uses no teacher and no unlabelled images. Add --qat to fine-tune with them")
    with reporting_to(progress):
        pipeline = Pipeline("quantize", out, options)
        student, tutor = load_student(checkpoint, teacher, data, pipeline.folder)
        settings = {"inputs": [student.manifest.weights_sha256, tutor.manifest.weights_sha256], "qat": qat}
        training_set = open_training_set(data, pipeline.options, student.manifest)
        stage = Quantize(student, tutor if qat else None)
        return pipeline.run_command(stage, training_set, settings, stage.teacher, unlabelled)
