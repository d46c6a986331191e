"""The options that every training command takes."""

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from edgekit.core.manifest import Record, Symmetry

DEFAULT_MINUTES = {"run": 30, "demo": 4, "prune": 3, "fewshot": 2, "quantize": 2}  # Any other command gets 10.


class Options(Record):
    """`edgekit.workflows` describes the fields."""

    minutes: PositiveFloat | None = None
    steps: PositiveInt | None = None
    seed: NonNegativeInt = 0
    with_golden: bool = False
    group: str | None = None
    mirror: bool = True
    turn: bool = True
    pretrained: bool = True
    overwrite: bool = False
    bit_depth: int | None = Field(default=None, ge=8, le=16)

    @classmethod
    def of(cls, *values: object) -> "Options":
        """Check a value for each field, given in the order above."""
        return cls.checked(**dict(zip(cls.model_fields, values, strict=True)))

    def with_default_minutes(self, command: str) -> "Options":
        unlimited = self.minutes is None and self.steps is None
        return self.model_copy(update={"minutes": float(DEFAULT_MINUTES.get(command, 10))}) if unlimited else self

    @property
    def symmetry(self) -> Symmetry:
        return Symmetry(mirror=self.mirror, turn=self.turn)
