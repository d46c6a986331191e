"""Pseudo-labelling: a teacher labels unlabelled images, and the classes that the labelled ones lack."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from edgekit.core.boxes import SAME_OBJECT, iou
from edgekit.core.console import say, track
from edgekit.core.errors import EdgekitError, reading
from edgekit.core.files import PathLike, as_paths, read_text, write_atomically
from edgekit.core.manifest import Manifest
from edgekit.data import Dataset, Sample
from edgekit.data.dataset import MODEL_MADE
from edgekit.data.similarity import signatures_of
from edgekit.data.unlabelled import read_unlabelled, shuffled_images
from edgekit.distill.teacher import Teacher
from edgekit.nn.assign import IGNORE
from edgekit.pipeline.clock import Clock, Share
from edgekit.pipeline.stage import PSEUDO_LABELS
from edgekit.pipeline.training_set import TrainingSet
from edgekit.runtime.predictor import Predictor
from edgekit.runtime.scoring import LIMIT
from edgekit.train.distributed import process_group

LABEL_SCORE, IGNORE_SCORE = 0.4, 0.15  # A detection between these scores is neither a label nor background.
TIME_SHARE = 0.25  # The most that each of the two passes may take of the time left.
MAX_IMAGES = 2000  # That are labelled where no image has labels. It is a count, so that a resumed job gets the same.

Unlabelled = PathLike | Sequence[PathLike]
Rows = list[list[float]]  # Each holds a box and its label.


def pseudo_labels_for(predictor: Predictor, sample: Sample, classes: Sequence[int]) -> Rows:
    """Return the objects of some classes that a model finds, at the scale of training and most confident first."""
    found = predictor.predict(sample.image, sample.golden, min_score=IGNORE_SCORE, limit=LIMIT)
    found = found.select(np.isin(found.labels, classes))
    boxes = found.boxes / predictor.preprocessor.scale
    return np.column_stack([boxes, np.where(found.scores >= LABEL_SCORE, found.labels, IGNORE)]).tolist()


def labelled_by(predictor: Predictor, folder: Path, teacher: Path) -> Dataset:
    """Return a folder of images as a dataset whose labels are all that a teacher reports."""
    say(f"No labels were recognised in {folder}, so {teacher} labels its images.")
    images = shuffled_images(folder)

    def labelled(image: Path) -> Sample:
        found = predictor.predict(image, limit=LIMIT)
        return with_labels(Sample.without_boxes(image), np.column_stack([found.boxes, found.labels]).tolist())

    samples = predictor.map(labelled, sorted(images[:MAX_IMAGES]), "labelling")
    if sum(bool(len(sample.labels)) for sample in samples) < 2:
        raise EdgekitError(f"{teacher} finds something in fewer than two images of {folder}. Give images with defects")
    warnings = [f"the labels were made by {teacher}, so every figure measures only how well a model agrees with it"]
    if len(images) > MAX_IMAGES:
        warnings.append(f"only {MAX_IMAGES} of the {len(images)} images are used. Give the folder to --unlabelled too")
    dataset = Dataset(MODEL_MADE, folder, predictor.classes, {"train": samples}, tuple(warnings))
    return dataset.keeping([name for name in dataset.classes if name in dataset.used_classes])


def with_labels(sample: Sample, rows: Rows) -> Sample:
    """Return the sample with those of the objects added that it has no box for yet."""
    boxes, labels = sample.boxes, sample.labels
    for row in np.array(rows, np.float32):
        if iou(row[:4], boxes).max(initial=0) < SAME_OBJECT:
            boxes, labels = np.vstack([boxes, row[:4]]), np.append(labels, int(row[4]))
    return replace(sample, boxes=boxes, labels=labels, outlines=())


class PseudoLabeller:
    """Making one checks the images and classes, so that bad input is refused before anything is written."""

    def __init__(self, data: TrainingSet, teacher: Manifest, unlabelled: Unlabelled = ()) -> None:
        places, few_shot, counts = as_paths(unlabelled), teacher.few_shot, data.box_counts()
        if not places and (absent := [name for name in few_shot if not counts[name]]):
            raise EdgekitError(
                f"{data.dataset.root} has no training boxes of {', '.join(absent)}, so the student could not learn "
                "them. Pass --unlabelled with images that show them, such as those that you gave to fewshot"
            )
        extra = read_unlabelled(places, data.dataset, data.preprocessing.golden) if places else []
        signatures_of(extra)  # Decodes every image, and so finds the broken ones.
        self.job = {"unlabelled": replace(data.dataset, splits={"train": extra}).fingerprint()} if places else {}
        scaled = dict(zip(data.dataset.split("train"), data.train, strict=True))
        self._data = replace(data, unlabelled=[each for each in extra if each not in scaled]) if extra else data
        self._extra = [scaled.get(each) or each.shrunk(data.preprocessing.scale) for each in extra]
        # A class that has no more boxes than its shots has not been labelled throughout the dataset.
        missing = [label for label, name in enumerate(teacher.classes) if counts[name] <= few_shot.get(name, 0)]
        self._missing_classes = missing if places or few_shot else []

    def labelled(self, teacher: Teacher, folder: Path, clock: Clock) -> TrainingSet:
        """Return the data with the teacher's labels added. They are saved, so that a resumed job has the same ones."""
        if not self.job and not self._missing_classes:
            return self._data
        file, samples = folder / PSEUDO_LABELS, list(dict.fromkeys([*self._data.train, *self._extra]))
        process_group().on_rank_zero(lambda: self._write_once(file, samples, teacher, clock))
        with reading(f"{file} is damaged. Delete it to label the images again"):
            labels = zip(samples, json.loads(read_text(file)), strict=True)
            data = replace(self._data, train=[with_labels(each, rows) for each, rows in labels if rows is not None])
        counts, manifest = data.box_counts(), teacher.manifest
        say(
            f"Boxes to train on, with the teacher's: {', '.join(f'{counts[name]} {name}' for name in manifest.classes)}"
        )
        if unseen := [name for name in manifest.few_shot if not counts[name]]:
            raise EdgekitError(
                f"the teacher found no {', '.join(unseen)} in these images, so the student could not learn them. "
                "Add images that show them to --unlabelled, such as those given to fewshot, and pass --overwrite"
            )
        return data

    def _write_once(self, file: Path, samples: Sequence[Sample], teacher: Teacher, clock: Clock) -> None:
        """Write each sample's rows, or null for an unlabelled image that there was no time for."""
        if file.exists():
            return
        predictor = self._data.camera_for(teacher.predictor())
        missing, every_class = self._missing_classes, range(len(predictor.classes))
        labelled, found = set(self._data.train), {}
        for sample in _while_time_lasts(self._extra, clock, "labelling"):
            found[sample] = pseudo_labels_for(predictor, sample, missing if sample in labelled else every_class)
        # In the user's own images, a detection of a missing class may be false or just unlabelled, so it is ignored.
        others = [sample for sample in self._data.train if missing and sample not in found]
        others.sort(key=lambda sample: not np.isin(sample.labels, missing).any())
        for sample in _while_time_lasts(others, clock, "searching"):
            found[sample] = [[*box, IGNORE] for *box, _ in pseudo_labels_for(predictor, sample, missing)]
        write_atomically(file, json.dumps([found.get(each, [] if each in labelled else None) for each in samples]))


def _while_time_lasts(samples: Sequence[Sample], clock: Clock, title: str) -> Iterator[Sample]:
    seconds, started = clock.seconds_for(Share(TIME_SHARE)), clock.spent
    for done, sample in enumerate(track(samples, title)):
        if done and seconds is not None and clock.spent - started > seconds:
            say(f"warning: there was time for {title} only {done} of {len(samples)} images. Raise --minutes to use all")
            return
        yield sample
