"""Compare a student trained alone with the same student distilled, over several seeds. The same command resumes.

    python benchmarks/distillation.py DATA TEACHER --variants alone,default,fcd+fdd+cd

A variant is `alone`, `default`, or losses joined by `+`, which get new crops as often as a student alone does.
Exported files are scored on test, or else on validation.
"""

from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Any

import typer

from edgekit import workflows
from edgekit.checkpoint import read_manifest, spec_named
from edgekit.cli.common import table
from edgekit.core.files import write_json
from edgekit.distill.recipe import find_recipe
from edgekit.pipeline.train import STUDENT_REUSE

ABLATION = "alone,fcd,fdd,cd,fcd+fdd+cd,score+box,default"


def one_student(
    data: Path,
    teacher: Path,
    unlabelled: list[Path],
    student: str,
    variant: str,
    out: Path,
    split: str | None,
    **options: Any,
) -> dict[str, Any]:
    if variant == "alone":
        done = workflows.train(data, model=student, out=out, **options)
    else:
        options |= {"losses": None if variant == "default" else variant.split("+"), "unlabelled": unlabelled}
        if variant != "default":
            options["recipe"] = out.with_name("recipe.yaml")
            recipe = find_recipe(read_manifest(teacher).architecture.family, spec_named(student).family)
            write_json(options["recipe"], recipe.model_dump(mode="json") | {"reuse": STUDENT_REUSE})
        done = workflows.distill(data, teacher=teacher, student=student, out=out, **options)
    if not (file := out / "model.onnx").exists():
        workflows.export(out, out=file)
    return done | workflows.evaluate(file, data, split=split)


def main(
    data: Path,
    teacher: Path,
    out: Path = Path("runs/distillation"),
    variants: str = ABLATION,
    student: str = "ghost-pico",
    steps: int = 3000,
    minutes: float | None = None,
    seeds: int = 3,
    unlabelled: list[Path] | None = None,
    split: str | None = None,
) -> None:
    """With `--minutes`, every student gets the same time and not the same steps."""
    budget = {"minutes": minutes} if minutes else {"steps": steps}
    results: dict[str, list[dict[str, Any]]] = {variant: [] for variant in variants.split(",")}
    for seed, variant in product(range(seeds), results):
        folder = out / f"{variant}-{seed}"
        results[variant].append(
            one_student(data, teacher, unlabelled or [], student, variant, folder, split, seed=seed, **budget)
        )
    lines: list[list[object]] = [["", "AP50", "AP", "lowest", "highest", "steps", "seconds"]]
    for variant, runs in results.items():
        ap50, ap, *costs = ([run[key] for run in runs] for key in ("ap50", "ap", "steps", "seconds"))
        lines.append([variant, fmean(ap50), fmean(ap), min(ap), max(ap), *(round(fmean(cost)) for cost in costs)])
    print(*table(lines), sep="\n")


if __name__ == "__main__":
    typer.run(main)
