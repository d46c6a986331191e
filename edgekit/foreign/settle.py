"""Using labelled images to settle what a foreign file leaves open: its classes' names, and how pictures fill it."""

from collections.abc import Sequence

import numpy as np

from edgekit.core.boxes import SAME_OBJECT, Detections, iou
from edgekit.core.console import say
from edgekit.core.errors import EdgekitError
from edgekit.core.manifest import Manifest
from edgekit.data import Dataset, Sample
from edgekit.data.dataset import usual_sizes
from edgekit.foreign.describe import unnamed_class
from edgekit.foreign.forms import FORMS
from edgekit.foreign.runner import ForeignRunner, Interface, foreign_predictor
from edgekit.runtime.predictor import Predictor
from edgekit.runtime.scoring import find_all

IMAGES_PER_CLASS = 10


def settled(predictor: Predictor, dataset: Dataset) -> Predictor:
    """Return a foreign model as it is to be used on a dataset, and any other model as it is."""
    runner, manifest = predictor.runner, predictor.manifest
    if not isinstance(runner, ForeignRunner) or runner.interface.settled:
        return predictor
    samples, interface = dataset.splits.get("train") or dataset.samples, runner.interface
    fits, examples = FORMS[interface.form].fits, _examples(samples, len(dataset.classes))

    def using(manifest: Manifest, interface: Interface) -> Predictor:
        architecture = manifest.architecture.model_copy(update={"spec": interface.model_dump(mode="json")})
        other = foreign_predictor(runner.network, manifest.changed(architecture=architecture), runner.source)
        other.workers, other.preprocessor = predictor.workers, predictor.preprocessor
        return other

    if examples and (len(fits) > 1 or not interface.named):
        found = {fit: find_all(using(manifest, interface.model_copy(update={"fit": fit})), examples) for fit in fits}
        agreements = {fit: _agreement(examples, found[fit], dataset) for fit in fits}
        interface = interface.model_copy(update={"fit": max(fits, key=lambda fit: agreements[fit].sum())})
        if not interface.named:
            seen = 1 + max(each.labels.max(initial=0) for each in found[interface.fit])
            count = len(manifest.classes) if interface.counted else max(seen, len(dataset.classes))
            manifest = manifest.changed(classes=_names(agreements[interface.fit][:count], dataset, runner.source))
    preprocessing = manifest.preprocessing.model_copy(update=usual_sizes(samples))
    return using(manifest.changed(preprocessing=preprocessing), interface.model_copy(update={"settled": True}))


def _examples(samples: Sequence[Sample], classes: int) -> list[Sample]:
    showing = ([sample for sample in samples if label in sample.labels] for label in range(classes))
    return list(dict.fromkeys(sample for each in showing for sample in each[:: 1 + len(each) // IMAGES_PER_CLASS]))


def _agreement(samples: Sequence[Sample], found: Sequence[Detections], dataset: Dataset) -> np.ndarray:
    """Return how well each of the model's classes lies on each of the dataset's, as a sum of score times IoU."""
    agreement = np.zeros((len(found[0].classes), len(dataset.classes)))
    for sample, each in zip(samples, found, strict=True):
        overlaps = iou(each.boxes[:, None], sample.boxes)
        np.add.at(
            agreement, np.ix_(each.labels, sample.labels), each.scores[:, None] * overlaps * (overlaps > SAME_OBJECT)
        )
    return agreement


def _names(agreement: np.ndarray, dataset: Dataset, source: object) -> tuple[str, ...]:
    """Pair the classes, the best agreed first. Those that the model never found take the nearest free number."""
    if not agreement.any():
        raise EdgekitError(
            f"{source} has no class names, and finds none of the labelled objects in {dataset.root}, from which they "
            "could be told. Give images like those that it was trained on"
        )
    numbers, labels = np.indices(agreement.shape).reshape(2, -1)
    paired: dict[int, str] = {}
    for pair in np.lexsort((abs(numbers - labels), -agreement.ravel())):
        if numbers[pair] not in paired and dataset.classes[labels[pair]] not in paired.values():
            paired[numbers[pair]] = dataset.classes[labels[pair]]
    listed = ", ".join(f"{number} is {name}" for number, name in sorted(paired.items()))
    say(f"{source} has no class names. Going by the labels that its findings lie on, {listed}.")
    return tuple(paired.get(number, unnamed_class(number)) for number in range(len(agreement)))
