"""Every command as a plain function. Each is imported on first use, since half of them need PyTorch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from edgekit.core.errors import needs_extra

if TYPE_CHECKING:
    from edgekit.workflows._bench import bench
    from edgekit.workflows._check import check
    from edgekit.workflows._evaluate import evaluate
    from edgekit.workflows._export import export
    from edgekit.workflows._inspect import inspect, inspect_each
    from edgekit.workflows._predict import predict
    from edgekit.workflows._synth import synth
    from edgekit.workflows._threshold import threshold
    from edgekit.workflows.adding import fewshot
    from edgekit.workflows.anomalies import anomaly
    from edgekit.workflows.chain import demo, run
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
    "_bench": ("bench",),
    "chain": ("demo", "run"),
    "_check": ("check",),
    "_export": ("export",),
    "_inspect": ("inspect", "inspect_each"),
    "_evaluate": ("evaluate",),
    "_threshold": ("threshold",),
    "_predict": ("predict",),
    "_synth": ("synth",),
    "training": ("distill", "prune", "quantize", "train"),
}


def __getattr__(name: str) -> Any:
    for module, functions in _MODULES.items():
        if name in functions:
            with needs_extra("train"):
                return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
