"""Choosing the labelled images on which to score a model: those that it was not trained on."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

from edgekit.core.console import say
from edgekit.core.errors import EdgekitError
from edgekit.core.files import PathLike
from edgekit.core.listing import find_images
from edgekit.core.manifest import Manifest
from edgekit.data import DataLike, Sample, open_dataset
from edgekit.data.dataset import SPLIT_NAMES
from edgekit.data.golden import good_boards, with_golden
from edgekit.data.good import distinct, golden_boards_of
from edgekit.data.similarity import short_hashes
from edgekit.data.splits import with_validation
from edgekit.runtime.unknown import UNKNOWN


def not_trained_on(samples: Sequence[Sample], model: Manifest) -> list[Sample]:
    known = set(model.trained_on or ())
    return [sample for sample, key in zip(samples, short_hashes(samples), strict=True) if key not in known]


class ScoringSet:
    """A dataset with its labels numbered as a model's are. `model` names that in messages."""

    def __init__(self, data: DataLike, manifest: Manifest, model: PathLike) -> None:
        dataset = open_dataset(data)
        for warning in dataset.warnings:
            say(f"warning: {warning}")
        dataset = dataset.as_one_class(UNKNOWN) if manifest.anomaly else dataset.for_classes(manifest.classes, model)
        self.dataset = with_golden(dataset) if manifest.preprocessing.golden else dataset
        self._manifest, self._model = manifest, model

    def good_boards(self, places: PathLike | Sequence[PathLike], samples: Sequence[Sample]) -> list[Sample]:
        """Return the good boards in some places and the golden boards of some samples, if the model is new to them."""
        golden = self._manifest.preprocessing.golden
        given = self.unseen(good_boards(find_images(places), self.dataset, golden))
        # A model that compares pictures with their golden boards would compare each of those with itself.
        compares = golden or self._manifest.anomaly
        own = [] if compares else not_trained_on(golden_boards_of(self.dataset, samples), self._manifest)
        return distinct([*given, *own], samples)

    def choose(self, name: str | None, preferred: Sequence[str], only_unseen: bool = False) -> tuple[str, list[Sample]]:
        """Return the name of a split and its images: the named one, or else the first of `preferred` that exists.

        only_unseen: leave out the images that the model was trained on, even from a split that is named.
        """
        root, name = (
            self.dataset.root,
            name or next((each for each in preferred if self.dataset.splits.get(each)), None),
        )
        if name is None or (SPLIT_NAMES.get(name) == "val" and not self.dataset.splits.get("val")):
            if held_out := self._held_out():
                return "val", held_out
            name = name or self._whole_split(preferred, only_unseen)
        named = with_validation(self.dataset, self._manifest.group) if SPLIT_NAMES.get(name) == "val" else self.dataset
        if not only_unseen:
            return name, named.split(name)
        samples = [] if SPLIT_NAMES.get(name) == "train" and self._same_data else self.unseen(named.split(name))
        if not any(len(sample.labels) for sample in samples):
            raise EdgekitError(
                f"{self._model} was trained on the {name} images of {root}, so they can promise nothing about new "
                "boards. Give labelled images that it has not seen"
            )
        return name, samples

    def unseen(self, samples: Sequence[Sample]) -> list[Sample]:
        kept = not_trained_on(samples, self._manifest)
        if len(kept) < len(samples):
            say(f"{len(samples) - len(kept)} images were left out, because {self._model} was trained on them")
        return kept

    def _held_out(self) -> list[Sample]:
        """If the model was trained on this data, return the images of its train split that it has not seen."""
        if self._same_data:
            return not_trained_on(with_validation(self.dataset, self._manifest.group).split("val"), self._manifest)
        real = [sample for sample in self.dataset.splits.get("train", []) if not sample.source]
        unseen = not_trained_on(real, self._manifest)
        return unseen if len(unseen) < len(real) and any(len(sample.labels) for sample in unseen) else []

    def _whole_split(self, preferred: Sequence[str], only_unseen: bool) -> str:
        name = "test" if self.dataset.splits.get("test") else "train"
        if name == "train" and only_unseen and self._manifest.trained_on is None:
            raise EdgekitError(
                f"{self._model} does not record which images it was trained on, and {self.dataset.root} has no val "
                "split. If it was trained on none of these images, pass --split train"
            )
        say(f"{self.dataset.root} has no {' or '.join(preferred)} split, so its {name} images are used")
        return name

    @cached_property
    def _same_data(self) -> bool:
        """Whether the training split is exactly that of one of the model's stages."""
        with suppress(EdgekitError):  # Data that cannot be split as training splits it was not trained on.
            fingerprint = with_validation(self.dataset, self._manifest.group).fingerprint()
            return any(step.data == fingerprint for step in self._manifest.lineage)
        return False
