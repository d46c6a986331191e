"""Importing TensorRT, and collecting its error messages."""

from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any

from edgekit.core.errors import EdgekitError

PACKAGES = ("tensorrt", "tensorrt_rtx")


def import_tensorrt(preferred: str = "") -> ModuleType:
    """Import TensorRT or TensorRT-RTX; `preferred` if both are installed."""
    package = next(filter(find_spec, sorted(PACKAGES, key=lambda name: name != preferred)), None)
    if package is None:
        raise EdgekitError(
            "TensorRT is not installed. On a Jetson, make the environment with --system-site-packages; "
            "on a PC, pip install tensorrt or tensorrt-rtx"
        )
    try:
        return import_module(package)
    except (ImportError, OSError) as error:
        raise EdgekitError(f"{package} is installed but does not load: {error}") from error


def cleared_logger(trt: ModuleType) -> Any:
    """Return the logger, which keeps errors: TensorRT reports a failure as None, and its reason only there."""
    logger = _logger(trt)
    logger.errors.clear()
    return logger


@cache
def _logger(trt: ModuleType) -> Any:
    """There is one for the process, since TensorRT goes on using the first that it was given."""

    class Logger(trt.ILogger):  # type: ignore[name-defined]
        def __init__(self) -> None:
            trt.ILogger.__init__(self)
            self.errors: list[str] = []

        def log(self, severity: Any, message: str) -> None:
            if int(severity) <= int(trt.ILogger.Severity.ERROR):
                self.errors.append(" ".join(message.split()))

        def summary(self) -> str:
            return "; ".join(self.errors[-3:]) or "it logged no reason"

    return Logger()
