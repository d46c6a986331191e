"""Train a YOLO26n with Ultralytics, score its ONNX exports both ways, and let it teach a student without labels.

    python benchmarks/their_model.py DEEPPCB --out runs/theirs --yolo-minutes 60 --minutes 30

On a CPU, YOLO26n would see each whole image only a few times, so it trains on crops around the defects.
The same command again keeps the trained YOLO26n, and resumes the student.
"""

import json
from contextlib import suppress
from itertools import product
from pathlib import Path

import numpy as np
import typer
import yaml
from peer_env import run_with_ultralytics

from edgekit import GateError, workflows
from edgekit.cli.common import table
from edgekit.core.boxes import centres, sides
from edgekit.core.images import Size, as_picture, read_image
from edgekit.data import Dataset, open_dataset
from edgekit.nn.assign import IGNORE
from edgekit.train.data.augment import CropSettings, random_crop

CROP = 160
TRAIN = """
import json, shutil, sys
from ultralytics import YOLO

size, crop, minutes = 640, int(sys.argv[1]), float(sys.argv[2])
model = YOLO("yolo26n.yaml")
short = dict(optimizer="AdamW", lr0=0.002, warmup_bias_lr=0, warmup_epochs=0.3, nbs=16, mosaic=0, scale=0, flipud=0.5)
model.train(data="data.yaml", imgsz=crop, time=minutes / 60, val=False, plots=False, amp=False, **short)
scores = {}
for name, nms in (("raw.onnx", None), ("end-to-end.onnx", False)):
    shutil.move(YOLO(model.trainer.last).export(format="onnx", imgsz=size, nms=nms), name)
    boxes = YOLO(name, task="detect").val(data="data.yaml", split="test", imgsz=size, batch=1, plots=False).box
    scores[name] = [boxes.map50, boxes.map]
with open("scores.json", "w") as file:
    json.dump(scores, file)
"""


def write_labels(file: Path, boxes: np.ndarray, labels: np.ndarray, size: Size) -> None:
    shares = np.hstack([centres(boxes), sides(boxes)]) / np.tile(size, 2)
    np.savetxt(file, np.column_stack([labels, shares])[labels != IGNORE], fmt="%g")


def write_for_ultralytics(dataset: Dataset, out: Path) -> None:
    """Ultralytics validates on its last epoch, and so on a few training images here: the test split stays unseen."""
    train, rng = dataset.split("train"), np.random.default_rng(0)
    splits = {"train": "crops", "val": "val", "test": "test"}
    for kind, folder in product(("images", "labels"), (*splits.values(), "train")):
        (out / kind / folder).mkdir(parents=True, exist_ok=True)
    for folder, samples in {"train": train, "val": train[:8], "test": dataset.split("test")}.items():
        for sample in samples:
            (out / "images" / folder / sample.image.name).write_bytes(sample.image.read_bytes())
            write_labels(out / "labels" / folder / f"{sample.image.stem}.txt", sample.boxes, sample.labels, sample.size)
    for sample in train:
        pixels = read_image(sample.image)
        for number, box in enumerate(sample.boxes):
            crop, name = random_crop(rng, pixels, (sample, box), CROP, CropSettings()), f"{sample.image.stem}-{number}"
            as_picture(crop.pixels.numpy()).save(out / f"images/crops/{name}.png")
            write_labels(out / f"labels/crops/{name}.txt", crop.boxes.numpy(), crop.labels.numpy(), (CROP, CROP))
    places = {split: f"images/{folder}" for split, folder in splits.items()}
    (out / "data.yaml").write_text(yaml.safe_dump({"path": str(out.resolve()), "names": [*dataset.classes], **places}))


def main(data: Path, out: Path = Path("runs/theirs"), yolo_minutes: float = 60, minutes: float = 30) -> None:
    dataset, theirs, ours = open_dataset(data), out / "yolo", out / "student"
    if not (theirs / "scores.json").exists():
        write_for_ultralytics(dataset, theirs)
        run_with_ultralytics(TRAIN, theirs, CROP, yolo_minutes)
    lines: list[list[object]] = [["On test", "AP50", "AP", "By Ultralytics: AP50", "AP"]]
    for name, own in json.loads((theirs / "scores.json").read_text()).items():
        scores = workflows.evaluate(theirs / name, dataset)
        lines.append([name, scores["ap50"], scores["ap"], *own])
    with suppress(GateError):  # A model that has not learned still has figures.
        workflows.run(theirs / "images/train", teacher=theirs / "raw.onnx", out=ours, minutes=minutes)
    scores, report = workflows.evaluate(ours / "model.onnx", dataset), json.loads((ours / "report.json").read_text())
    print(*table([*lines, ["student", scores["ap50"], scores["ap"], "", ""]]), sep="\n")
    ms = {stage["name"]: stage["p50_ms"] for stage in report["stages"]}
    print(f"The student is {ms['teacher'] / ms[report['shipped']['stage']]:.1f} times as fast as the bare YOLO26n.")


if __name__ == "__main__":
    typer.run(main)
