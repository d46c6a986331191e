"""The `shrink` stage: a trained student learns to work on pictures of half the size, with a quarter of the pixels."""

from dataclasses import dataclass
from pathlib import Path

from edgekit.checkpoint import Checkpoint
from edgekit.pipeline.preprocessing import SMALL_BOX, small_box_length
from edgekit.pipeline.stage import Draft, Stage
from edgekit.pipeline.train import supervised
from edgekit.pipeline.training_set import TrainingSet
from edgekit.train.objective import Objective

FACTOR = 2


@dataclass(frozen=True)
class Shrink(Stage):
    """Its data is at the new scale. It learns from the labels alone, since no teacher knows that scale."""

    command = "shrink"

    def prepare(self, data: TrainingSet, folder: Path) -> Draft:
        start = self.start.copy()
        manifest = start.manifest.changed(
            preprocessing=data.preprocessing.model_copy(update={"multiple": start.model.multiple}),
            pictures=data.pictures,
            label_shift=tuple(each / FACTOR for each in start.manifest.label_shift),
        )
        return supervised(Checkpoint(start.model, manifest), data, Objective(start.model))


def survives_shrinking(data: TrainingSet) -> bool:
    """Return whether nearly all defects would still be large enough to see well."""
    return small_box_length(data.train) >= FACTOR * SMALL_BOX
