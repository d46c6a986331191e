"""Convert a model to NCNN, score it, and time its whole `predict` call against YOLO26n's bare network in NCNN.

    python benchmarks/ncnn_speed.py DEEPPCB MODEL.onnx

YOLO26n has random weights, and its ONNX file is converted by pnnx, NCNN's own converter.
"""

import shutil
import tempfile
from pathlib import Path

import ncnn
import numpy as np
import typer
from peer_env import run_with_ultralytics
from peer_speed import EXPORT, IMAGES, timed

import edgekit
from edgekit import workflows
from edgekit.bench.timing import interleaved
from edgekit.cli.common import table
from edgekit.core.images import to_pixels
from edgekit.data import open_dataset

PEER = Path("runs/peer/yolo26n-ncnn")
CONVERT = """
import os, subprocess, pnnx

os.mkdir("ncnn")
outputs = ["ncnnparam=ncnn/model.ncnn.param", "ncnnbin=ncnn/model.ncnn.bin"]
subprocess.run([pnnx.EXEC_PATH, "yolo26n-six.onnx", "inputshape=[1,3,640,640]", *outputs], check=True)
"""


def peer(threads: int) -> ncnn.Net:
    if not PEER.exists():
        with tempfile.TemporaryDirectory() as folder:
            run_with_ultralytics(EXPORT + CONVERT, Path(folder), extra=["pnnx"])
            shutil.copytree(Path(folder, "ncnn"), PEER)
    net = ncnn.Net()
    net.opt.num_threads, net.opt.use_vulkan_compute = threads, False
    net.load_param(str(PEER / "model.ncnn.param"))
    net.load_model(str(PEER / "model.ncnn.bin"))
    return net


def main(deeppcb: Path, model: Path, threads: int = 1, seconds: float = 5) -> None:
    dataset, net = open_dataset(deeppcb), peer(threads)
    images = [[to_pixels(each.image, 1)] for each in dataset.split("test")[:: len(dataset.split("test")) // IMAGES]]
    planes = np.tile(images[0][0][..., 0], (3, 1, 1)).astype(np.float32) / 255

    def run_peer(prepared: ncnn.Mat) -> None:
        with net.create_extractor() as extractor:
            extractor.input("in0", prepared)
            assert not extractor.extract("out0")[0]

    with tempfile.TemporaryDirectory() as folder:
        files = {"ONNX Runtime": model} | {f"NCNN, {each}": Path(folder, f"{each}.ncnn") for each in ("int8", "fp16")}
        for file in list(files.values())[1:]:
            workflows.export(model, format="ncnn", precision=file.stem, out=file)
        scores = [workflows.evaluate(file, dataset, threads=threads) for file in files.values()]
        calls = [timed(edgekit.load(file, threads=threads).predict, images) for file in files.values()]
    theirs, *ours = interleaved([timed(run_peer, [[ncnn.Mat(planes).clone()]]), *calls], seconds)
    lines = (
        [name, each["ap50"], each["ap"], time.p50_ms, theirs.p50_ms / time.p50_ms]
        for name, each, time in zip(files, scores, ours, strict=True)
    )
    print(
        *table([["", "AP50", "AP", "ms", "× YOLO26n"], *lines, ["YOLO26n in NCNN", "", "", theirs.p50_ms, ""]]),
        sep="\n",
    )


if __name__ == "__main__":
    typer.run(main)
