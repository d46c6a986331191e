"""What a request must pass before anything reads it."""

import hmac
from collections.abc import Collection
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

OWN_NAMES = ("localhost", "127.0.0.1", "::1")


def refusal(status: int, reason: str, headers: dict[str, str] | None = None) -> JSONResponse:
    """Every failure holds a verdict, so that a client which ignores the status still sees no PASS."""
    return JSONResponse({"verdict": "ERROR", "reason": reason}, status, headers)


class Guard:
    """public: the paths that hold nothing of the line. A browser must open them before it can ask for the token."""

    def __init__(self, app: ASGIApp, token: str | None, host: str, public: Collection[str]) -> None:
        self._app, self._token, self._names, self._public = app, token, {*OWN_NAMES, host}, public

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        guarded = scope["type"] == "http" and not (scope["method"] == "GET" and scope["path"] in self._public)
        refused = self._refuse(Headers(scope=scope)) if guarded else None
        await (refused or self._app)(scope, receive, send)

    def _refuse(self, headers: Headers) -> JSONResponse | None:
        host, site = headers.get("host", ""), headers.get("sec-fetch-site")
        # Over plain HTTP to another machine, a browser sends only the origin.
        own = site in ("same-origin", "none") if site else headers.get("origin", f"//{host}").endswith(f"//{host}")
        if not own:
            return refusal(403, "requests from the pages of other sites are refused")
        if self._token:
            given = headers.get("authorization", "").encode("latin-1")
            if not hmac.compare_digest(given, f"Bearer {self._token}".encode()):
                reason = "send the service's token in the header Authorization: Bearer TOKEN"
                return refusal(401, reason, {"WWW-Authenticate": "Bearer"})
        elif _name_in(host) not in self._names:  # Another site can point its own name at this machine.
            return refusal(403, "without a token, the service answers only to the name localhost or its own address")
        return None


def _name_in(host: str) -> str | None:
    try:
        return urlsplit(f"//{host}").hostname
    except ValueError:
        return None
