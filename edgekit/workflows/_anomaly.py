"""`anomaly`."""

from collections.abc import Sequence
from pathlib import Path
from typing import cast

from edgekit.checkpoint import spec_named
from edgekit.core.console import ProgressCallback, reporting_to, say
from edgekit.core.errors import EdgekitError, GateError
from edgekit.core.files import PathLike
from edgekit.inspection.learning import why_blind
from edgekit.nn.spec import Spec
from edgekit.pipeline.anomaly import Anomaly
from edgekit.pipeline.good_boards import MAX_REFERENCES, open_good_boards
from edgekit.pipeline.manifest import record_not_learned
from edgekit.pipeline.options import Options
from edgekit.pipeline.orchestrator import Pipeline
from edgekit.pipeline.results import AnomalyResult
from edgekit.pipeline.stage import MODEL, STAGE_FILES
from edgekit.runtime.unknown import UNKNOWN
from edgekit.workflows._export import export

COMPARE = "compare"
EXPORT_SECONDS = 15


def anomaly(
    good: PathLike,
    *,
    out: PathLike,
    method: str | None = None,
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
    method: by default "compare" if there are several pictures each of a few boards, and else "spotter".
    pixel_loss: the weight of that loss, for Tinynomaly.
    without: "blemishes", to train Tinynomaly with only its paper's losses.
    """
    options = Options.checked(
        minutes=minutes, steps=steps, seed=seed, mirror=mirror, turn=turn, overwrite=overwrite, bit_depth=bit_depth
    )
    if method:
        spec_named(method, "method")
    with reporting_to(progress):
        pipeline = Pipeline("anomaly", out, options)
        data = open_good_boards(Path(good), options, find_references=method in (None, COMPARE))
        if method == COMPARE and not data.preprocessing.references:
            raise EdgekitError(
                f"--method compare needs several pictures each of at most {MAX_REFERENCES} boards, "
                f"and {good} does not have those"
            )
        method = method or (COMPARE if data.preprocessing.references else "spotter")
        spec, file = _spec_for(method, without, pixel_loss), pipeline.folder / MODEL
        with pipeline.open_folder(data, {"method": spec.model_dump()}, (MODEL, *STAGE_FILES)):
            for warning in data.warnings:
                say(f"warning: {warning}")
            stage = Anomaly(data.new_model(method, spec))
            manifest = pipeline.run_stage(stage, data, pipeline.all_but(EXPORT_SECONDS, stage, data)).manifest
            if not file.exists():
                export(pipeline.folder, out=file, images=data.validation[0].image)
            details = manifest.lineage[-1].details
            not_learned = why_blind(details.caught or 0)
            record_not_learned(file, not_learned)

    names = [sample.image.name for sample in data.validation]
    if len(set(names)) < len(names):  # Subfolders may repeat a name.
        names = [str(sample.image) for sample in data.validation]
    scores = dict(zip(names, details.held_out or (), strict=False))
    if not_learned:
        raise GateError(
            f"the model has not learned: {not_learned}. It is saved in {out}, but will give no board a PASS. Repeat "
            "the command with more --minutes and --overwrite. Also check that the held-out boards are good, above "
            f"all {max(scores, key=scores.__getitem__)}, which scored highest"
        )
    result = {"out": str(pipeline.folder), "model": method, "threshold": manifest.thresholds[UNKNOWN]}
    return cast(AnomalyResult, result | details.model_dump(mode="json") | {"held_out": scores})


def _spec_for(method: str, without: Sequence[str], pixel_loss: float) -> Spec:
    spec = spec_named(method, "method").without_parts(without)
    if not pixel_loss:
        return spec
    if "pixel_loss" not in type(spec).model_fields:
        raise EdgekitError(f"{method} has no pixel loss. --pixel-loss is only for --method tinynomaly")
    return spec.checked(**spec.model_dump() | {"pixel_loss": pixel_loss})
