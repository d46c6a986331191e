"""Listening for requests, while any other source of pictures feeds the same station."""

import ipaddress
import socket
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import uvicorn

from edgekit.core.console import say
from edgekit.core.errors import EdgekitError, reading
from edgekit.core.files import printable
from edgekit.line.journal import InspectionRow
from edgekit.line.service.app import make_app
from edgekit.line.station import Station

SHORTEST_TOKEN = 16
IDLE_SECONDS = 3600  # A connection must outlast the pause between two boards.
FINISHING_SECONDS = 30


def listen(host: str, port: int, token: str | None) -> socket.socket:
    if token and (len(token) < SHORTEST_TOKEN or not (token.isascii() and token.isprintable()) or " " in token):
        raise EdgekitError(f"the token must have at least {SHORTEST_TOKEN} ASCII characters, and no spaces")
    with reading(f"cannot listen on {host}, port {port}"):
        address = ipaddress.ip_address("127.0.0.1" if host == "localhost" else host)
        if not address.is_loopback and not token:
            raise EdgekitError(
                f"other machines can reach {host}, so it needs a token. Set EDGEKIT_TOKEN to a long random text"
            )
        family = socket.AF_INET6 if address.version == 6 else socket.AF_INET
        listener = socket.create_server((str(address), port), family=family)
    # Connections inherit it. Without it, each answer's body would wait 40 ms for the client to acknowledge its head.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener


def run_server(
    station: Station,
    listener: socket.socket,
    token: str | None,
    answers: Iterator[InspectionRow] | None,
    stop: threading.Event,
) -> None:
    """Serve until a signal comes or `stop` is set. If the other source fails, the service ends with its error."""
    host, port = listener.getsockname()[:2]
    config = uvicorn.Config(
        make_app(station, token, host),
        log_level="warning",
        proxy_headers=False,
        server_header=False,
        ws="none",
        timeout_keep_alive=IDLE_SECONDS,
        timeout_graceful_shutdown=FINISHING_SECONDS,
    )
    server = uvicorn.Server(config)

    def feed() -> None:
        try:
            for row in answers or ():
                if row["verdict"] == "ERROR":
                    say(printable(f"warning: {row['reason']}"))
            stop.wait()
        finally:
            server.should_exit = True

    with ThreadPoolExecutor(1) as pool:
        feeding = pool.submit(feed)
        try:
            say(f"The service is ready. Its review page is http://{f'[{host}]' if ':' in host else host}:{port}/")
            server.run([listener])
        finally:
            stop.set()
    feeding.result()
