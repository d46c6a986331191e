"""Letting a teacher label what the user has not: whole images, and classes that the labelled ones lack."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from edgekit.checkpoint import Checkpoint
from edgekit.core.boxes import SAME_OBJECT, iou
from edgekit.core.console import say, track
from edgekit.core.errors import EdgekitError, reading
from edgekit.core.files import PathLike, as_paths, read_text, write_atomically
from edgekit.core.manifest import Manifest
from edgekit.data import Sample
from edgekit.data.similarity import signatures_of
from edgekit.data.unlabelled import read_unlabelled
from edgekit.nn.assign import IGNORE
from edgekit.runtime.predictor import Predictor
from edgekit.runtime.scoring import LIMIT
from edgekit.stages.options import Clock
from edgekit.stages.stage import MODEL_LABELS
from edgekit.stages.training_set import TrainingSet
from edgekit.train.team import team

SURE, DOUBTFUL = 0.4, 0.15  # A detection between these scores is neither a label nor background.
TIME_SHARE = 0.25  # The most that each of two passes may take of the time left.

Unlabelled = PathLike | Sequence[PathLike]
Rows = list[list[float]]  # Each a box and its label.


def detect(predictor: Predictor, sample: Sample, classes: Sequence[int]) -> Rows:
    """Return the objects of some classes that a model finds, most confident first."""
    found = predictor.predict(sample.image, sample.golden, min_score=DOUBTFUL, limit=LIMIT)
    found = found.select(np.isin(found.labels, classes))
    boxes = found.boxes / predictor.preprocessor.scale  # As training sees them.
    return np.column_stack([boxes, np.where(found.scores >= SURE, found.labels, IGNORE)]).tolist()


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
        places, few_shot, counts = as_paths(unlabelled), teacher.few_shot, data.box_counts()
        if not places and (absent := [name for name in few_shot if not counts[name]]):
            raise EdgekitError(
                f"{data.dataset.root} has no training boxes of {', '.join(absent)}, so the student would not know "
                "them. Pass --unlabelled with images that show them, such as the shots"
            )
        offered = read_unlabelled(places, data.dataset, data.golden) if places else []
        signatures_of(offered)
        self.job = {"unlabelled": replace(data.dataset, splits={"train": offered}).fingerprint()} if places else {}
        own = dict(zip(data.dataset.split("train"), data.train, strict=True))
        self._data, self._offered = data, [own.get(each) or each.shrunk(data.preprocessor.scale) for each in offered]
        # With no more boxes than its shots, a class has not been labelled throughout.
        lacking = [label for label, name in enumerate(teacher.classes) if counts[name] <= few_shot.get(name, 0)]
        self._lacking = lacking if places or few_shot else []

    def apply(self, teacher: Checkpoint, folder: Path, clock: Clock) -> None:
        """Add the teacher's labels to the training images. They are saved, so that a resumed job has the same."""
        if not self.job and not self._lacking:
            return
        file, own = folder / MODEL_LABELS, set(self._data.train)
        samples = list(dict.fromkeys([*self._data.train, *self._offered]))

        def label() -> None:
            if not file.exists():
                found = self._label(teacher.predictor(), clock)
                write_atomically(file, json.dumps([found.get(each, [] if each in own else None) for each in samples]))

        team().led(label)
        with reading(f"{file} is damaged; delete it to label again"):
            labels = zip(samples, json.loads(read_text(file)), strict=True)
            self._data.train = [with_rows(sample, rows) for sample, rows in labels if rows is not None]
        counts = self._data.box_counts()
        say(f"with the teacher's boxes: {', '.join(f'{counts[name]} {name}' for name in teacher.manifest.classes)}")
        if unseen := [name for name in teacher.manifest.few_shot if not counts[name]]:
            raise EdgekitError(
                f"the teacher found no {', '.join(unseen)} in these images, so the student would not know them. "
                "Add images that show them to --unlabelled, such as the shots, and pass --overwrite"
            )

    def _label(self, predictor: Predictor, clock: Clock) -> dict[Sample, Rows]:
        own, found = set(self._data.train), {}
        for sample in _in_time(self._offered, clock, "labelling"):
            found[sample] = detect(predictor, sample, self._lacking if sample in own else range(len(predictor.classes)))
        # The user saw the other images. What the teacher finds there may be false, or a class that had no name yet.
        others = [sample for sample in self._data.train if self._lacking and sample not in found]
        others.sort(key=lambda sample: not np.isin(sample.labels, self._lacking).any())
        for sample in _in_time(others, clock, "searching"):
            found[sample] = [[*box, IGNORE] for *box, _ in detect(predictor, sample, self._lacking)]
        return found


def _in_time(samples: Sequence[Sample], clock: Clock, title: str) -> Iterator[Sample]:
    seconds, started = clock.share(TIME_SHARE, 0), clock.spent
    for done, sample in enumerate(track(samples, title)):
        if done and seconds is not None and clock.spent - started > seconds:
            say(f"warning: {title} had time for only {done} of {len(samples)} images; raise --minutes")
            return
        yield sample
