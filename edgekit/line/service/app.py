"""The routes that a line's programs call."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Annotated

from fastapi import FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from starlette.exceptions import HTTPException

from edgekit.core.console import say
from edgekit.core.errors import EdgekitError
from edgekit.core.files import printable
from edgekit.line.desk import Desk
from edgekit.line.service.guard import Guard, refusal
from edgekit.line.service.intake import Intake
from edgekit.line.service.metrics import Metrics
from edgekit.line.service.review import PAGE_FILES, page_routes, review_routes
from edgekit.line.service.schemas import Health, Refusal, Row, as_json, body
from edgekit.line.station import Station

MAX_NAME = 200
IMAGE_BODY = body("application/octet-stream", {"type": "string", "format": "binary"})


def make_app(station: Station, token: str | None, host: str) -> FastAPI:
    desk, intake = Desk(station), Intake(station)
    metrics = Metrics(station, desk)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with intake.pool:
            yield

    # FastAPI's own documentation pages load scripts from the internet, and its telemetry would export board ids.
    app = FastAPI(
        title="edgekit",
        version=version("edgekit-inspect"),
        docs_url=None,
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        lifespan=lifespan,
        responses={status: {"model": Refusal} for status in ("4XX", "5XX")},
    )
    app.add_middleware(Guard, token=token, host=host, public=PAGE_FILES)

    @app.post("/inspect", response_model=Row, openapi_extra=IMAGE_BODY)
    async def inspect(
        request: Request,
        board: Annotated[str, Query(min_length=1, max_length=MAX_NAME, description="The board's id.")],
        product: Annotated[str, Query(max_length=MAX_NAME, description="Also names its golden board.")] = "",
    ) -> Response:
        """Judge the image file that is the body. The board is recorded before it is answered."""
        try:
            return as_json(await intake.answer(request, board, product))
        except EdgekitError as error:
            say(printable(f"error: {board} was not recorded: {error}"))
            raise HTTPException(507, f"the board was not recorded: {error}") from error

    @app.get("/health", response_model_exclude_none=True)
    def health() -> Health:
        """The models in use, and any drift alarms. It fails for as long as boards cannot be recorded."""
        if station.fault:
            raise HTTPException(503, station.fault)
        return Health(**station.judge.hashes, drift=station.drift()[1])

    @app.post("/reload", response_model_exclude_none=True)
    def reload() -> Health:
        """Read the model and the golden boards again. If that fails, the old ones stay in use."""
        station.reload()
        return Health(**station.judge.hashes, drift=station.drift()[1])

    @app.get("/metrics", response_class=Response)
    def prometheus() -> Response:
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    async def refuse(_: Request, error: Exception) -> Response:
        match error:
            case HTTPException():
                answer = refusal(error.status_code, error.detail, dict(error.headers or {}))
            case RequestValidationError():
                answer = refusal(422, "; ".join(f"{each['loc'][-1]}: {each['msg']}" for each in error.errors()))
            case EdgekitError():
                answer = refusal(422, printable(str(error)))
            case _:
                answer = refusal(500, f"edgekit failed with {type(error).__name__}; its log has the details")
        metrics.refused.labels(answer.status_code).inc()
        return answer

    for kind in (HTTPException, RequestValidationError, EdgekitError, Exception):
        app.add_exception_handler(kind, refuse)
    app.include_router(review_routes(station, desk))
    app.include_router(page_routes())
    return app
