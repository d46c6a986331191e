"""Measure `run` on every public dataset, beside `ghost-nano` trained alone for as long.

    python benchmarks/suite.py DATASETS --out runs/suite

DATASETS holds the folders that `SUITE` names. The same command resumes. `--quick` trains for 3 minutes and scores
on development splits, which is how defaults are compared. Without it, the test splits are scored.
"""

import json
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import splits
import typer
from scipy.stats import mannwhitneyu

from edgekit import GateError, workflows
from edgekit.cli.common import names_in, table
from edgekit.core.files import write_json
from edgekit.data import Dataset, open_dataset
from edgekit.data.good import golden_boards_of
from edgekit.inspection.escapes import Evidence
from edgekit.loading import load_for_many
from edgekit.runtime.scoring import find_all, score

QUICK_MINUTES, FULL_MINUTES = 3, 30
COLUMNS = ["", "AP50", "AP", "AUROC", "Escaped", "Defective passed", "Good stopped", "False calls"]


class Entry(NamedTuple):
    development: str | None  # The name in `splits.SPLITS`, or None for the dataset as it comes.
    closing: str | None = None
    group: str | None = None


SUITE = {
    "deeppcb": Entry("deeppcb-dev"),
    "pku": Entry(None),
    "neu-det": Entry("neu-det-dev", "neu-det"),
    "components": Entry("components-dev", "components"),
    "one-board": Entry(None),
    "kolektor": Entry("quarter-dev"),
    "magnetic-tile": Entry("quarter-dev", group=r"^[a-z]+\d+"),
}


def split_up(folder: Path, quick: bool) -> Dataset:
    """In quick mode, the development split takes the place of the test split."""
    name = SUITE[folder.name].development if quick else SUITE[folder.name].closing
    dataset = splits.SPLITS[name](folder) if name else open_dataset(folder)
    return splits.with_splits(dataset, train=dataset.splits["train"], test=dataset.splits["val"]) if quick else dataset


def with_run(dataset: Dataset, out: Path, minutes: float, group: str | None) -> None:
    with suppress(GateError):  # A model that has not learned still has figures.
        workflows.run(dataset, out=out, minutes=minutes, group=group)


def alone(dataset: Dataset, out: Path, minutes: float, group: str | None) -> None:
    workflows.train(dataset, model="ghost-nano", out=out / "student", minutes=minutes, group=group)
    workflows.export(out / "student", out=out / "exported.onnx", overwrite=True)
    workflows.threshold(out / "exported.onnx", dataset, out=out / "model.onnx", overwrite=True)


def figures(model: Path, dataset: Dataset) -> list[object]:
    """Return a row of `COLUMNS`. The test split's golden boards count as good boards."""
    samples = dataset.split("test")
    goldens = golden_boards_of(dataset, samples)
    with load_for_many(model) as predictor:
        accuracy, found = score(predictor, samples)
        evidence = Evidence([*samples, *goldens], [*found, *find_all(predictor, goldens)])
    seen, top, good = evidence.at(predictor.thresholds), evidence.on_boards.max(axis=1), evidence.good
    auroc = float(mannwhitneyu(top[~good], top[good]).statistic / np.sum(good) / np.sum(~good)) if good.any() else ""
    return [
        accuracy.ap50,
        accuracy.ap,
        auroc,
        f"{seen['escaped']} of {seen['defects']}",
        f"{seen['defective_boards_passed']} of {np.sum(~good)}",
        f"{seen['good_boards_stopped']} of {seen['good_boards']}",
        seen["false_calls_per_board"],
    ]


def main(
    datasets: Path,
    out: Path = Path("runs/suite"),
    quick: bool = False,
    only: str | None = None,
    minutes: float | None = None,
    baseline: bool = True,
) -> None:
    minutes = minutes or (QUICK_MINUTES if quick else FULL_MINUTES)
    lines: list[list[object]] = [[*COLUMNS]]
    for name in names_in(only) or SUITE:
        dataset = split_up(datasets / name, quick)
        for label, train in {"run": with_run, **({"alone": alone} if baseline else {})}.items():
            folder = out / f"{name}-{label}-{'quick' if quick else 'test'}-{minutes:g}"
            if not (saved := folder.with_name(f"{folder.name}.json")).exists():
                train(dataset, folder, minutes, SUITE[name].group)
                write_json(saved, figures(folder / "model.onnx", dataset))
            lines.append([f"{name}, {label}", *json.loads(saved.read_text())])
    print(*table(lines), sep="\n")


if __name__ == "__main__":
    typer.run(main)
