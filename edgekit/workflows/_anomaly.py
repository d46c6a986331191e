"""`anomaly`."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import cast

from edgekit.anomaly.memory import MemorySpec
from edgekit.checkpoint import spec_named
from edgekit.core.console import ProgressCallback, reporting_to, say
from edgekit.core.errors import EdgekitError, GateError
from edgekit.core.files import PathLike
from edgekit.inspection.learning import why_blind
from edgekit.nn.spec import Spec
from edgekit.pipeline.anomaly import Anomaly
from edgekit.pipeline.clock import Share
from edgekit.pipeline.good_boards import open_good_boards
from edgekit.pipeline.manifest import record_not_learned
from edgekit.pipeline.options import Options
from edgekit.pipeline.orchestrator import Pipeline
from edgekit.pipeline.remember import Remember, spread_out, views_for
from edgekit.pipeline.results import AnomalyResult
from edgekit.pipeline.stage import MODEL, STAGE_FILES, Stage
from edgekit.runtime.region import BoardRegion, RegionLike
from edgekit.runtime.unknown import UNKNOWN
from edgekit.workflows._export import export

EXPORT_SECONDS = 15


def anomaly(
    good: PathLike,
    *,
    out: PathLike,
    method: str | None = None,
    region: RegionLike | None = None,
    shrink: int | None = None,
    pixel_loss: float = 0,
    without: Sequence[str] = (),
    minutes: float | None = None,
    steps: int | None = None,
    seed: int = 0,
    mirror: bool = False,
    turn: bool = False,
    overwrite: bool = False,
    bit_depth: int | None = None,
    progress: ProgressCallback | None = None,
) -> AnomalyResult:
    """Learn good boards, and leave a checkpoint and `model.onnx` for `inspect --anomaly`.

    If the model has not learned, the files are still written and `GateError` is raised.

    good: a folder of good boards; or a labelled dataset, of which only the good training images are used.
    method: by default "memory", or "compare" if the pictures show nearly exact copies of a few boards.
    region: where the board is in the first picture by name: the corners of a polygon, or the path of a mask.
    shrink: what to divide each side of the pictures by. By default only a memory shrinks them.
    pixel_loss: the weight of that loss, for Tinynomaly.
    without: "blemishes", to train Tinynomaly with only its paper's losses and optimiser.
    """
    options = Options.checked(
        minutes=minutes, steps=steps, seed=seed, mirror=mirror, turn=turn, overwrite=overwrite, bit_depth=bit_depth
    )
    if shrink is not None and shrink < 1:
        raise EdgekitError(f"--shrink must be at least 1, got {shrink}")
    if method:
        spec_named(method, "method")
    with reporting_to(progress):
        pipeline = Pipeline("anomaly", out, options)
        board = None if region is None else BoardRegion(region)
        data, method = open_good_boards(Path(good), options, method, board, shrink)
        spec, file, preprocessing = _spec_for(method, without, pixel_loss), pipeline.folder / MODEL, data.preprocessing
        views = views_for(data, pipeline.options)
        scored = data.validation or spread_out(data.train, views)
        if isinstance(spec, MemorySpec):
            spec = spec.for_pictures_of(math.prod(preprocessing.usual_size))
        settings: dict[str, object] = {"method": spec.model_dump()}
        if preprocessing.region or preprocessing.scale > 1:  # Saved jobs without either must still resume.
            settings |= {"shrink": preprocessing.scale, "region": board and board.digest}
        with pipeline.open_folder(data, settings, (MODEL, *STAGE_FILES)):
            for warning in data.warnings:
                say(f"warning: {warning}")
            start = data.new_model(method, spec, pretrained=not pipeline.is_finished())
            stage: Stage = Remember(start, views) if isinstance(spec, MemorySpec) else Anomaly(start)
            share = pipeline.all_but(EXPORT_SECONDS, stage, data) if data.validation else Share()
            manifest = pipeline.run_stage(stage, data, share).manifest
            if not file.exists():
                export(pipeline.folder, out=file, images=scored[0].image)
            details = manifest.lineage[-1].details
            not_learned = why_blind(details.caught or 0)
            record_not_learned(file, not_learned)

    names = [sample.image.name for sample in scored]
    if len(set(names)) < len(names):  # Subfolders may repeat a name.
        names = [str(sample.image) for sample in scored]
    scores = dict(zip(names, details.held_out or (), strict=False))
    if not_learned:
        raise GateError(
            f"the model has not learned: {not_learned}. It is saved in {out}, but will give no board a PASS. Repeat "
            "the command with more --minutes and --overwrite. Also check that the boards are good, above "
            f"all {max(scores, key=scores.__getitem__)}, which scored highest"
        )
    result = {
        "out": str(pipeline.folder),
        "model": method,
        "shrink": preprocessing.scale,
        "threshold": manifest.thresholds[UNKNOWN],
    }
    return cast(AnomalyResult, result | details.model_dump(mode="json") | {"held_out": scores})


def _spec_for(method: str, without: Sequence[str], pixel_loss: float) -> Spec:
    spec = spec_named(method, "method").without_parts(without)
    if not pixel_loss:
        return spec
    if "pixel_loss" not in type(spec).model_fields:
        raise EdgekitError(f"{method} has no pixel loss. --pixel-loss is only for --method tinynomaly")
    return spec.checked(**spec.model_dump() | {"pixel_loss": pixel_loss})
