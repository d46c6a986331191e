"""What a teacher must provide. It need not be a PyTorch model."""

from typing import Protocol, runtime_checkable

from torch import Tensor

from edgekit.core.manifest import Manifest
from edgekit.nn.detector import Knowledge
from edgekit.runtime.predictor import Predictor


@runtime_checkable
class Teacher(Protocol):
    manifest: Manifest  # Its classes and preprocessing become the student's, and its family selects the recipe.
    context: int  # The smallest crop side, in pixels, on which it works well; 0 for any.

    def knowledge(self, pixels: Tensor) -> Knowledge:
        """Return its features and detections for (B, H, W, C) uint8 crops. `nn.render` makes these from boxes."""

    def predictor(self) -> Predictor:
        """Return it as a detector of whole images, to make pseudo-labels."""
