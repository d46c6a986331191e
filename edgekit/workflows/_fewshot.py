"""`fewshot`."""

from edgekit.core.console import ProgressCallback, reporting_to
from edgekit.core.errors import EdgekitError, reading
from edgekit.core.files import PathLike
from edgekit.data import DataLike, open_dataset
from edgekit.data.shots import draw_shots
from edgekit.pipeline.fewshot import FewShot, grown
from edgekit.pipeline.inputs import load_input
from edgekit.pipeline.options import Options
from edgekit.pipeline.orchestrator import Pipeline
from edgekit.pipeline.results import StageResult
from edgekit.pipeline.training_set import open_training_set


def fewshot(
    checkpoint: PathLike,
    data: DataLike,
    *,
    out: PathLike,
    shots: int | None = None,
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
    """Add the classes of `data` that a teacher does not know, from `shots` boxes of each, or by default from all."""
    options = Options.of(minutes, steps, seed, with_golden, group, mirror, turn, pretrained, overwrite, bit_depth)
    if shots is not None and shots < 1:
        raise EdgekitError(f"--shots must be at least 1, but it is {shots}")
    with reporting_to(progress):
        pipeline = Pipeline("fewshot", out, options)
        base, dataset = load_input(checkpoint, pipeline.folder), open_dataset(data)
        old = base.manifest.classes
        new = sorted(dataset.used_classes - set(old), key=dataset.classes.index)
        with reading(checkpoint):
            manifest = grown(base, new).manifest
        if not new:
            raise EdgekitError(f"{dataset.root} has no class to add, since {checkpoint} already knows {', '.join(old)}")
        drawn = draw_shots(dataset, new, shots, seed)
        training_set = open_training_set(drawn, pipeline.options, manifest, hold_out=False)
        settings = {"inputs": [base.manifest.weights_sha256], "shots": shots}
        return pipeline.run_command(FewShot(base, new), training_set, settings)
