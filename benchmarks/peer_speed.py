"""Time whole `predict` calls against the bare network of YOLO26n.

    python benchmarks/peer_speed.py DEEPPCB MODEL.onnx...

Its network has random weights, since only its time counts.
"""

import itertools
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import typer
from peer_env import run_with_ultralytics

import edgekit
from edgekit.bench.device import describe_device
from edgekit.bench.subjects import Timed, whole
from edgekit.bench.timing import interleaved
from edgekit.cli.common import table
from edgekit.core.images import to_pixels
from edgekit.data import open_dataset
from edgekit.data.golden import with_golden
from edgekit.runtime.openvino import OpenVinoRunner
from edgekit.runtime.ort import OrtRunner

PEERS = {precision: Path(f"runs/peer/yolo26n-{precision}.onnx") for precision in ("fp32", "int8")}
# Each at its default precision, which for OpenVINO is bfloat16 where the CPU has it.
PEER_RUNNERS = {"onnxruntime": OrtRunner, "openvino": partial(OpenVinoRunner, exact=False)}
IMAGES = 100
EXPORT = """
import yaml
from ultralytics import YOLO
from ultralytics.nn.tasks import yaml_model_load

with open("yolo26n-six.yaml", "w") as file:
    yaml.safe_dump(yaml_model_load("yolo26n.yaml") | {"nc": 6}, file)
YOLO("yolo26n-six.yaml").export(format="onnx", imgsz=640)
"""


def export_peer(out: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        run_with_ultralytics(EXPORT, Path(folder))
        out.parent.mkdir(parents=True, exist_ok=True)
        out.write_bytes(Path(folder, "yolo26n-six.onnx").read_bytes())


def quantize_peer(source: Path, out: Path, prepared: np.ndarray) -> None:
    """Use uint8 activations and int8 weights, the form that ONNX Runtime runs fastest and that ours has."""
    from onnxruntime import quantization

    feeds = iter([{"images": prepared}])
    reader = SimpleNamespace(get_next=lambda: next(feeds, None))
    quantization.quantize_static(source, out, reader, per_channel=True, activation_type=quantization.QuantType.QUInt8)


def timed(function: Callable[..., object], inputs: Sequence[Sequence[np.ndarray]]) -> Timed:
    turns = itertools.cycle(inputs)
    return whole(lambda: function(*next(turns)))


class Race:
    def __init__(self, deeppcb: Path) -> None:
        samples = with_golden(open_dataset(deeppcb)).split("test")
        chosen = samples[:: len(samples) // IMAGES]
        self._pairs = [[to_pixels(file, 1)[..., 0] for file in (each.image, each.golden)] for each in chosen]
        self._prepared = np.tile(self._pairs[0][0], (1, 3, 1, 1)).astype(np.float32) / 255
        if not PEERS["fp32"].exists():
            export_peer(PEERS["fp32"])
        if not PEERS["int8"].exists():
            quantize_peer(PEERS["fp32"], PEERS["int8"], self._prepared)

    def run(self, models: Sequence[Path], runtime: str, threads: int, seconds: float) -> dict[str, float]:
        """Return median milliseconds: the peer's by precision, and ours by path."""
        peers = {name: PEER_RUNNERS[runtime](path.read_bytes(), path, threads) for name, path in PEERS.items()}
        calls = {name: timed(runner.run, [[self._prepared]]) for name, runner in peers.items()}
        for path in models:
            model = edgekit.load(path, threads=threads, runtime=runtime)
            count = 1 + model.manifest.preprocessing.golden
            calls[str(path)] = timed(model.predict, [pair[:count] for pair in self._pairs])
        latencies = interleaved(list(calls.values()), seconds)
        return {name: latency.p50_ms for name, latency in zip(calls, latencies, strict=True)}


def main(deeppcb: Path, models: list[Path], seconds: float = 5) -> None:
    race = Race(deeppcb)
    print(describe_device().name)
    for runtime, threads in itertools.product(PEER_RUNNERS, (1, 2)):
        ms = race.run(models, runtime, threads, seconds)
        lines: list[list[object]] = [[f"{runtime}, {threads} thread(s)", "ms", "× fp32", "× int8"]]
        for name, each in ms.items():
            lines.append([f"YOLO26n {name}" if name in PEERS else name, each, ms["fp32"] / each, ms["int8"] / each])
        print(*table(lines), "", sep="\n")


if __name__ == "__main__":
    typer.run(main)
