"""Train a YOLO26n with Ultralytics, score its ONNX exports both ways, and let it teach a student without labels.

    python benchmarks/their_model.py DEEPPCB --out runs/theirs --yolo-minutes 60 --minutes 30

The same command again keeps the trained YOLO26n, and resumes the student.
"""

import json
from contextlib import suppress
from pathlib import Path

import numpy as np
import typer
import yaml
from peer_env import run_with_ultralytics

from edgekit import GateError, workflows
from edgekit.cli.common import table
from edgekit.core.boxes import centres, sides
from edgekit.data import Dataset, open_dataset

TRAIN = """
import json, shutil, sys
from ultralytics import YOLO

size, minutes = int(sys.argv[1]), float(sys.argv[2])
model = YOLO("yolo26n.yaml")
model.train(data="data.yaml", imgsz=size, time=minutes / 60, nbs=16, val=False, plots=False, amp=False)
scores = {}
for name, nms in (("raw.onnx", None), ("end-to-end.onnx", False)):
    shutil.move(YOLO(model.trainer.last).export(format="onnx", imgsz=size, nms=nms), name)
    boxes = YOLO(name, task="detect").val(data="data.yaml", split="test", imgsz=size, batch=1, plots=False).box
    scores[name] = [boxes.map50, boxes.map]
with open("scores.json", "w") as file:
    json.dump(scores, file)
"""


def write_for_ultralytics(dataset: Dataset, out: Path) -> None:
    """Ultralytics validates on its last epoch, and so on a few training images here: the test split stays unseen."""
    train = dataset.split("train")
    for split, samples in {"train": train, "val": train[:8], "test": dataset.split("test")}.items():
        for kind in ("images", "labels"):
            (out / kind / split).mkdir(parents=True, exist_ok=True)
        for sample in samples:
            (out / "images" / split / sample.image.name).write_bytes(sample.image.read_bytes())
            shares = np.hstack([centres(sample.boxes), sides(sample.boxes)]) / np.tile(sample.size, 2)
            rows = np.column_stack([sample.labels, shares])
            np.savetxt(out / "labels" / split / f"{sample.image.stem}.txt", rows, fmt="%g")
    splits = {split: f"images/{split}" for split in ("train", "val", "test")}
    (out / "data.yaml").write_text(yaml.safe_dump({"path": str(out.resolve()), "names": [*dataset.classes], **splits}))


def main(
    data: Path, out: Path = Path("runs/theirs"), size: int = 640, yolo_minutes: float = 60, minutes: float = 30
) -> None:
    dataset, theirs, ours = open_dataset(data), out / "yolo", out / "student"
    if not (theirs / "scores.json").exists():
        write_for_ultralytics(dataset, theirs)
        run_with_ultralytics(TRAIN, theirs, size, yolo_minutes)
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
