"""The description from which a detector is built."""

from abc import abstractmethod
from collections.abc import Collection, Sequence
from typing import ClassVar

from edgekit.core.errors import EdgekitError, unknown
from edgekit.core.manifest import Record
from edgekit.nn.detector import Detector


class Spec(Record):
    """A model's size and shape, as a manifest holds them. Each model family has one subclass."""

    family: ClassVar[str]
    has_pretrained_backbone: ClassVar[bool] = False
    fades_zoom: ClassVar[bool] = True  # Whether zoom augmentation fades out towards the end of training.
    backbone_rate: ClassVar[float] = 1.0  # The backbone's share of the learning rate.
    parts: ClassVar[tuple[str, ...]] = ()  # Those that can be switched off, by a subclass's `without` field.

    levels: tuple[int, ...] = ()  # The strides that have a head. If empty, `fitted` takes them from the data.

    @property
    @abstractmethod
    def learning_rate(self) -> float: ...

    @abstractmethod
    def build(self, planes: int, classes: int, *, pretrained: bool = False) -> Detector: ...

    def fitted(self, levels: tuple[int, ...]) -> "Spec":
        """Return this spec, changed to suit data whose boxes need `levels`."""
        return self.model_copy(update={"levels": self.levels or levels})

    def with_masks(self) -> "Spec":
        """Return this spec with a mask head, if its family has one."""
        return self

    def for_grey_photographs(self) -> "Spec":
        """Return this spec with an input that suits faint defects in uneven light, if its family has one."""
        return self

    def with_token_side(self, side: int) -> "Spec":
        """Return this spec with tokens that span about so many pixels, if its family has a frozen encoder."""
        return self

    def grow(self, model: Detector, count: int, confused: Collection[int]) -> "Spec":
        """Give a model of this spec room for `count` more classes, and return its new spec.

        confused: the old classes that it gives to objects of the new ones.
        """
        raise ValueError(
            f"{self.family} models cannot gain classes. Train an sm-fsod-s or sm-fsod teacher to start from"
        )

    def without_parts(self, parts: Sequence[str]) -> "Spec":
        for part in parts:
            if not self.parts:
                raise EdgekitError(f"{self.family} models have no parts to switch off, so leave out --without")
            if part not in self.parts:
                raise unknown(f"part of {self.family}", part, self.parts)
        return self.model_copy(update={"without": tuple(sorted(set(parts)))}) if parts else self
