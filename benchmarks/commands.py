"""Time every command on a small and a large dataset, and the Python calls on a small and a large image.

    python benchmarks/commands.py DEEPPCB MODEL.onnx

The large dataset is `--copies` times DeepPCB, as links. Commands that train take one step, so theirs is the time
around the training. With `--only`, just some are run.
"""

import os
import subprocess
import sys
import tempfile
import time
import timeit
from itertools import product
from pathlib import Path

import typer

import edgekit
from edgekit.cli.common import names_in, table
from edgekit.core.images import read_image, tiled
from edgekit.data import Dataset, open_dataset
from edgekit.data.writing import write_labels

COMMANDS = {
    "check": "{data}",
    "eval": "{model} {data}",
    "predict": "{model} {data}/test",
    "inspect": "{model} {data}/test",
    "threshold": "{model} {data} --split test --out {out}/line.onnx",
    "synth": "{data} --method paint --count 20 --out {out}/synth",
    "anomaly": "{data}/test --method spotter --steps 1 --out {out}/anomaly",
    "train": "{data} --model ghost-nano --steps 1 --out {out}/train",
    "distill": "{data} --teacher {out}/train --student ghost-nano --steps 1 --out {out}/distill",
    "prune": "{out}/train {data} --speedup 1.2 --steps 1 --out {out}/prune",
    "quantize": "{out}/train {data} --out {out}/quantize",
    "export": "{out}/train --out {out}/model.onnx",
    "bench": "{model} --seconds 1",
}


def linked(dataset: Dataset, copies: float, folder: Path) -> Path:
    for name, split in dataset.splits.items():
        (folder / name).mkdir(parents=True)
        samples = []
        for copy, sample in product(range(max(1, int(copies))), split[:: max(1, round(1 / copies))]):
            (link := folder / name / f"{copy}-{sample.image.name}").symlink_to(sample.image.resolve())
            samples.append(type(sample)(link, sample.size, sample.boxes, sample.labels))
        write_labels(samples, dataset.classes, folder / name)
    return folder


def cost(words: list[str]) -> str:
    started = time.monotonic()
    child = subprocess.Popen([sys.executable, "-m", "edgekit", *words], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    assert os.waitstatus_to_exitcode(status) < 2, words
    return f"{time.monotonic() - started:.1f} s, {usage.ru_maxrss / 2**20:.2f} GiB"


def main(deeppcb: Path, model: Path, copies: str = "0.04,1", only: str | None = None) -> None:
    dataset, amounts = open_dataset(deeppcb), [float(each) for each in copies.split(",")]
    lines: list[list[object]] = [["Images", *(round(len(dataset.samples) * amount) for amount in amounts)]]
    with tempfile.TemporaryDirectory() as folder:
        places = [
            {"data": linked(dataset, amount, Path(folder, f"{amount}")), "out": Path(folder, f"{amount}-out")}
            for amount in amounts
        ]
        for name in names_in(only) or COMMANDS:
            words = [[word.format(model=model, **each) for word in COMMANDS[name].split()] for each in places]
            lines.append([name, *(cost([name, *each]) for each in words)])
    print(*table(lines), sep="\n")

    loaded, image = edgekit.load(model), read_image(dataset.samples[0].image)
    calls = {
        "load": lambda _: edgekit.load(model),
        "predict": loaded.predict,
        "inspect": edgekit.Inspector(loaded).inspect,
    }
    lines = [["ms", "320×320", "4000×3000"]]
    for name, call in calls.items():
        arrays = tiled(image, (320, 320)), tiled(image, (4000, 3000))
        lines.append([name, *(1000 * min(timeit.repeat(lambda c=call, a=a: c(a), number=1)) for a in arrays)])
    print(*table(lines), sep="\n")


if __name__ == "__main__":
    typer.run(main)
