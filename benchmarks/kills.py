"""Kill `run` at random moments until it ends, and compare each stage's weights with those of an unbroken run.

    python benchmarks/kills.py --kills 50

Pruning counts FLOPs (`--target gpu`), since a timing would differ between any two runs. Half of the kills are Ctrl-C.
Each command is forked from one that has imported PyTorch, so that the kills fall into the work and not into that.
"""

import json
import multiprocessing
import os
import random
import signal
import tempfile
import time
from collections import Counter
from pathlib import Path

import typer

from edgekit.cli import main as edgekit
from edgekit.pipeline.plan import STAGES
from edgekit.synth.generate import write_boards
from edgekit.train import fit
from edgekit.train.data import sampler

sampler.BATCH_PIXELS, fit.SAVE_EVERY_SECONDS = 8 * 128**2, 0.3  # So that many kills meet a write.


def started(data: Path, out: Path, steps: int) -> multiprocessing.Process:
    options = f"--student ghost-pico --no-pretrained --target gpu --steps {steps} --json"
    arguments = ["run", str(data), "--out", str(out), *options.split()]

    def quietly() -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background jobs ignore it.
        with out.with_suffix(".log").open("a") as log:
            for stream in (1, 2):
                os.dup2(log.fileno(), stream)
        edgekit(arguments)

    process = multiprocessing.get_context("fork").Process(target=quietly)
    process.start()
    return process


def weights(run: Path) -> list[str]:
    return [json.loads(file.read_text())["weights_sha256"] for file in sorted(run.glob("*/manifest.json"))]


def main(kills: int = 50, steps: int = 60, longest: float = 9) -> None:
    rng, met = random.Random(0), Counter[str]()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_boards(folder / "boards", {"train": 20, "val": 4, "test": 4}, side=128)
        began = time.monotonic()
        started(folder / "boards", folder / "unbroken", steps).join()
        print(f"unbroken: {time.monotonic() - began:.0f} s")
        while met.total() < kills:
            out, patience = folder / f"after-{met.total()}", 0.0
            while True:
                process = started(folder / "boards", out, steps)
                process.join(patience + rng.uniform(0, longest) if met.total() < kills else None)
                if process.exitcode in (0, 1) and (out / "report.json").exists():  # So few steps may not learn.
                    break
                assert process.exitcode is None, out.with_suffix(".log").read_text()
                os.kill(process.pid, rng.choice([signal.SIGKILL, signal.SIGINT]))
                process.join()
                done = [each for each in STAGES if (out / each / "manifest.json").exists()]
                stage = f"after {done[-1]}" if done else "at the start"
                met[stage] += 1
                patience += 0.25  # A resume scores the finished stages again.
            assert weights(out) == weights(folder / "unbroken"), "the weights differ"
            print(f"the same weights in every stage, after {met.total()} kills so far: {dict(met)}", flush=True)


if __name__ == "__main__":
    typer.run(main)
