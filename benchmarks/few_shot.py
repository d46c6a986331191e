"""SM-FSOD's table of novel-class AP50 on DeepPCB's test split. The same command again goes on from the last cell.

    python benchmarks/few_shot.py DEEPPCB --out runs/few-shot

Base training sees the novel defects as background. `fewshot` is given no labels but the novel classes' shots.
"""

import json
from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from statistics import fmean

import typer

from edgekit import workflows
from edgekit.cli.common import table
from edgekit.core.console import say
from edgekit.core.files import read_text, write_json
from edgekit.data import Dataset, open_dataset

SCORES = "test.json"
SHOTS = (5, 10, 30, 50)
PAPER = {
    ("pin-hole", "open"): (0.290, 0.382, 0.437, 0.455),
    ("short", "spur"): (0.442, 0.485, 0.498, 0.501),
    ("copper", "mousebite"): (0.410, 0.454, 0.512, 0.524),
}


def ap50(model: Path, data: Dataset, classes: Sequence[str]) -> float:
    """Return the mean over some classes. The scores are kept beside the model, as they take minutes."""
    file = model / SCORES
    if not file.exists():
        write_json(file, workflows.evaluate(model, data))
    return fmean(json.loads(read_text(file))["per_class"][name]["ap50"] for name in classes)


def one_draw(
    data: Dataset, novel: Sequence[str], shots: int, seed: int, out: Path, steps: tuple[int, int]
) -> tuple[float, float, float]:
    """Return the novel classes' AP50, and the base classes' before and after."""
    old, folder = [name for name in data.classes if name not in novel], out / "+".join(novel)
    base, grown = folder / "base", folder / f"{shots}-shot-{seed}"
    if not (base / SCORES).exists():
        workflows.train(data.keeping(old), model="sm-fsod-s", out=base, steps=steps[0])
    if not (grown / SCORES).exists():
        workflows.fewshot(base, data.keeping(novel), shots=shots, seed=seed, out=grown, steps=steps[1])
    return ap50(grown, data, novel), ap50(base, data.keeping(old), old), ap50(grown, data, old)


def main(
    deeppcb: Path, out: Path = Path("runs/few-shot"), base_steps: int = 1500, steps: int = 300, draws: int = 3
) -> None:
    data, cells = open_dataset(deeppcb), defaultdict(list)
    for seed, novel, shots in product(range(draws), PAPER, SHOTS):
        cells[novel, shots].append(one_draw(data, novel, shots, seed, out, (base_steps, steps)))
        say(f"{', '.join(novel)}, {shots} shots, draw {seed}: AP50 {cells[novel, shots][-1][0]:.3f}")
    lines = [["Novel classes", "Shots", "AP50", "lowest", "highest", "The paper", "Base before", "after"]]
    for (novel, shots), drawn in cells.items():
        new, before, after = zip(*drawn, strict=True)
        paper = PAPER[novel][SHOTS.index(shots)]
        lines.append([", ".join(novel), shots, fmean(new), min(new), max(new), paper, fmean(before), fmean(after)])
    print(*table(lines), sep="\n")


if __name__ == "__main__":
    typer.run(main)
