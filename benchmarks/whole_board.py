"""Time a 6-megapixel board from file to verdict beside YOLO26n, and then a panel of ten such boards.

    python benchmarks/whole_board.py PKU_FULL_SIZE MODEL.onnx

The model is one trained on PKU at half size, with golden boards. `peer_speed.py` exports the peer.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
import typer
from jitter import jittered
from peer_speed import PEER_SIDE, PEERS, timed
from PIL import Image

import edgekit
from edgekit.bench.timing import interleaved
from edgekit.core.boxes import TOUCHING, iou
from edgekit.core.images import read_image
from edgekit.runtime.align import moved
from edgekit.runtime.ort import OrtRunner

SCALE = 2
# In a process of its own, for its peak memory. The first call prepares the golden board.
PANEL = """
import sys, cv2, edgekit
cv2.setNumThreads(1)
model, image, golden, scale = sys.argv[1:]
judge = edgekit.Inspector(edgekit.load(model, threads=1), golden, scale=float(scale))
result = min((judge.inspect(image) for _ in range(3)), key=lambda each: each.ms)
print(result.verdict, len(result.found or ()), result.ms, open("/proc/self/status").read())
"""


def save(pixels: np.ndarray, path: Path) -> Path:
    Image.fromarray(pixels).save(path, quality=95)
    return path


def against_the_peer(data: Path, model: Path, folder: Path, seconds: float) -> None:
    judge = edgekit.Inspector(edgekit.load(model, threads=1), data / "golden_09.jpg", scale=SCALE)
    rng, files = np.random.default_rng(0), []
    for source in sorted((data / "images").iterdir()):
        pixels, matrix = jittered(read_image(source), rng)
        files.append([save(pixels, folder / source.name)])
        places = np.loadtxt(data / "labels" / f"{source.stem}.txt", ndmin=2)[:, 1:] * np.tile(pixels.shape[1::-1], 2)
        centres, result = moved(places[:, :2], matrix), judge.inspect(*files[-1])
        labelled = np.hstack([centres - places[:, 2:] / 2, centres + places[:, 2:] / 2])
        hits = (iou(labelled[:, None], result.found.boxes) >= TOUCHING).any(axis=1).sum()
        print(f"{source.name}: {result.verdict}, {hits} of {len(labelled)} defects among {len(result.found)} findings")
    peer, tile = OrtRunner(PEERS["fp32"].read_bytes(), PEERS["fp32"], 1), np.zeros((1, 3, 640, 640), np.float32)
    calls = [timed(judge.inspect, files), timed(lambda file: read_image(file, SCALE), files), timed(peer.run, [[tile]])]
    ours, decoding, network = (each.p50_ms for each in interleaved(calls, seconds))
    tiles = read_image(*files[0], SCALE)[..., 0].size / PEER_SIDE**2  # With no overlap or padding.
    theirs = decoding + network * tiles
    print(f"ours {ours:.1f} ms; decoding {decoding:.1f} ms and YOLO26n {theirs:.1f} ms: {theirs / ours:.2f}×")


def by_area(data: Path, model: Path, folder: Path) -> None:
    sources = [read_image(path) for path in (min((data / "images").iterdir()), data / "golden_09.jpg")]
    for rows, columns in ((1, 1), (2, 5)):
        panels = [np.tile(pixels, (rows, columns, 1)) for pixels in sources]
        files = [save(pixels, folder / name) for pixels, name in zip(panels, ("panel.jpg", "golden.jpg"), strict=True)]
        area = panels[0][..., 0].size / 1e6
        for scale in (SCALE, 1):
            text = subprocess.check_output([sys.executable, "-c", PANEL, model, *files, str(scale)], text=True)
            (verdict, count, ms, *_), peak = text.split(), int(re.findall(r"VmHWM:\s*(\d+)", text)[0]) / 2**20
            cost = f"{float(ms) / area:.1f} ms a megapixel, {peak:.2f} GiB"
            print(f"{area:.0f} MP at scale {scale}: {verdict}, {count} findings, {cost}")


def main(data: Path, model: Path, seconds: float = 4) -> None:
    cv2.setNumThreads(1)
    with tempfile.TemporaryDirectory() as folder:
        against_the_peer(data, model, Path(folder), seconds)
        by_area(data, model, Path(folder))


if __name__ == "__main__":
    typer.run(main)
