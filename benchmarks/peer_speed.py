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
from edgekit.core.images import tiled, to_pixels
from edgekit.data import Sample, open_dataset
from edgekit.data.golden import with_golden
from edgekit.pipeline.board_timing import line_inputs
from edgekit.runtime.openvino import OpenVinoRunner
from edgekit.runtime.ort import OrtRunner

PEERS = {precision: Path(f"runs/peer/yolo26n-{precision}.onnx") for precision in ("fp32", "int8")}
# Each at its default precision, which for OpenVINO is bfloat16 where the CPU has it.
PEER_RUNNERS = {"onnxruntime": OrtRunner, "openvino": partial(OpenVinoRunner, exact=False)}
IMAGES, PEER_SIDE = 100, 640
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


def timed(function: Callable[..., object], inputs: Sequence[Sequence[object]]) -> Timed:
    turns = itertools.cycle(inputs)
    return whole(lambda: function(*next(turns)))


def peer_calls(prepared: np.ndarray, runtime: str, threads: int) -> dict[str, Timed]:
    """Return a call of YOLO26n's bare network in each precision. It is exported the first time."""
    if not PEERS["fp32"].exists():
        export_peer(PEERS["fp32"])
    if not PEERS["int8"].exists():
        quantize_peer(PEERS["fp32"], PEERS["int8"], prepared)
    runners = {name: PEER_RUNNERS[runtime](path.read_bytes(), path, threads) for name, path in PEERS.items()}
    return {name: timed(runner.run, [[prepared]]) for name, runner in runners.items()}


def ratios(model: Path, samples: Sequence[Sample], own_scale: bool, seconds: float = 2) -> list[float]:
    """Return how many times as fast `predict` is as YOLO26n in FP32 and in INT8, on one thread.

    The peer's time is scaled to the area of the typical image: at 640 pixels on its longer side, or at our scale.
    """
    predictor, chosen = edgekit.load(model, threads=1), samples[:: 1 + len(samples) // IMAGES]
    wanted = predictor.manifest.preprocessing
    pairs = [line_inputs(each, wanted) for each in chosen]
    zooms = [1 / wanted.scale if own_scale else PEER_SIDE / max(each.size) for each in chosen]
    area = np.median([np.prod(each.size) * zoom**2 for each, zoom in zip(chosen, zooms, strict=True)])
    peers = peer_calls(_prepared(chosen[0].image), "onnxruntime", 1)
    ours, *theirs = interleaved([timed(predictor.predict, pairs), *peers.values()], seconds)
    return [float(each.p50_ms * area / PEER_SIDE**2 / ours.p50_ms) for each in theirs]


def _prepared(image: Path) -> np.ndarray:
    return tiled(to_pixels(image, 3), (PEER_SIDE, PEER_SIDE)).transpose(2, 0, 1)[None].astype(np.float32, "C") / 255


class Race:
    def __init__(self, deeppcb: Path) -> None:
        samples = with_golden(open_dataset(deeppcb)).split("test")
        chosen = samples[:: len(samples) // IMAGES]
        self._pairs = [[to_pixels(file, 1)[..., 0] for file in (each.image, each.golden)] for each in chosen]
        self._prepared = _prepared(chosen[0].image)

    def run(self, models: Sequence[Path], runtime: str, threads: int, seconds: float) -> dict[str, float]:
        """Return median milliseconds: the peer's by precision, and ours by path."""
        calls = peer_calls(self._prepared, runtime, threads)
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
