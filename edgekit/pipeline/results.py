"""What the training commands return, apart from `run`, which returns its report."""

from typing import Any, TypedDict

from edgekit.core.metrics import AccuracyFigures


class _Details(TypedDict, total=False):
    """Those fields of `StepDetails` that apply to the command."""

    seed: int
    crop: int
    batch: int
    steps: int
    seconds: float
    device: str
    bfloat16: bool
    processes: int
    teacher: str
    recipe: dict[str, Any]
    few_shot: dict[str, int]
    speedup: float
    measure: str
    flops_speedup: float
    retrained: bool
    qat: bool
    floats: list[str]


class StageResult(_Details):
    out: str
    model: str
    params: int
    is_student: bool
    validation: AccuracyFigures | None  # None if no images could be held out.
    not_learned: str | None  # Why the model will give no PASS.


class AnomalyResult(_Details):
    out: str
    model: str  # The method.
    shrink: int  # What each side of a picture is divided by.
    threshold: float
    trained_on: int
    held_out: dict[str, float]  # By file name, the highest score on each picture while it was left out.
    caught: float  # The share of the blemishes painted on good pictures that the model finds.
