"""Recipes: the losses, weights and optimiser settings for a teacher and a student."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, get_args

import yaml
from pydantic import Field, PositiveFloat, PositiveInt, field_validator, model_validator

from edgekit.core.errors import reading, unknown
from edgekit.core.files import PathLike, read_text
from edgekit.core.manifest import Record
from edgekit.train.schedule import Schedule

SHIPPED = Path(__file__).parents[1] / "recipes"

LossName = Literal["fcd", "fdd", "cd", "mimic", "score", "box"]


class Recipe(Record):
    losses: tuple[LossName, ...] = Field(min_length=1)
    weights: dict[LossName, PositiveFloat]
    balance: bool = False  # If so, a weight is the size of a loss's gradient relative to the detection loss's.
    tau: PositiveFloat = 1.0
    standardise: bool = False
    reuse: PositiveInt = 1  # Student steps per forward pass of the teacher.
    schedule: dict[str, Any] = {}  # What differs from the student's own schedule.

    @field_validator("schedule")
    @classmethod
    def _is_a_schedule(cls, changes: dict[str, Any]) -> dict[str, Any]:
        Schedule.model_validate({"learning_rate": 1} | changes)
        return changes

    @model_validator(mode="after")
    def _weighs_every_loss(self) -> "Recipe":
        if unweighted := [name for name in self.losses if name not in self.weights]:
            raise ValueError(f"the {unweighted[0]} loss has no weight in this recipe")
        return self

    def applied_to(self, schedule: Schedule) -> Schedule:
        return Schedule.model_validate(schedule.model_dump() | self.schedule)

    def for_fine_tuning(self) -> "Recipe":
        """Leave out the losses that need an adapter, which would start at random and have no time to learn."""
        return self.model_copy(update={"losses": tuple(name for name in self.losses if name not in ("fcd", "mimic"))})


def find_recipe(
    teacher: str, student: str, recipe: PathLike | None = None, losses: Sequence[str] | None = None
) -> Recipe:
    """Return a recipe by name or path; by default the one for these two families, or else the general one."""
    shipped = {path.stem: path for path in sorted(SHIPPED.glob("*.yaml"))}
    if recipe is None:
        path = shipped.get(f"{teacher}_{student}", shipped["default"])
    elif Path(recipe).suffix:
        path = Path(recipe)
    elif str(recipe) in shipped:
        path = shipped[str(recipe)]
    else:
        raise unknown("recipe", str(recipe), shipped)
    for name in losses or ():
        if name not in get_args(LossName):
            raise unknown("loss", name, get_args(LossName))
    with reading(path, yaml.YAMLError):
        fields = dict(yaml.safe_load(read_text(path)) or {})
        return Recipe.model_validate(fields if losses is None else fields | {"losses": losses})
