"""`train`."""

from collections.abc import Sequence

from edgekit.checkpoint import spec_named
from edgekit.core.console import ProgressCallback, reporting_to
from edgekit.core.files import PathLike
from edgekit.data import DataLike
from edgekit.pipeline.options import Options
from edgekit.pipeline.orchestrator import Pipeline
from edgekit.pipeline.results import StageResult
from edgekit.pipeline.train import Train
from edgekit.pipeline.training_set import open_training_set


def train(
    data: DataLike,
    *,
    model: str,
    out: PathLike,
    without: Sequence[str] = (),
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
    """Train a teacher, or a student on its own. `without` names parts of the model to switch off, for an ablation."""
    options = Options.of(minutes, steps, seed, with_golden, group, mirror, turn, pretrained, overwrite, bit_depth)
    spec = spec_named(model).without_parts(without)
    with reporting_to(progress):
        pipeline = Pipeline("train", out, options)
        training_set = open_training_set(data, pipeline.options)
        start = training_set.new_detector(model, spec, pretrained)
        settings = {"model": model, "inputs": [], **training_set.polygons_for(start)}
        settings |= {"without": sorted(without)} if without else {}
        return pipeline.run_command(
            Train(start), training_set, settings, downloads_weights=spec.has_pretrained_backbone
        )
