"""Time every command on a small and a large dataset, and the Python calls on a small and a large image.

    python benchmarks/commands.py DEEPPCB MODEL.onnx

The two datasets are `--copies` times DeepPCB, as links. Commands that train take one step, so theirs is the time
around the training, and they may exit with 1. With `--only`, just some commands are run.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
import timeit
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import typer

import edgekit
from edgekit.cli.common import names_in, table
from edgekit.core.images import as_picture, read_image, tiled
from edgekit.data import Dataset, open_dataset
from edgekit.data.writing import write_labels

COMMANDS = {
    "check": "{data}",
    "eval": "{model} {data}",
    "predict": "{model} {data}/test",
    "inspect": "{model} {data}/test",
    "threshold": "{model} {data} --split test --out {out}/line.onnx",
    "synth": "{data} --method paint --count 20 --out {out}/synth",
    "anomaly": "{pictures} --method memory --steps 4 --out {out}/anomaly",
    "train": "{data} --model ghost-nano --steps 1 --out {out}/train",
    "distill": "{data} --teacher {out}/train --student ghost-nano --steps 1 --out {out}/distill",
    "fewshot": "{base} {data} --shots 5 --steps 1 --out {out}/fewshot",
    "prune": "{out}/train {data} --speedup 1.2 --steps 1 --out {out}/prune",
    "quantize": "{out}/train {data} --out {out}/quantize",
    "export": "{out}/train --out {out}/model.onnx",
    "run": "{data} --steps 1 --out {out}/run",
    "bench": "{model} --seconds 1 --size {size}",
}
SIZES = (320, 320), (4000, 3000)


def linked(dataset: Dataset, copies: float, folder: Path) -> Path:
    for name, split in dataset.splits.items():
        (folder / name).mkdir(parents=True)
        samples = []
        for copy, sample in product(range(max(1, int(copies))), split[:: max(1, round(1 / copies))]):
            (link := folder / name / f"{copy}-{sample.image.name}").symlink_to(sample.image.resolve())
            samples.append(replace(sample, image=link))
        write_labels(samples, dataset.classes, folder / name)
    return folder


def cost(words: list[str]) -> str:
    started = time.monotonic()
    child = subprocess.Popen([sys.executable, "-m", "edgekit", *words], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    assert os.waitstatus_to_exitcode(status) < 2, words
    return f"{time.monotonic() - started:.1f} s, {usage.ru_maxrss / 2**20:.2f} GiB"


def time_commands(dataset: Dataset, model: Path, amounts: list[float], names: list[str], folder: Path) -> None:
    base = folder / "base"
    if "fewshot" in names:
        old = linked(dataset.keeping(dataset.classes[1:]), amounts[0], folder / "old")
        cost(["train", str(old), "--model", "sm-fsod-s", "--steps", "1", "--out", str(base)])
    places = [
        {"data": linked(dataset, amount, folder / f"{amount}"), "out": folder / f"{amount}-out", "size": f"{x}x{y}"}
        for amount, (x, y) in zip(amounts, SIZES, strict=True)
    ]
    for each in places:  # Given the labels, `anomaly` would leave out every defective board.
        each["pictures"] = shutil.copytree(
            each["data"] / "test", f"{each['data']}-pictures", symlinks=True, ignore=shutil.ignore_patterns("*.json")
        )
    lines: list[list[object]] = [["Images", *(round(len(dataset.samples) * amount) for amount in amounts)]]
    for name in names:
        words = [[word.format(model=model, base=base, **each) for word in COMMANDS[name].split()] for each in places]
        lines.append([name, *(cost([name, *each]) for each in words)])
    print(*table(lines), sep="\n")


def time_calls(dataset: Dataset, model: Path, folder: Path) -> None:
    arrays = [tiled(read_image(dataset.samples[0].image), size) for size in SIZES]
    files = [folder / f"{number}.png" for number in range(len(SIZES))]
    for array, file in zip(arrays, files, strict=True):
        as_picture(array).save(file)

    def ms(*call: object) -> float:
        return 1000 * min(timeit.repeat(partial(*call), number=1))

    lines: list[list[object]] = [["ms", *(f"{width}×{height}" for width, height in SIZES)]]
    for runtime in ("onnxruntime", "openvino"):
        loaded = (load := partial(edgekit.load, model, runtime=runtime))()
        lines += [
            [f"{runtime}: load", ms(load), ""],
            ["  predict(array)", *(ms(loaded.predict, each) for each in arrays)],
            ["  predict(file)", *(ms(loaded.predict, each) for each in files)],
            ["  inspect(array)", *(ms(edgekit.Inspector(loaded).inspect, each) for each in arrays)],
        ]
    print(*table(lines), sep="\n")


def main(deeppcb: Path, model: Path, copies: str = "0.04,1", only: str | None = None) -> None:
    dataset, amounts = open_dataset(deeppcb), [float(each) for each in copies.split(",")]
    with tempfile.TemporaryDirectory() as folder:
        time_commands(dataset, model, amounts, names_in(only) or list(COMMANDS), Path(folder))
        time_calls(dataset, model, Path(folder))


if __name__ == "__main__":
    typer.run(main)
