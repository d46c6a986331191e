"""Compare a student trained alone with the same student distilled by the default recipe, step for step.

    python benchmarks/distillation.py DEEPPCB --out runs/distillation

It scores on DeepPCB's board groups 44000 and 92000, held out of training. The test split is not read.
"""

from pathlib import Path

import typer
from splits import deeppcb_dev

from edgekit import workflows
from edgekit.cli.common import table


def main(
    deeppcb: Path,
    out: Path = Path("runs/distillation"),
    student: str = "ghost-pico",
    steps: int = 3000,
    teacher_steps: int = 800,
    seeds: int = 2,
) -> None:
    data, teacher = deeppcb_dev(deeppcb), out / "teacher"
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
