"""The description from which a detector is built."""

from abc import abstractmethod
from typing import ClassVar

from edgekit.core.manifest import Record
from edgekit.nn.detector import Detector


class Spec(Record):
    """A row of data that a manifest can hold. Each model family has one subclass."""

    family: ClassVar[str]
    learning_rate: ClassVar[float]

    levels: tuple[int, ...] = ()  # The strides that have a head. Empty in a size table: follow the boxes.

    @abstractmethod
    def build(self, planes: int, classes: int, *, pretrained: bool = False) -> Detector: ...

    def fitted(self, levels: tuple[int, ...]) -> "Spec":
        """Return this size, made to suit data whose boxes need `levels`."""
        return self.model_copy(update={"levels": self.levels or levels})
