"""Plot the students' accuracy on DeepPCB's test split against their latency, with YOLO26n beside them.

    python benchmarks/family.py DEEPPCB MODEL.onnx... --out docs/family.png

They are timed as in `peer_speed.py`, in ONNX Runtime on one thread.
"""

from pathlib import Path

import matplotlib
import typer
from matplotlib.figure import Figure
from peer_speed import Race

import edgekit
from edgekit import workflows
from edgekit.cli.common import table
from edgekit.report.plots import STYLE

BEST_PUBLISHED_AP = 0.763  # YOLOv8n, as reported at github.com/Gitnobus/deeppcb-detector.
MARKERS = {"fp32": "o", "int8": "D"}


def main(deeppcb: Path, models: list[Path], out: Path = Path("docs/family.png"), seconds: float = 2) -> None:
    ms = Race(deeppcb).run(models, "onnxruntime", 1, seconds)
    lines: list[list[object]] = [["", "precision", "AP50", "AP", "ms", "× YOLO26n"]]
    with matplotlib.rc_context(STYLE):
        axes = Figure((7.5, 4.2), layout="constrained").add_subplot(xscale="log")
        for path in models:
            manifest, scored, own = edgekit.load(path).manifest, workflows.evaluate(path, deeppcb), ms[str(path)]
            name = manifest.architecture.name + ", pruned" * bool(manifest.architecture.widths)
            name += ", golden boards" * manifest.preprocessing.golden
            lines.append([name, manifest.precision, scored["ap50"], scored["ap"], own, ms["fp32"] / own])
            axes.plot(own, scored["ap"], MARKERS[manifest.precision], label=f"{name}, {manifest.precision.upper()}")
        for precision, style in (("fp32", "-"), ("int8", "--")):
            axes.axvline(ms[precision], color="grey", linestyle=style, label=f"YOLO26n's latency, {precision.upper()}")
        axes.axhline(BEST_PUBLISHED_AP, color="grey", linestyle=":", label="Best published nano YOLO")
        axes.set(xlabel="latency on one CPU thread, ms", ylabel="AP on DeepPCB's test split")
        axes.set_xticks(ticks := [3, 5, 10, 20, 50, 100, 200], map(str, ticks))
        axes.figure.legend(loc="outside right center")
        axes.figure.savefig(out, dpi=110)
    print(*table(lines), sep="\n")


if __name__ == "__main__":
    typer.run(main)
