"""`fewshot`: adding classes to a teacher from a few boxes of each."""

from collections import Counter
from typing import Any

import numpy as np

from edgekit.checkpoint import Checkpoint
from edgekit.core.boxes import SAME_OBJECT, iou
from edgekit.core.console import say, track
from edgekit.core.errors import EdgekitError, reading
from edgekit.core.files import PathLike
from edgekit.data import DataLike, Sample, open_dataset
from edgekit.data.shots import draw_shots
from edgekit.nn.assign import IGNORE
from edgekit.stages.job import Job
from edgekit.stages.labelling import detect, with_rows
from edgekit.stages.options import Options
from edgekit.stages.stage import Stage
from edgekit.stages.training_set import TrainingSet

MISTAKEN = 0.2  # The share of a new class's shots from which an old class is taken to look like it.


def fewshot(
    checkpoint: PathLike, data: DataLike, *, out: PathLike, shots: int | None = None, **options: Any
) -> dict[str, Any]:
    """Add the classes of `data` that a teacher does not know, from `shots` boxes of each: by default, all."""
    if shots is not None and shots < 1:
        raise EdgekitError(f"--shots must be at least 1, got {shots}")
    job = Job("fewshot", out, Options.given(options, default_minutes=2), checkpoint)
    (base,) = job.inputs
    dataset, old = open_dataset(data), base.manifest.classes
    new = sorted(dataset.used_classes - set(old), key=dataset.classes.index)
    with reading(checkpoint):
        start = _grown(base, new)
    if not new:
        raise EdgekitError(f"{dataset.root} has no class to add: {checkpoint} knows {', '.join(old)} already")
    drawn = draw_shots(dataset, new, shots, job.options.seed)
    training_set = TrainingSet(drawn, job.options, start.manifest, hold_out=False)

    def work(stage: Stage) -> Checkpoint:
        training_set.train, mistaken = _with_old_classes(base, training_set.train)
        for label in sorted(mistaken):
            say(
                f"warning: the shots look like {old[label]} to the teacher, so a defect may get both names. "
                f"Boxes of {old[label]} among the shots help it to tell them apart"
            )
        return stage.add_classes(_grown(base, new, mistaken), range(len(old), len(old) + len(new)))

    return job.complete(training_set, {"shots": shots}, start, work)


def _grown(base: Checkpoint, new: list[str], mistaken: frozenset[int] = frozenset()) -> Checkpoint:
    model = base.copy().model
    spec = base.spec.grow(model, len(new), mistaken)
    architecture = base.manifest.architecture.model_copy(update={"spec": spec.model_dump(mode="json")})
    return Checkpoint(model, base.manifest.changed(architecture=architecture, classes=(*base.manifest.classes, *new)))


def _with_old_classes(base: Checkpoint, samples: list[Sample]) -> tuple[list[Sample], frozenset[int]]:
    """Return the samples with the old classes labelled by the model, and the old classes that it gives to shots."""
    predictor, known = base.predictor(), len(base.manifest.classes)
    found = {
        sample: detect(predictor, sample, range(known))
        for sample in track([sample for sample in samples if sample.labels.max() >= known], "labelling")
    }
    shots = Counter(label for sample in samples for label in sample.labels.tolist() if label >= known)
    taken_for = Counter(
        (label, int(name))
        for sample, rows in found.items()
        for *box, name in rows
        for label in sample.labels[iou(np.array(box), sample.boxes) >= SAME_OBJECT].tolist()
        if label >= known and name != IGNORE
    )
    mistaken = frozenset(name for (label, name), count in taken_for.items() if count >= MISTAKEN * shots[label])
    # What it finds of those may as well be more of the new class.
    trusted = {
        sample: [[*box, IGNORE if name in mistaken else name] for *box, name in rows] for sample, rows in found.items()
    }
    return [with_rows(sample, trusted.get(sample, [])) for sample in samples], mistaken
