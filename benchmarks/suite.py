"""Measure `run` on every public dataset, beside `ghost-nano` trained alone for as long.

    python benchmarks/suite.py DATASETS --out runs/suite

DATASETS holds the folders that `SUITE` names. The same command resumes. `--quick` trains for 3 minutes and scores
on development splits, which is how defaults are compared. Without it, the test splits are scored.
"""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import splits
import typer
from peer_speed import ratios
from scipy.stats import mannwhitneyu

from edgekit import GateError, workflows
from edgekit.cli.common import names_in, table
from edgekit.core.files import write_json
from edgekit.data import Dataset, Sample, open_dataset
from edgekit.data.golden import with_golden
from edgekit.data.good import golden_boards_of
from edgekit.inspection.escapes import Evidence
from edgekit.loading import load_for_many
from edgekit.runtime.scoring import find_all, score

QUICK_MINUTES, FULL_MINUTES = 3, 30
COLUMNS = ["", "AP50", "AP", "AUROC", "Escaped", "Defective passed", "Good stopped", "Of known designs", "False calls"]
COLUMNS += ["× YOLO26n", "× its INT8"]


class Entry(NamedTuple):
    folder: str
    development: str | None = None  # The name in `splits.SPLITS`, or None for the dataset as it comes.
    closing: str | None = None
    group: str | None = None
    with_golden: bool = False
    design: str | None = None  # Finds a board's design in its file name, if some test designs are not in training.
    own_scale: bool = False  # Whether its defects are so small that YOLO26n too would need every pixel that we use.


SUITE = {
    "deeppcb": Entry("deeppcb", "deeppcb-dev", design=r"^\d{5}"),
    "deeppcb-golden": Entry("deeppcb", "deeppcb-dev", with_golden=True),
    "pku": Entry("pku", own_scale=True),
    "neu-det": Entry("neu-det", "neu-det-dev", "neu-det"),
    "components": Entry("components", "components-dev", "components"),
    "one-board": Entry("one-board"),
    "kolektor": Entry("kolektor", "quarter-dev"),
    "magnetic-tile": Entry("magnetic-tile", "quarter-dev", group=r"^[a-z]+\d+"),
}


def split_up(datasets: Path, entry: Entry, quick: bool) -> Dataset:
    """In quick mode, the development split takes the place of the test split."""
    name, folder = entry.development if quick else entry.closing, datasets / entry.folder
    dataset = splits.SPLITS[name](folder) if name else open_dataset(folder)
    return splits.with_splits(dataset, train=dataset.splits["train"], test=dataset.splits["val"]) if quick else dataset


def with_run(dataset: Dataset, out: Path, minutes: float, entry: Entry) -> None:
    with suppress(GateError):  # A model that has not learned still has figures.
        workflows.run(dataset, out=out, minutes=minutes, group=entry.group, with_golden=entry.with_golden)


def alone(dataset: Dataset, out: Path, minutes: float, entry: Entry) -> None:
    student, exported = out / "student", out / "exported.onnx"
    workflows.train(
        dataset, model="ghost-nano", out=student, minutes=minutes, group=entry.group, with_golden=entry.with_golden
    )
    workflows.export(student, out=exported, overwrite=True)
    workflows.threshold(exported, dataset, out=out / "model.onnx", overwrite=True)


def figures(model: Path, dataset: Dataset, entry: Entry) -> list[object]:
    """Return a row of `COLUMNS`. The test split's golden boards count as good boards, unless the model uses them."""
    samples = (with_golden(dataset) if entry.with_golden else dataset).split("test")
    boards = [*samples, *([] if entry.with_golden else golden_boards_of(dataset, samples))]
    with load_for_many(model) as predictor:
        accuracy, found = score(predictor, samples)
        evidence = Evidence(boards, [*found, *find_all(predictor, boards[len(samples) :])])
    seen, top, good = evidence.at(predictor.thresholds), evidence.on_boards.max(axis=1), evidence.good
    auroc = float(mannwhitneyu(top[~good], top[good]).statistic / np.sum(good) / np.sum(~good)) if good.any() else ""
    stopped = (evidence.on_boards >= predictor.thresholds).any(axis=1)
    known = good & of_known_design(boards, dataset, entry.design) if entry.design else None
    return [
        accuracy.ap50,
        accuracy.ap,
        auroc,
        f"{seen['escaped']} of {seen['defects']}",
        f"{seen['defective_boards_passed']} of {np.sum(~good)}",
        f"{seen['good_boards_stopped']} of {seen['good_boards']}",
        "" if known is None else f"{stopped[known].sum()} of {known.sum()}",
        seen["false_calls_per_board"],
        *ratios(model, samples, entry.own_scale),
    ]


def of_known_design(boards: Sequence[Sample], dataset: Dataset, pattern: str) -> np.ndarray:
    def design(sample: Sample) -> str:
        return re.findall(pattern, sample.image.name)[0]

    return np.isin(list(map(design, boards)), list(map(design, dataset.split("train"))))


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
        dataset = split_up(datasets, SUITE[name], quick)
        for label, train in {"run": with_run, **({"alone": alone} if baseline else {})}.items():
            folder = out / f"{name}-{label}-{'quick' if quick else 'test'}-{minutes:g}"
            if not (saved := folder.with_name(f"{folder.name}.json")).exists():
                train(dataset, folder, minutes, SUITE[name])
                write_json(saved, figures(folder / "model.onnx", dataset, SUITE[name]))
            lines.append([f"{name}, {label}", *json.loads(saved.read_text())])
    print(*table(lines), sep="\n")


if __name__ == "__main__":
    typer.run(main)
