"""`demo`."""

from pathlib import Path

from edgekit.core.console import ProgressCallback, reporting_to
from edgekit.core.files import PathLike
from edgekit.core.folders import refuse_foreign, saved_job
from edgekit.pipeline.options import Options
from edgekit.report.run_report import RunReport
from edgekit.synth.generate import write_boards
from edgekit.workflows._run import run

BOARDS = {"train": 300, "val": 40, "test": 60}
SPEEDUP = 1.15  # On some CPUs, so small a student cannot be pruned much further.


def demo(
    *,
    out: PathLike = "runs/demo",
    minutes: float | None = None,
    steps: int | None = None,
    seed: int = 0,
    with_golden: bool = False,
    group: str | None = None,
    mirror: bool = True,
    turn: bool = True,
    pretrained: bool = True,
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
) -> RunReport:
    """Draw boards with defects into `out/.boards`, and `run` on them."""
    options = Options.of(minutes, steps, seed, with_golden, group, mirror, turn, pretrained, overwrite, None)
    folder, boards = Path(out), Path(out, ".boards")
    refuse_foreign(folder, overwrite)
    speedup = SPEEDUP if overwrite else saved_job(folder).get("speedup", SPEEDUP)
    with reporting_to(progress):
        if not (boards / "data.yaml").exists():
            write_boards(boards, BOARDS)
        shared = dict(options.with_default_minutes("demo"))
        return run(boards, out=out, teacher="effnetv2-fpn-s", student="ghost-pico", speedup=speedup, **shared)
