"""Train on defects painted on DeepPCB's golden boards: alone, and beside 25 real images. The same command resumes.

    python benchmarks/painted.py DEEPPCB

With `--development`, two groups of trainval are held out and scored in place of the test split.
"""

import random
from dataclasses import replace
from pathlib import Path

import typer
from splits import deeppcb_dev

from edgekit import workflows
from edgekit.cli.common import table
from edgekit.data import Sample, open_dataset
from edgekit.data.golden import with_golden

FEW = 25


def main(
    deeppcb: Path,
    out: Path = Path("runs/painted"),
    variants: str = "painted,few,few+painted",
    student: str = "ghost-nano",
    minutes: float = 20,
    development: bool = False,
) -> None:
    whole = deeppcb_dev(deeppcb) if development else open_dataset(deeppcb)
    train = with_golden(whole).split("train")
    good = [Sample.without_boxes(sample.golden) for sample in train]
    few = [replace(sample, golden=None) for sample in random.Random(0).sample(train, FEW)]
    lines: list[list[object]] = [["", "AP50", "AP", "steps", *whole.classes]]
    for variant in variants.split(","):
        parts = variant.split("+")
        data = replace(whole, format="coco", splits={"train": few * ("few" in parts) + good * ("painted" in parts)})
        if "painted" in parts:
            data = workflows.synth(data, method="paint", count=len(good), out=out / f"{variant}-data")["out"]
        steps = workflows.train(data, model=student, minutes=minutes, out=out / variant)["steps"]
        if not (file := out / f"{variant}.onnx").exists():
            workflows.export(out / variant, out=file)
        scored = workflows.evaluate(file, whole, split="val" if development else "test")
        lines.append([variant, scored["ap50"], scored["ap"], steps, *(c["ap50"] for c in scored["per_class"].values())])
    print(*table(lines), sep="\n")


if __name__ == "__main__":
    typer.run(main)
