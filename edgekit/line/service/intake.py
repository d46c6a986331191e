"""Taking in boards over HTTP, within limits that keep the line's memory and waiting time bounded."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from fastapi import HTTPException, Request
from starlette.requests import ClientDisconnect

from edgekit.core.images import ImageBytes
from edgekit.line.arrivals import Arrival
from edgekit.line.journal import InspectionRow
from edgekit.line.station import Camera, Station
from edgekit.loading import MAX_WORKERS
from edgekit.runtime.cores import usable_cores

MAX_BOARDS = 16  # That are being received, waiting or being judged.
MAX_IMAGE_BYTES = 2**27
RECEIVING_SECONDS = 30


class Intake:
    def __init__(self, station: Station) -> None:
        self._station, self._camera = station, Camera(senders=MAX_BOARDS)
        self.pool = ThreadPoolExecutor(min(MAX_WORKERS, usable_cores()))
        self.boards = 0  # Only the event loop changes it.

    async def answer(self, request: Request, board: str, product: str) -> InspectionRow:
        if request.headers.get("content-type", "").startswith("multipart/"):
            raise HTTPException(415, "send the image file's bytes as the whole body, and not in a form")
        if self.boards >= MAX_BOARDS:
            raise HTTPException(503, f"{MAX_BOARDS} boards are waiting already; send it again", {"Retry-After": "1"})
        self.boards += 1
        try:
            arrival = Arrival.of(ImageBytes(board, await body_of(request, MAX_IMAGE_BYTES), product))
            return await asyncio.wrap_future(self.pool.submit(self._station.answer, arrival, self._camera, product))
        finally:
            self.boards -= 1


async def body_of(request: Request, most: int) -> bytes:
    async def read() -> bytes:
        chunks, size = [], 0
        _check_size(int(request.headers.get("content-length", 0)), most)
        async for chunk in request.stream():
            chunks.append(chunk)
            _check_size(size := size + len(chunk), most)
        return b"".join(chunks)

    try:
        return await asyncio.wait_for(read(), RECEIVING_SECONDS)
    except (asyncio.TimeoutError, ClientDisconnect):
        raise HTTPException(408, f"the body did not arrive within {RECEIVING_SECONDS} seconds") from None


def _check_size(size: int, most: int) -> None:
    if size > most:
        raise HTTPException(413, f"the body is larger than the limit of {most:,} bytes")
