"""The `fewshot` stage: adding classes to a teacher from a few boxes of each."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from edgekit.checkpoint import Checkpoint
from edgekit.core.boxes import SAME_OBJECT, iou
from edgekit.core.console import say, track
from edgekit.core.manifest import StepDetails
from edgekit.data import Sample
from edgekit.nn.assign import IGNORE
from edgekit.pipeline.pseudo_labels import pseudo_labels_for, with_labels
from edgekit.pipeline.stage import Draft, Stage
from edgekit.pipeline.train import supervised
from edgekit.pipeline.training_set import TrainingSet
from edgekit.runtime.predictor import Predictor
from edgekit.train.partial_labels import PartlyLabelled

CONFUSED_SHARE = 0.2  # An old class looks like a new one if the model gives it to this share of the new one's shots.


@dataclass(frozen=True)
class FewShot(Stage):
    command = "fewshot"
    new_classes: Sequence[str]

    def prepare(self, data: TrainingSet, folder: Path) -> Draft:
        old = self.start.manifest.classes
        train, confused = with_old_classes(data.camera_for(self.start.predictor()), data.train)
        for label in sorted(confused):
            say(
                f"warning: the new examples look like {old[label]} to the teacher, so a defect may get both names. "
                f"Label some boxes of {old[label]} in the same images to help it tell them apart"
            )
        data, model = replace(data, train=train), grown(self.start, self.new_classes, confused)
        labels, counts = range(len(old), len(model.manifest.classes)), data.box_counts()
        draft = supervised(model, data, PartlyLabelled(model.model, labels), labels)
        return draft.noting(StepDetails(few_shot={name: counts[name] for name in self.new_classes}))


def grown(base: Checkpoint, new_classes: Sequence[str], confused: Collection[int] = ()) -> Checkpoint:
    """Return a copy of a model with room for more classes."""
    model = base.copy().model
    spec = base.spec.grow(model, len(new_classes), confused)
    manifest = base.manifest.changed(classes=(*base.manifest.classes, *new_classes))
    return Checkpoint(model, manifest).with_architecture(spec=spec.model_dump(mode="json"))


def with_old_classes(predictor: Predictor, samples: Sequence[Sample]) -> tuple[list[Sample], frozenset[int]]:
    """Return the samples with pseudo-labels of the old classes, and the old classes that look like a new one."""
    first_new = len(predictor.classes)
    with_shots = [sample for sample in samples if sample.labels.max() >= first_new]
    found = {each: pseudo_labels_for(predictor, each, range(first_new)) for each in track(with_shots, "labelling")}
    shots = Counter(label for sample in samples for label in sample.labels.tolist())
    confusions = Counter(
        (new, int(old))
        for sample, rows in found.items()
        for *box, old in rows
        for new in sample.labels[iou(np.array(box), sample.boxes) >= SAME_OBJECT].tolist()
        if new >= first_new and old != IGNORE
    )
    confused = frozenset(old for (new, old), count in confusions.items() if count >= CONFUSED_SHARE * shots[new])
    # A detection of such a class may really be of the new one, so it is ignored.
    trusted = {
        sample: [[*box, IGNORE if old in confused else old] for *box, old in rows] for sample, rows in found.items()
    }
    return [with_labels(sample, trusted.get(sample, [])) for sample in samples], confused
