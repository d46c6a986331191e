"""Letting a teacher label what the user has not: whole images, and classes that the labelled ones lack."""

import json
import random
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from edgekit.checkpoint import Checkpoint
from edgekit.core.boxes import iou
from edgekit.core.console import say, track
from edgekit.core.errors import EdgekitError, reading
from edgekit.core.files import PathLike, as_paths, read_text, write_atomically
from edgekit.core.manifest import Manifest
from edgekit.data import Sample
from edgekit.data.checks import decode_all
from edgekit.data.unlabelled import read_unlabelled
from edgekit.nn.assign import IGNORE
from edgekit.runtime.predictor import Predictor
from edgekit.runtime.scoring import LIMIT
from edgekit.workflows.options import Clock
from edgekit.workflows.stage import MODEL_LABELS
from edgekit.workflows.training_set import TrainingSet

SURE, DOUBTFUL = 0.4, 0.15  # A detection between these scores is neither a label nor background.
SAME_OBJECT = 0.4  # As an IoU.
TIME_SHARE = 1 / 3  # The most that unlabelled images may take of a command's time.

Unlabelled = PathLike | Sequence[PathLike]
Rows = list[list[float]]  # Each a box and its label.


def detect(predictor: Predictor, sample: Sample, classes: Sequence[int]) -> Rows:
    """Return the objects of some classes that a model finds, most confident first."""
    found = predictor.predict(sample.image, sample.golden, min_score=DOUBTFUL, limit=LIMIT)
    found = found.select(np.isin(found.labels, classes))
    return np.column_stack([found.boxes, np.where(found.scores >= SURE, found.labels, IGNORE)]).tolist()


def with_rows(sample: Sample, rows: Rows) -> Sample:
    """Return the sample with each of the objects that it has no box for yet."""
    boxes, labels = sample.boxes, sample.labels
    for row in np.array(rows, np.float32):
        if iou(row[:4], boxes).max(initial=0) < SAME_OBJECT:
            boxes, labels = np.vstack([boxes, row[:4]]), np.append(labels, int(row[4]))
    return replace(sample, boxes=boxes, labels=labels, outlines=())


class Labelling:
    """Making one finds every fault, so that it can be done before an output folder is claimed."""

    def __init__(self, data: TrainingSet, teacher: Manifest, unlabelled: Unlabelled = ()) -> None:
        self._data = data
        places, classes, few_shot = as_paths(unlabelled), teacher.classes, teacher.few_shot
        self._images = read_unlabelled(places, data.dataset, data.golden)
        decode_all(self._images)
        counts = data.box_counts()
        if not places and (absent := [name for name in few_shot if not counts[name]]):
            raise EdgekitError(
                f"{data.dataset.root} has no training boxes of {', '.join(absent)}, so the student would not know "
                "them. Pass --unlabelled with images that show them, such as the shots"
            )
        # With no more boxes than its shots, a class has not been labelled throughout.
        lacking = [label for label, name in enumerate(classes) if counts[name] <= few_shot.get(name, 0)]
        self._lacking = lacking if places or few_shot else []
        self.job = {"unlabelled": replace(data.dataset, splits={"train": self._images}).fingerprint()} if places else {}

    def apply(self, teacher: Checkpoint, folder: Path, clock: Clock) -> None:
        """Add the teacher's labels to the training images. They are saved, so that a resumed job has the same."""
        if not self._images and not self._lacking:
            return
        file, samples = folder / MODEL_LABELS, self._data.train + self._images
        if not file.exists():
            write_atomically(file, json.dumps(self._label(teacher.predictor(), clock.share(TIME_SHARE, 0))))
        with reading(f"{file} is damaged; delete it to label again"):
            labels = list(zip(samples, json.loads(read_text(file)), strict=True))
            self._data.train = [with_rows(sample, rows) for sample, rows in labels if rows is not None]
        classes, taught = teacher.manifest.classes, self._data.box_counts()
        say(f"boxes with the teacher's: {', '.join(f'{taught[name]} {name}' for name in classes)}")
        if unseen := [name for name in teacher.manifest.few_shot if not taught[name]]:
            raise EdgekitError(
                f"the teacher found no {', '.join(unseen)} in these images, so the student would not know them. "
                "Add images that show them to --unlabelled, such as the shots, and pass --overwrite"
            )

    def _label(self, predictor: Predictor, seconds: float | None) -> list[Rows | None]:
        """Return rows for each labelled and then each unlabelled image, or None if time ran out before it."""
        found: list[Rows | None] = [None] * len(self._images)
        order = random.Random(self._data.options.seed).sample(range(len(found)), len(found))
        started = time.monotonic()
        for done, index in enumerate(track(order, "labelling"), start=1):
            found[index] = detect(predictor, self._images[index], range(len(predictor.classes)))
            if seconds is not None and time.monotonic() - started > seconds and done < len(found):
                say(f"warning: there was time to label only {done} of {len(found)} images; raise --minutes")
                break
        labelled = track(self._data.train, "completing labels")
        return [*(detect(predictor, sample, self._lacking) if self._lacking else [] for sample in labelled), *found]
