"""Compare a student trained alone with the same student distilled by the default recipe, step for step.

    python benchmarks/distillation.py DEEPPCB --out runs/distillation

It scores on DeepPCB's board groups 44000 and 92000, held out of training. The test split is not read.
"""

from dataclasses import replace
from pathlib import Path

import typer

from edgekit import workflows
from edgekit.cli.common import table
from edgekit.data import Dataset, open_dataset

HELD_OUT = ("44000", "92000")


def development_split(deeppcb: Path) -> Dataset:
    dataset = open_dataset(deeppcb)
    splits: dict[str, list] = {"train": [], "val": []}
    for sample in dataset.split("train"):
        splits["val" if sample.image.name.startswith(HELD_OUT) else "train"].append(sample)
    return replace(dataset, splits=splits)


def main(
    deeppcb: Path,
    out: Path = Path("runs/distillation"),
    student: str = "ghost-pico",
    steps: int = 3000,
    teacher_steps: int = 800,
    seeds: int = 2,
) -> None:
    data, teacher = development_split(deeppcb), out / "teacher"
    results = {"teacher": workflows.train(data, model="effnetv2-fpn-s", out=teacher, steps=teacher_steps)}
    for seed in range(seeds):
        alone, distilled = out / f"alone-{seed}", out / f"distilled-{seed}"
        results[alone.name] = workflows.train(data, model=student, out=alone, steps=steps, seed=seed)
        results[distilled.name] = workflows.distill(
            data, teacher=teacher, student=student, out=distilled, steps=steps, seed=seed
        )
    lines = [
        [name, done["validation"]["ap50"], done["validation"]["ap"], done["steps"], round(done["seconds"])]
        for name, done in results.items()
    ]
    print(*table([["", "AP50", "AP", "steps", "seconds"], *lines]), sep="\n")


if __name__ == "__main__":
    typer.run(main)
