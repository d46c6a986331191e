"""Starting `edgekit serve` on loopback, and calling it."""

import http.client
import json
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


class Client:
    def __init__(self, port: int) -> None:
        self._connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)

    def call(self, method: str, path: str, body: bytes | str | None = None) -> Any:
        self._connection.request(method, path, body)
        answer = self._connection.getresponse()
        content = answer.read()
        assert answer.status < 300, content
        return json.loads(content or "null")

    def inspect(self, board: object, picture: bytes) -> dict[str, Any]:
        return self.call("POST", f"/inspect?board={board}", picture)


@contextmanager
def serving(model: Path, out: Path, *options: object) -> Iterator[tuple[subprocess.Popen, int]]:
    """Yield the service's process and its port."""
    command = [sys.executable, "-m", "edgekit", "serve", model, "--out", out, "--port", 0, *options]
    with subprocess.Popen(list(map(str, command)), stderr=subprocess.PIPE, text=True) as service:
        try:
            ready = service.stderr.readline()
            assert "is ready" in ready, ready + service.stderr.read()
            threading.Thread(target=lambda: sys.stderr.writelines(service.stderr), daemon=True).start()
            yield service, int(ready.rpartition(":")[2].strip("/\n"))
        finally:
            service.terminate()
