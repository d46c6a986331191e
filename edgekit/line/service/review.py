"""The review page, and the routes that it calls."""

from importlib.resources import files
from typing import Any

import numpy as np
from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool

from edgekit.core.errors import reading, unknown
from edgekit.core.images import as_picture, encode_image
from edgekit.line.desk import Desk
from edgekit.line.journal import InspectionRow
from edgekit.line.service.intake import body_of
from edgekit.line.service.schemas import Decision, as_json, body
from edgekit.line.station import Station

MAX_DECISION_BYTES = 2**21
PAGE_FILES = {
    "/": ("review.html", "text/html"),
    "/review.css": ("review.css", "text/css"),
    **{f"/{name}.js": (f"{name}.js", "text/javascript") for name in ("api", "board", "figures", "review")},
}
PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cache-Control": "no-cache",
}


def page_routes() -> APIRouter:
    router = APIRouter(include_in_schema=False)

    def page_file(request: Request) -> Response:
        name, media_type = PAGE_FILES[request.scope["path"]]
        return Response((files(__package__) / "page" / name).read_bytes(), 200, PAGE_HEADERS, media_type)

    for path in PAGE_FILES:
        router.get(path)(page_file)
    return router


def review_routes(station: Station, desk: Desk) -> APIRouter:
    router = APIRouter(prefix="/review", tags=["review"])

    def row_of(record: int) -> InspectionRow:
        if not (row := desk.row(record)):
            raise HTTPException(404, f"record {record} is not among the boards to review")
        return row

    @router.get("")
    def overview() -> dict[str, Any]:
        """Today's verdicts and defects, the drift, and the numbers of the records that wait for review."""
        readings, alarms = station.drift()
        classes = list(dict.fromkeys(station.judge.inspector.classes))
        return {**desk.today(), "readings": readings, "alarms": alarms, "classes": classes, "waiting": desk.waiting()}

    @router.get("/{record}")
    def board(record: int) -> Response:
        """A board's row, and the `decision` on it if there is one."""
        row = row_of(record)
        decision = desk.decision(row)
        return as_json({**row, "decision": decision and [each.model_dump() for each in decision]})

    @router.get("/{record}/picture", response_class=Response)
    def picture(record: int) -> Response:
        return _as_png(desk.pixels(row_of(record)))

    @router.get("/{record}/golden", response_class=Response)
    def golden(record: int) -> Response:
        """The golden board, aligned with the picture. The answer is empty if there is none."""
        pixels = desk.golden(row_of(record))
        return Response(status_code=204) if pixels is None else _as_png(pixels)

    schema = Decision.model_json_schema()
    schema["properties"]["defects"]["items"] = schema.pop("$defs")["Defect"]

    @router.put("/{record}", status_code=204, openapi_extra=body("application/json", schema))
    async def decide(record: int, request: Request) -> None:
        """Save the defects that a board really has, for `run --reviewed`."""
        row, content = row_of(record), await body_of(request, MAX_DECISION_BYTES)
        with reading("the decision"):
            defects = Decision.model_validate_json(content).defects
        # An earlier model may have had other classes.
        classes = dict.fromkeys([*station.judge.inspector.classes, *(each["label"] for each in row["detections"])])
        if strange := [each.label for each in defects if each.label not in classes]:
            raise unknown("class", strange[0], classes)
        await run_in_threadpool(desk.decide, row, defects)

    return router


def _as_png(pixels: np.ndarray) -> Response:
    """Always encoded anew: a browser shows no TIFF, and must never be handed what a client sent."""
    content = encode_image(as_picture(pixels), compress_level=1)
    return Response(content, headers={"Cache-Control": "no-store"}, media_type="image/png")
