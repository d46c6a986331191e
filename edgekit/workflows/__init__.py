"""Every command as a plain function. Each is imported on first use, since half of them need PyTorch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from edgekit.core.errors import needs_extra

if TYPE_CHECKING:
    from edgekit.workflows.adding import fewshot
    from edgekit.workflows.anomalies import anomaly
    from edgekit.workflows.benchmarking import bench
    from edgekit.workflows.chain import demo, run
    from edgekit.workflows.checking import check
    from edgekit.workflows.exporting import export
    from edgekit.workflows.inspecting import inspect, inspect_each
    from edgekit.workflows.judging import evaluate, threshold
    from edgekit.workflows.predicting import predict
    from edgekit.workflows.synthesis import synth
    from edgekit.workflows.training import distill, prune, quantize, train

__all__ = [
    "anomaly",
    "bench",
    "check",
    "demo",
    "distill",
    "evaluate",
    "export",
    "fewshot",
    "inspect",
    "inspect_each",
    "predict",
    "prune",
    "quantize",
    "run",
    "synth",
    "threshold",
    "train",
]

_MODULES = {
    "adding": ("fewshot",),
    "anomalies": ("anomaly",),
    "benchmarking": ("bench",),
    "chain": ("demo", "run"),
    "checking": ("check",),
    "exporting": ("export",),
    "inspecting": ("inspect", "inspect_each"),
    "judging": ("evaluate", "threshold"),
    "predicting": ("predict",),
    "synthesis": ("synth",),
    "training": ("distill", "prune", "quantize", "train"),
}


def __getattr__(name: str) -> Any:
    for module, functions in _MODULES.items():
        if name in functions:
            with needs_extra("train"):
                return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
