import queue
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from edgekit import EdgekitError, workflows
from edgekit.line.service import server
from edgekit.runtime.predictor import Predictor
from tests.helpers import manifest_for, write
from tests.line.stand_in import Client, FirstPixel


@pytest.fixture
def model(monkeypatch, tmp_path):
    def load(path, **_):
        if path.read_text() == "damaged":
            raise EdgekitError(f"{path} is not a usable ONNX model")
        return Predictor(FirstPixel(), manifest_for(not_learned="it is blind" if path.read_text() == "blind" else None))

    monkeypatch.setattr("edgekit.line.judge.load", load)
    return write(tmp_path / "model.onnx", "a stand-in")


@pytest.fixture
def serving(model, tmp_path, monkeypatch):
    """Return a context manager that runs the real server on a free loopback port, and gives a client of it."""
    ports = queue.SimpleQueue()

    def run_server(station, listener, *others):
        ports.put(listener.getsockname()[1])
        server.run_server(station, listener, *others)

    monkeypatch.setattr("edgekit.workflows._serve.run_server", run_server)

    @contextmanager
    def serve(**options):
        stop, options = threading.Event(), {"keep_passed": 0} | options
        with ThreadPoolExecutor(1) as pool:
            running = pool.submit(workflows.serve, model, out=tmp_path / "records", port=0, stop=stop, **options)
            running.add_done_callback(lambda done: done.exception() and ports.put(None))
            try:
                yield Client(ports.get(timeout=60) or running.result())
            finally:
                stop.set()
        running.result()

    return serve
