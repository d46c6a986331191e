"""The `prune` stage: cut channels until a student is fast enough, then recover its accuracy under a teacher."""

from dataclasses import dataclass
from pathlib import Path

from edgekit.compress.prune import Pruner
from edgekit.compress.widths import widths_of
from edgekit.core.errors import reading
from edgekit.core.files import read_text, write_json
from edgekit.core.manifest import StepDetails
from edgekit.distill.teacher import Teacher
from edgekit.pipeline.distill import distillation, recipe_for
from edgekit.pipeline.speedup import Depth, Goal, depth_for
from edgekit.pipeline.stage import PRUNING, Draft, Stage
from edgekit.pipeline.train import sample_batches
from edgekit.pipeline.training_set import TrainingSet

RETRAINING_RATE, FINE_TUNING_RATE = 0.7, 0.4  # As shares of the model's usual learning rate.


@dataclass(frozen=True)
class Prune(Stage):
    command = "prune"
    teacher: Teacher
    goal: Goal
    retrain: bool  # With every loss and a high learning rate, which pays in a long stage. Otherwise it fine-tunes.

    def prepare(self, data: TrainingSet, folder: Path) -> Draft:
        pruned, manifest = self.start.copy(), self.start.manifest
        pruner = Pruner(pruned.model, sample_batches(self.start, data), pruned.blank_input(), self.goal.multiple)
        depth = self._depth(pruner, folder / PRUNING)
        plan = pruner.plan(depth.factor)
        pruner.cut(plan)
        unpruned = widths_of(pruned.spec.build(manifest.preprocessing.planes, len(manifest.classes)))
        widths = {name: pair for name, pair in widths_of(pruned.model).items() if pair != unpruned[name]}
        recipe, rate = recipe_for(self.teacher, pruned), RETRAINING_RATE
        if not self.retrain:
            recipe, rate = recipe.for_fine_tuning(), FINE_TUNING_RATE
        fewer_flops = pruner.whole.flops / plan.flops
        return distillation(pruned.with_architecture(widths=widths), data, self.teacher, recipe, rate).noting(
            StepDetails(speedup=depth.speedup, measure=depth.measure, flops_speedup=fewer_flops, retrained=self.retrain)
        )

    def _depth(self, pruner: Pruner, file: Path) -> Depth:
        """Time the cuts only once. Another timing could give a resumed job other widths than it has trained."""
        if not file.exists():
            write_json(file, depth_for(self.goal, self.start, pruner).model_dump())
        with reading(file):
            return Depth.model_validate_json(read_text(file))
