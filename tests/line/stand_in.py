"""A stand-in network that fails any board whose first pixel is white, and boards for it."""

import http.client
import json

import numpy as np
from PIL import Image

from edgekit.core.images import encode_image
from tests.helpers import good_board

BOARD = good_board(side=128)


class FirstPixel:
    """A first pixel of 200 gives a doubtful finding."""

    def run(self, pixels):
        score = {255: 0.9, 200: 0.4}.get(pixels[0, 0, 0, 0], 0)
        return [np.array([[[5, 5, 25, 25]]], "f"), np.array([[[0, score]]], "f")]

    def close(self):
        pass


def png(broken, pixels=BOARD, serial=None):
    """serial: makes the picture unlike any other, as a camera's noise would."""
    pixels = pixels.copy()
    if serial is not None:
        pixels[-8:, -8:] = np.random.default_rng(serial).integers(0, 200, (8, 8, 1))
    pixels[0, 0] = 200 if broken == "perhaps" else 255 * broken
    return encode_image(Image.fromarray(pixels), compress_level=1)


def save(path, broken, pixels=BOARD, serial=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(png(broken, pixels, serial))
    return path


def verdicts(rows):
    return [row["verdict"] for row in rows]


def recorded(folder):
    return [json.loads(line) for line in (folder / "results.jsonl").read_text().splitlines()]


class Client:
    def __init__(self, port):
        self.port, self.url = port, f"http://127.0.0.1:{port}/"

    def connection(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)

    def call(self, method, path, body=None, **headers):
        """Return the status, and the answer as JSON if it is that."""
        connection = self.connection()
        connection.request(method, path, body, {name.replace("_", "-"): value for name, value in headers.items()})
        answer = connection.getresponse()
        content = answer.read()
        connection.close()
        return answer.status, json.loads(content) if content and "json" in answer.getheader("content-type") else content

    def inspect(self, board, picture, product=None):
        status, row = self.call("POST", f"/inspect?board={board}" + f"&product={product}" * bool(product), picture)
        assert status == 200, row
        return row
