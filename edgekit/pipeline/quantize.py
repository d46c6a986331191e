"""The `quantize` stage: calibration for INT8, and quantization-aware training."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from edgekit.checkpoint import Checkpoint
from edgekit.compress.calibrate import calibrate
from edgekit.compress.int8 import add_quantizers
from edgekit.compress.sensitivity import spare_sensitive
from edgekit.core.manifest import StepDetails
from edgekit.distill.teacher import Teacher
from edgekit.pipeline.distill import distillation, recipe_for
from edgekit.pipeline.stage import Draft, Stage
from edgekit.pipeline.train import sample_batches
from edgekit.pipeline.training_set import TrainingSet
from edgekit.train.data.views import Batch

QAT_RATE = 0.02  # As a share of the model's usual learning rate.
SENSITIVITY_BATCHES = 8  # Of the calibration batches, to measure what rounding costs.


@dataclass(frozen=True)
class Quantize(Stage):
    """Calibrates a student. With a teacher, it then fine-tunes it with the rounding in place."""

    command = "quantize"
    teacher: Teacher | None = None

    def prepare(self, data: TrainingSet, folder: Path) -> Draft:
        batches = sample_batches(self.start, data)
        quantized = calibrated(self.start, batches)
        if self.teacher:  # Training adapts the sensitive layers to their rounding, so none has to stay in float.
            recipe = recipe_for(self.teacher, quantized).for_fine_tuning()
            return distillation(quantized, data, self.teacher, recipe, QAT_RATE).noting(StepDetails(qat=True))
        floats = spare_sensitive(quantized.model, batches[:SENSITIVITY_BATCHES])
        return Draft(quantized.with_architecture(floats=floats), StepDetails(qat=False, floats=floats))


def calibrated(model: Checkpoint, batches: Sequence[Batch]) -> Checkpoint:
    quantized = Checkpoint(model.copy().model.eval(), model.manifest.changed(precision="int8"))
    add_quantizers(quantized.model)
    calibrate(quantized.model, [batch.pixels for batch in batches])
    return quantized
