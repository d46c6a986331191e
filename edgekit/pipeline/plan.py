"""How `run` spends its time: the data decide the teacher, and validation scores decide which stages pay."""

import math
from collections.abc import Collection

import numpy as np

from edgekit.core.metrics import Accuracy
from edgekit.data.dataset import box_lengths
from edgekit.pipeline.clock import Share
from edgekit.pipeline.select import BASELINE, FIRST_LOOK, SCOUT, SHRUNK, TEACHER
from edgekit.pipeline.training_set import TrainingSet
from edgekit.teachers.dinov2 import COARSEST_TOKEN
from edgekit.train.device import best_device

# The time of a stage that is left out goes to the student.
SHARES = {
    TEACHER: Share(time=0.22),
    BASELINE: Share(time=0.1, steps=0.5),
    "student": Share(time=0.23),
    "calibrated": Share(time=0, steps=0),
    "pruned": Share(time=0.41, steps=0.25),
    SHRUNK: Share(time=0.2, steps=0.5),
    "quantized": Share(time=0.04, steps=0.1),
    SCOUT: Share(time=0.13),
    FIRST_LOOK: Share(time=0, steps=0),
}
EXTRA_STAGES = (SHRUNK, SCOUT, FIRST_LOOK)  # Few runs have these. All stages ahead of one give up some time for it.
ALL_STAGES, STAGES = tuple(SHARES), tuple(stage for stage in SHARES if stage not in EXTRA_STAGES)
MIN_MARGIN = 0.02  # What two seeds of one model may differ by, however large the validation split is.
PRUNE_FROM_AP50, PRUNE_FROM_BOXES = 0.9, 50
FROZEN_FROM_BOXES = 100  # Augmentation hardly changes cached tokens, so fewer boxes would be learned by heart.
TOKENS_PER_BOX = 1.5  # Along the longer side of a typical one.


def teacher_for(data: TrainingSet, pretrained: bool) -> str:
    """Return the teacher that is likely to learn most in its share of the time."""
    lengths = box_lengths(data.train)
    suits_frozen_features = (
        pretrained
        and best_device().type == "cpu"  # A GPU has the time to train a whole backbone.
        and not data.preprocessing.golden
        and len(lengths) >= FROZEN_FROM_BOXES
        and data.tokens.affordable_side(data.to_crop) <= min(COARSEST_TOKEN, np.median(lengths) / TOKENS_PER_BOX)
        and data.images.are_photographs(data.train)
    )
    return "dinov2-s" if suits_frozen_features else "effnetv2-fpn-s"


def share_of(
    name: str, left_out: set[str], seconds_each: float, seconds_after: float, extra: Collection[str] = ()
) -> Share:
    """Divide what is left among the stages ahead, so that they make up for time lost or gained so far.

    seconds_each, seconds_after: the time to keep for scoring each stage, and for the report.
    extra: those of `EXTRA_STAGES` that this run has.
    """
    ahead = [stage for stage in ALL_STAGES[ALL_STAGES.index(name) :] if stage in STAGES or stage in extra]
    shares = {stage: SHARES[stage].time for stage in ahead if stage not in left_out}
    if "student" in shares:
        shares["student"] += sum(SHARES[stage].time for stage in left_out)
    return Share(shares[name] / sum(shares.values()), SHARES[name].steps, len(shares) * seconds_each + seconds_after)


def clearly_better(first: Accuracy, second: Accuracy, boxes: int) -> bool:
    """Return whether one model leads another by more than the standard error of a score on so many boxes."""
    lead = (first.ap50 + first.ap - second.ap50 - second.ap) / 2
    return lead > max(MIN_MARGIN, 0.5 / math.sqrt(boxes))


def why_not_prune(accuracy: Accuracy, boxes: int) -> str | None:
    """Return why the time is better spent on the whole student, given the score of an early model."""
    advice = "so the student got that time. Give --speedup to prune it anyway"
    if accuracy.ap50 < PRUNE_FROM_AP50:
        return f"an early model scored AP50 {accuracy.ap50:.2f}, which leaves no accuracy to spare, {advice}"
    if boxes < PRUNE_FROM_BOXES:
        return f"{boxes} validation boxes are too few to show that pruning does no harm, {advice}"
    return None
