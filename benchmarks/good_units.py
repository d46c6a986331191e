"""Learn a product in MVTec's layout from its good units, score it, and time it beside EfficientAD-S.

    python benchmarks/good_units.py TRANSISTOR --out runs/transistor
    python benchmarks/good_units.py TRANSISTOR --out runs/transistor-4 --pictures 4 --skip 50

Settings were chosen on the even test images, so the odd ones are scored on their own too. The same command again keeps
the model.
"""

import shutil
import time
from dataclasses import replace
from itertools import cycle
from pathlib import Path

import numpy as np
import torch
import typer
from torch import Tensor, nn

import edgekit
from edgekit import workflows
from edgekit.cli.common import table
from edgekit.data import open_dataset
from edgekit.runtime.ort import OrtRunner

ROUNDS = 20


def patch_network(outputs: int) -> nn.Sequential:
    halving = (layer for pair in ((3, 128), (128, 256)) for layer in (nn.Conv2d(*pair, 4), nn.ReLU(), nn.AvgPool2d(2)))
    return nn.Sequential(*halving, nn.Conv2d(256, 256, 3), nn.ReLU(), nn.Conv2d(256, outputs, 4))


def autoencoder() -> nn.Sequential:
    layers: list[nn.Module] = []
    for pair in ((3, 32), (32, 32), (32, 64), (64, 64), (64, 64)):
        layers += [nn.Conv2d(*pair, 4, 2, 1), nn.ReLU()]
    layers.append(nn.Conv2d(64, 64, 8))
    for side in (3, 8, 15, 32, 63, 127):
        layers += [nn.Upsample(side, mode="bilinear"), nn.Conv2d(64, 64, 4, padding=2), nn.ReLU()]
    last = (
        nn.Upsample(56, mode="bilinear"),
        nn.Conv2d(64, 64, 3, padding=1),
        nn.ReLU(),
        nn.Conv2d(64, 384, 3, padding=1),
    )
    return nn.Sequential(*layers, *last)


class EfficientAdS(nn.Module):
    """The teacher, student and autoencoder of Batzner et al., without padding, which is their quickest form."""

    def __init__(self) -> None:
        super().__init__()
        self.networks = nn.ModuleList([patch_network(384), patch_network(768), autoencoder()])

    def forward(self, image: Tensor) -> list[Tensor]:
        return [network(image) for network in self.networks]


def milliseconds(model: Path, images: list[Path]) -> tuple[float, float]:
    """Return the medians for our whole call, from file to verdict, and for the peer's bare networks at 256 pixels."""
    example = torch.rand(1, 3, 256, 256)
    program = torch.onnx.export(EfficientAdS().eval(), (example,), verbose=False)
    peer = OrtRunner(program.model_proto.SerializeToString(), "EfficientAD-S", threads=1)
    inspector, files, seconds = edgekit.Inspector(edgekit.load(model, threads=1)), cycle(images), []
    for _ in range(ROUNDS):
        for call in (lambda: inspector.inspect(next(files)), lambda: peer.run(example.numpy())):
            started = time.perf_counter()
            call()
            seconds.append(time.perf_counter() - started)
    return tuple(1000 * np.median(np.reshape(seconds, (-1, 2)), axis=0))


def main(
    data: Path, out: Path = Path("runs/good-units"), pictures: int | None = None, skip: int = 0, speed: bool = True
) -> None:
    dataset, good, model = open_dataset(data), data, out / "model/model.onnx"
    if pictures:
        (good := out / "good").mkdir(parents=True, exist_ok=True)
        for image in sorted(sample.image for sample in dataset.splits["train"])[skip:][:pictures]:
            shutil.copy(image, good)
    started = time.monotonic()
    print(f"The method is {workflows.anomaly(good, out=model.parent)['model']}, in {time.monotonic() - started:.0f} s.")
    test = sorted(dataset.split("test"), key=lambda sample: sample.image)
    lines: list[list[object]] = [
        ["", "Image AUROC", "Pixel AUROC", "Defective", "pass", "FAIL", "Good", "stopped", "FAIL"]
    ]
    for name, samples in {"all": test, "even": test[::2], "odd": test[1::2]}.items():
        scores = workflows.evaluate(model, replace(dataset, splits={"test": samples}))
        bad, fine = scores["defective"], scores["good"]
        counts = (
            sum(bad.values()),
            bad["PASS"],
            bad["FAIL"],
            sum(fine.values()),
            sum(fine.values()) - fine["PASS"],
            fine["FAIL"],
        )
        lines.append([name, scores["image_auroc"], scores["pixel_auroc"], *counts])
    print(*table(lines), sep="\n")
    if speed:
        ours, theirs = milliseconds(model, [sample.image for sample in test])
        print(f"inspect takes {ours:.1f} ms and EfficientAD-S {theirs:.0f} ms: {theirs / ours:.1f} times as long.")


if __name__ == "__main__":
    typer.run(main)
