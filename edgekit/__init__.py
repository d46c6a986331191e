"""From a few hundred labelled circuit-board images to a small, fast, verified detector."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from edgekit.core.errors import EdgekitError, GateError

if TYPE_CHECKING:
    from edgekit.inspection.inspector import Inspector
    from edgekit.loading import load

__all__ = ["EdgekitError", "GateError", "Inspector", "load"]

_MODULES = {"Inspector": "edgekit.inspection.inspector", "load": "edgekit.loading"}


def __getattr__(name: str) -> Any:
    # Deferred, so that importing the package costs nothing on a small board.
    if name in _MODULES:
        return getattr(import_module(_MODULES[name]), name)
    raise AttributeError(f"module 'edgekit' has no attribute {name!r}")
