"""The bodies of requests and answers, as OpenAPI describes them."""

import json
from typing import Any, Literal

from fastapi import Response
from pydantic import BaseModel, Field

from edgekit.core.limits import MAX_BOXES
from edgekit.data.reviewed import Defect
from edgekit.inspection.inspector import Verdict


class Finding(Defect):
    score: float


class Row(BaseModel, extra="allow"):
    """A row of edgekit inspect."""

    image: str = Field(description="The board's id.")
    product: str = ""
    verdict: Verdict
    reason: str
    detections: list[Finding]
    score: float | None
    ms: float
    time: str
    model_sha256: str
    inputs_sha256: str | None
    record: int
    light: float | None = None
    drift: list[str] = []


class Refusal(BaseModel):
    verdict: Literal["ERROR"]
    reason: str


class Health(BaseModel):
    model_sha256: str
    anomaly_sha256: str | None = None
    drift: dict[str, list[str]] = Field(description="The alarms that are on, by product.")


class Decision(BaseModel):
    defects: list[Defect] = Field(max_length=MAX_BOXES, description="All that the board has. A good board has none.")


def body(media_type: str, schema: dict[str, Any]) -> dict[str, Any]:
    """Describe a body that a route reads itself, so as to limit its size."""
    return {"requestBody": {"required": True, "content": {media_type: {"schema": schema}}}}


def as_json(value: object) -> Response:
    """In ASCII, since a file's name need not be valid Unicode."""
    return Response(json.dumps(value), media_type="application/json")
