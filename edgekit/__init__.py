"""From a few hundred labelled circuit-board images to a small, fast, verified detector."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from edgekit.core.errors import EdgekitError, GateError

if TYPE_CHECKING:
    from edgekit.core.boxes import Detection, Detections
    from edgekit.core.console import Progress
    from edgekit.inspection.inspector import Inspection, Inspector
    from edgekit.loading import load

__all__ = ["Detection", "Detections", "EdgekitError", "GateError", "Inspection", "Inspector", "Progress", "load"]

_MODULES = {
    "Detection": "edgekit.core.boxes",
    "Detections": "edgekit.core.boxes",
    "Inspection": "edgekit.inspection.inspector",
    "Inspector": "edgekit.inspection.inspector",
    "Progress": "edgekit.core.console",
    "load": "edgekit.loading",
}


def __getattr__(name: str) -> Any:
    # Deferred, so that importing the package costs nothing on a small board.
    if name in _MODULES:
        return getattr(import_module(_MODULES[name]), name)
    raise AttributeError(f"module 'edgekit' has no attribute {name!r}")
