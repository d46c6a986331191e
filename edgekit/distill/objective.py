"""The student's detection loss plus what it learns from a teacher's `Knowledge`."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from edgekit.core.errors import EdgekitError
from edgekit.distill import losses
from edgekit.distill.balance import Balance
from edgekit.distill.pairing import on_levels
from edgekit.distill.recipe import LossName, Recipe
from edgekit.distill.teacher import Teacher
from edgekit.nn.assign import Targets
from edgekit.nn.blocks import Maps, by_stride
from edgekit.nn.detector import Detector, Knowledge
from edgekit.nn.head import Prediction, flatten, to_boxes
from edgekit.nn.levels import box_size, size_range
from edgekit.nn.losses import Losses, total
from edgekit.train.data.views import ALL_VIEWS, Batch
from edgekit.train.objective import Objective

FEATURE_LOSSES = {"fcd", "fdd", "mimic"}


class Distillation(Objective):
    """`pixels` is any input that both models take: their strides and widths are read from it."""

    def __init__(self, student: Detector, teacher: Teacher, recipe: Recipe, pixels: Tensor) -> None:
        super().__init__(student)
        with torch.no_grad():
            ours, theirs = student.eval()(pixels), teacher.knowledge(pixels)
        self.recipe = recipe
        self.levels: Sequence[int] = list(ours.logits)
        self.strides: list[int] = []  # Those at which features are compared.
        if FEATURE_LOSSES & set(recipe.losses):
            self.strides = sorted(ours.features.keys() & theirs.features.keys())
            if not self.strides:
                raise EdgekitError(
                    f"the feature losses need a stride in common, but the teacher has {sorted(theirs.features)} "
                    f"and the student has {sorted(ours.features)}. Pass --losses score,box to do without them"
                )
        widths = {s: (ours.features[s].shape[1], theirs.features[s].shape[1]) for s in self.strides}
        self.adapters = by_stride({stride: nn.Conv2d(*pair, 1) for stride, pair in widths.items()})
        # One for each view, since mirroring a feature map does not mirror what its channels stand for.
        views = ALL_VIEWS if "mimic" in recipe.losses else ()
        self.mimics = nn.ModuleDict({f"{s} {view}": nn.Conv2d(*widths[s], 1) for s in widths for view in views})
        self.balance = Balance(len(recipe.losses)) if recipe.balance else None
        # A bound method, so that a PyTorch teacher does not become a submodule and get trained or saved.
        self._teacher_knowledge: Callable[..., Knowledge] = teacher.knowledge

    @torch.no_grad()
    def prepare(self, batch: Batch) -> Batch:
        """Return the batch with the teacher's features and detections added."""
        knowledge = self._teacher_knowledge(*batch.inputs)
        knowledge = knowledge._replace(features={s: knowledge.features[s].float() for s in self.strides})
        return batch._replace(knowledge=on_levels(knowledge, self.levels), tokens=None)

    def forward(self, batch: Batch) -> Losses:
        assert batch.knowledge is not None, "batches must pass through `prepare`"
        prediction = self.model(batch.pixels)
        with torch.autocast(batch.pixels.device.type, enabled=False):
            detection = self.model.criterion(prediction, batch.targets)
            terms = [self._term(name, prediction, batch.knowledge, batch) for name in self.recipe.losses]
            if self.balance:
                factors = self.balance(total(detection), terms, [*prediction.features.values()])
                terms = [factor * term for factor, term in zip(factors, terms, strict=True)]
        weights = {name: self.teacher_weight * weight for name, weight in self.recipe.weights.items()}
        return detection | {
            f"kd-{name}": weights[name] * term for name, term in zip(self.recipe.losses, terms, strict=True)
        }

    def _normalised(self, features: Maps, normalise: Callable[[Tensor], Tensor]) -> Maps:
        return {
            s: normalise(features[s].float()) if self.recipe.standardise else features[s].float() for s in self.strides
        }

    def _term(self, name: LossName, ours: Prediction, theirs: Knowledge, batch: Batch) -> Tensor:
        match name:
            case "fcd":
                own, wanted = (self._normalised(side.features, losses.rescaled) for side in (ours, theirs))
                # The adapter is linear, so it can act on the centre in place of every position.
                terms = [losses.feature_centre(self.adapters[str(s)](losses.centre_of(own[s])), wanted[s]) for s in own]
            case "fdd":
                terms = [losses.feature_difference(ours.features[s].float(), theirs.features[s]) for s in self.strides]
            case "mimic":
                adapted = {s: self.mimics[f"{s} {batch.view}"](ours.features[s].float()) for s in self.strides}
                wanted = self._normalised(theirs.features, losses.standardised)
                terms = [losses.mimic(adapted[s], wanted[s], theirs.scores) for s in adapted]
            case "cd":
                present = _present(ours, batch.targets)
                terms = [
                    losses.channel_kl(ours.logits[s], theirs.logits[s], present[s], self.recipe.tau)
                    for s in self.levels
                ]
            case "score":
                terms = [losses.soft_scores(flatten(ours.logits), flatten(theirs.scores))]
            case "box":
                our_boxes, their_boxes = (flatten(to_boxes(side.distances)) for side in (ours, theirs))
                terms = [losses.soft_boxes(our_boxes, their_boxes, flatten(theirs.scores).amax(dim=-1))]
        return torch.stack(terms).mean()


def _present(prediction: Prediction, targets: Targets) -> dict[int, Tensor]:
    """Return, per level, a (B, classes) mask of the classes with a box of that level's size."""
    side = box_size(*(targets.boxes[..., 2:] - targets.boxes[..., :2]).chunk(2, dim=-1))
    present = {}
    for stride, logits in prediction.logits.items():
        shortest, longest = size_range(stride, list(prediction.logits))
        of_class = targets.labels[..., None] == torch.arange(logits.shape[1], device=logits.device)
        present[stride] = (of_class & (side > shortest) & (side <= longest)).any(dim=1)
    return present
