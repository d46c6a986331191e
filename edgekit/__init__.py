"""From a few hundred labelled circuit-board images to a small, fast, verified detector."""

from typing import TYPE_CHECKING, Any

from edgekit.core.errors import EdgekitError, GateError

if TYPE_CHECKING:
    from edgekit.loading import load

__all__ = ["EdgekitError", "GateError", "load"]


def __getattr__(name: str) -> Any:
    # Deferred, so that importing the package costs nothing on a small board.
    if name == "load":
        from edgekit.loading import load

        return load
    raise AttributeError(f"module 'edgekit' has no attribute {name!r}")
