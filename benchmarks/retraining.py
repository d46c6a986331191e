"""Meet a DeepPCB design that training lacks, review the first boards that are stopped, and train again.

    python benchmarks/retraining.py DEEPPCB --design 12100

The first model lacks the design 92000 too, on which ideas can be tried. The line gets the design's defective images
and its golden boards, as good boards, in random order. Decisions are taken from the labels. No image that shows the
same area as one that came down the line is scored.
"""

import json
import random
import tempfile
from contextlib import suppress
from pathlib import Path

import splits
import typer
from serving import Client, serving

from edgekit import GateError, workflows
from edgekit.cli.common import table
from edgekit.data import Dataset, Sample, open_dataset
from edgekit.data.good import golden_boards_of
from edgekit.inspection.escapes import Evidence
from edgekit.inspection.inspector import Inspector
from edgekit.loading import load_for_many


def area_of(board: Sample) -> str:
    return board.image.name[:8]


def review(model: Path, records: Path, boards: list[Sample], dataset: Dataset, count: int) -> list[Sample]:
    """Return the boards that came down the line until so many were stopped."""
    sent, stopped = [], 0
    with serving(model, records) as (_, port):
        client = Client(port)
        while stopped < count:
            sent.append(board := boards[len(sent)])
            if (row := client.inspect(board.image.name, board.image.read_bytes()))["verdict"] != "PASS":
                labelled = zip(board.boxes.tolist(), board.labels, strict=True)
                defects = [{"box": box, "label": dataset.classes[label]} for box, label in labelled]
                client.call("PUT", f"/review/{row['record']}", json.dumps({"defects": defects}))
                stopped += 1
    return sent


def mistakes(model: Path, boards: list[Sample]) -> list[object]:
    with load_for_many(model) as predictor:
        results = predictor.map(Inspector(predictor).inspect, [board.image for board in boards], "inspecting")
    seen = Evidence(boards, [each.found for each in results]).at(predictor.thresholds)
    good = [each.verdict != "PASS" for board, each in zip(boards, results, strict=True) if not len(board.labels)]
    return [f"{sum(good)} of {len(good)}", f"{seen['escaped']} of {seen['defects']}", seen["defective_boards_passed"]]


def main(
    deeppcb: Path,
    design: str = "12100",
    out: Path = Path("runs/retraining"),
    first_minutes: float = 15,
    minutes: float = 5,
    reviews: int = 30,
) -> None:
    whole, development = open_dataset(deeppcb), splits.deeppcb_dev(deeppcb)
    data, first, second = splits.with_splits(whole, train=development.splits["train"]), out / "first", out / design
    workflows.run(data, out=first, minutes=first_minutes)
    defective = [sample for sample in whole.samples if sample.image.name.startswith(design)]
    boards = [*defective, *golden_boards_of(whole, defective)]
    random.Random(0).shuffle(boards)
    with tempfile.TemporaryDirectory() as records, suppress(GateError):
        met = set(map(area_of, review(first / "model.onnx", Path(records), boards, whole, reviews)))
        workflows.run(data, out=second, from_run=first, reviewed=records, minutes=minutes, overwrite=True)
    others = [board for board in boards if area_of(board) not in met]
    worse = json.loads((second / "report.json").read_text())["comparison"]["worse"]
    models = {"before": first / "model.onnx", "after": second / ("candidate.onnx" if worse else "model.onnx")}
    lines = ([name, *mistakes(model, others)] for name, model in models.items())
    print(*table([["", "Good stopped", "Escaped", "Defective passed"], *lines]), sep="\n")
    print(f"It was not shipped: {worse}" if worse else "It was shipped.")


if __name__ == "__main__":
    typer.run(main)
