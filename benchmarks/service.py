"""Measure `serve` on a dataset's test images and their golden boards, with its default records.

python benchmarks/service.py latency MODEL.onnx DEEPPCB
python benchmarks/service.py load MODEL.onnx DEEPPCB
python benchmarks/service.py kills MODEL.onnx DEEPPCB
"""

import http.client
import itertools
import random
import re
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import typer
from serving import Client, serving

import edgekit
from edgekit.cli.common import table
from edgekit.data import open_dataset
from edgekit.data.good import golden_boards_of
from edgekit.line.journal import rows_in

app = typer.Typer()


def pictures_of(data: Path) -> list[bytes]:
    dataset = open_dataset(data)
    boards = [*dataset.split("test"), *golden_boards_of(dataset, dataset.split("test"))]
    return [board.image.read_bytes() for board in random.Random(0).sample(boards, len(boards))]


@app.command()
def latency(model: Path, data: Path, threads: int = 1) -> None:
    """Each board is judged both ways in turn, so that both meet the same machine."""
    inspector, ms = edgekit.Inspector(edgekit.load(model, threads=threads)), []
    with tempfile.TemporaryDirectory() as folder, serving(model, Path(folder), "--threads", threads) as (_, port):
        client = Client(port)
        for board, picture in enumerate(pictures_of(data)):
            started = time.perf_counter()
            inspector.inspect(picture)
            between = time.perf_counter()
            client.inspect(board, picture)
            ms.append([1000 * (between - started), 1000 * (time.perf_counter() - between)])
    direct, served = np.transpose(ms)
    rows = {"Inspector.inspect": direct, "POST /inspect": served, "Difference": served - direct}
    lines = ([name, each.mean(), *np.percentile(each, [50, 99])] for name, each in rows.items())
    print(*table([["ms", "mean", "p50", "p99"], *lines]), sep="\n")


@app.command()
def load(model: Path, data: Path, boards: int = 20_000, clients: int = 8, threads: int = 1) -> None:
    """Every answer is compared with what an `Inspector` finds in that board's picture. The model is swapped often."""
    pictures, inspector = pictures_of(data), edgekit.Inspector(edgekit.load(model, threads=threads))
    expected = [(each.found.to_json(), round(each.score, 4)) for each in inspector.inspect(pictures)]
    numbers = itertools.count()
    with tempfile.TemporaryDirectory() as folder, serving(model, Path(folder), "--threads", threads) as (service, port):

        def send(_: int) -> int:
            client, wrong = Client(port), 0
            while (board := next(numbers)) < boards:
                row = client.inspect(board, pictures[board % len(pictures)])
                wrong += (row["image"], row["detections"], row["score"]) != (
                    str(board),
                    *expected[board % len(pictures)],
                )
                if (board + 1) % (boards // 10) == 0:
                    kib = re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{service.pid}/status").read_text())[0]
                    print(f"{board + 1} boards: {int(kib) // 1024} MiB", flush=True)
                    client.call("POST", "/reload")
            return wrong

        started = time.monotonic()
        with ThreadPoolExecutor(clients) as pool:
            wrong = sum(pool.map(send, range(clients)))
        print(f"{wrong} of {boards} answers were wrong, at {boards / (time.monotonic() - started):.0f} boards a second")


@app.command()
def kills(model: Path, data: Path, kills: int = 20, clients: int = 8) -> None:
    pictures, numbers, answered, rng = pictures_of(data), itertools.count(), [], random.Random(0)

    def send(port: int) -> None:
        client = Client(port)
        with suppress(OSError, http.client.HTTPException):
            for board in numbers:
                answered.append(client.inspect(board, pictures[board % len(pictures)]))

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for _ in range(kills):
            with serving(model, folder) as (service, port), ThreadPoolExecutor(clients) as pool:
                sending = [pool.submit(send, port) for _ in range(clients)]
                time.sleep(rng.uniform(0.5, 2))
                service.kill()
            for each in sending:
                each.result()
        recorded = {row["image"]: row for row in rows_in(folder / "results.jsonl")}
        lost = sum(recorded.get(row["image"]) != row for row in answered)
        kept = [row for row in answered if "picture" in row]
        damaged = sum(
            (folder / row["picture"]).read_bytes() != pictures[int(row["image"]) % len(pictures)] for row in kept
        )
    print(
        f"After {kills} kills, {lost} of {len(answered)} answered boards and {damaged} of {len(kept)} pictures are lost"
    )


if __name__ == "__main__":
    app()
