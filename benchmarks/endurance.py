"""Print a process's memory over many inspections, and while it cuts training crops from every image of a dataset.

python benchmarks/endurance.py inspect MODEL.onnx IMAGE
python benchmarks/endurance.py train DEEPPCB
"""

import re
import tempfile
from itertools import repeat
from pathlib import Path

import typer
from commands import linked

from edgekit import workflows
from edgekit.data import open_dataset

app = typer.Typer()


def mib(field: str) -> int:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) // 1024


@app.command()
def inspect(model: Path, image: Path, calls: int = 20_000) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for done, _ in enumerate(workflows.inspect_each(model, repeat(image, calls), out=Path(folder, "out")), start=1):
            if done % (calls // 10) == 0:
                print(f"{done} calls: {mib('VmRSS')} MiB", flush=True)


@app.command()
def train(deeppcb: Path, copies: int = 10, steps: int = 100) -> None:
    """A short run would meet few of the images, so all are put into the cache first."""
    from edgekit.pipeline.train import Train
    from edgekit.pipeline.training_set import TrainingSet

    prepare = Train.prepare

    def warm(stage: Train, data: TrainingSet, folder: Path) -> object:
        for sample in [*data.train, *data.train]:
            data.images[sample].max()
        return prepare(stage, data, folder)

    Train.prepare = warm
    with tempfile.TemporaryDirectory() as folder:
        data = linked(open_dataset(deeppcb), copies, Path(folder, "data"))
        workflows.train(data, model="ghost-nano", steps=steps, out=Path(folder, "out"))
    print(f"peak: {mib('VmHWM')} MiB")


if __name__ == "__main__":
    app()
