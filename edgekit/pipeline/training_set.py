"""A dataset made ready to train on, and new models that suit it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from edgekit.checkpoint import Checkpoint
from edgekit.core.console import say, track
from edgekit.core.errors import EdgekitError
from edgekit.core.manifest import BY_SIMILARITY, Manifest, PictureRange, Preprocessing, Symmetry
from edgekit.data import DataLike, Dataset, Sample, open_dataset
from edgekit.data.checks import warnings_for
from edgekit.data.golden import good_boards, with_golden
from edgekit.data.good import good_by_split
from edgekit.data.similarity import short_hashes
from edgekit.data.splits import with_validation
from edgekit.inspection.picture_range import WIDE_LIGHT, joined, range_of
from edgekit.nn.assign import IGNORE
from edgekit.nn.levels import levels_for
from edgekit.nn.spec import Spec
from edgekit.pipeline.options import Options
from edgekit.pipeline.preprocessing import at_scale, choose_preprocessing
from edgekit.runtime.predictor import Predictor
from edgekit.runtime.preprocess import Preprocessor
from edgekit.train.data.cache import ImageCache
from edgekit.train.data.tokens import TokenCache

# Reviewed boards are few and show what the model gets wrong, so they are repeated to this share of the others.
REVIEWED_WEIGHT, MAX_REPEATS = 0.5, 40


@dataclass(frozen=True)
class TrainingSet:
    """What a stage learns from. It never changes: pseudo-labelling returns a copy with another `train`."""

    dataset: Dataset  # As the user labelled it, with any held-out images moved to its validation split.
    train: Sequence[Sample]  # At the model's scale.
    preprocessing: Preprocessing
    images: ImageCache
    tokens: TokenCache
    symmetry: Symmetry
    seed: int
    group: str
    fingerprint: str
    warnings: Sequence[str] = ()
    unlabelled: Sequence[Sample] = ()  # The images in `train` that are not in `dataset`, at their own scale.
    good: Mapping[str, list[Sample]] = field(default_factory=dict)  # Beyond `dataset`, by split, likewise.
    added: frozenset[Sample] = frozenset()  # The user's own good boards, as opposed to golden ones.
    reviewed: Mapping[str, list[Sample]] = field(default_factory=dict)  # The boards in `dataset` that a line supplied.

    @property
    def validation(self) -> list[Sample]:
        return self.dataset.splits.get("val", [])

    @property
    def final_split(self) -> str:
        return "test" if any(len(sample.labels) for sample in self.dataset.splits.get("test", [])) else "val"

    @cached_property
    def to_crop(self) -> list[Sample]:
        """All that training crops are cut from, at the model's scale."""
        scale, reviewed = self.preprocessing.scale, self.reviewed.get("train", [])
        samples = [*self.train, *(sample.shrunk(scale) for sample in self.good.get("train", []))]
        repeats = min(MAX_REPEATS, round(REVIEWED_WEIGHT * len(samples) / max(1, len(reviewed))) - 1)
        return samples + [sample.shrunk(scale) for sample in reviewed] * repeats

    @cached_property
    def pictures(self) -> PictureRange | None:
        """Golden boards are left out. They may be drawn, or so empty that a covered picture would look usual."""
        added = [sample for sample in self.good.get("train", []) if sample in self.added]
        own = [*self.dataset.splits["train"], *self.unlabelled, *added]
        # Reviewed boards are measured on their own too, as so few would be taken for outliers.
        return joined(
            *(range_of(each, self.images.preprocessor, WIDE_LIGHT) for each in (own, self.reviewed.get("train", [])))
        )

    @property
    def image_hashes(self) -> set[str]:
        return set(short_hashes([*self.dataset.splits["train"], *self.unlabelled, *self.good.get("train", [])]))

    def with_good_boards(self, images: Sequence[Path]) -> "TrainingSet":
        """Add these good boards, and the dataset's golden boards unless the model compares with those."""
        golden = self.preprocessing.golden
        added = good_boards(images, self.dataset, golden)
        for sample in track(added, "reading good boards"):
            self.images.preprocessor(sample.image, sample.golden)  # So that a bad file is found before any training.
        good = good_by_split(self.dataset, added, self.group, use_golden=not golden)
        return replace(self, good=good, added=frozenset(added))

    def at_scale(self, scale: int, options: Options) -> "TrainingSet":
        """Return this set with the sides of its original images divided by another number."""
        train = self.dataset.split("train")
        preprocessing = at_scale(self.preprocessing, train, scale)
        images = ImageCache(Preprocessor.of(preprocessing))
        if preprocessing.golden:
            _check_golden_pairs(self.dataset, images)
        tokens = TokenCache(images, options.minutes, options.steps)
        shrunk = [sample.shrunk(scale) for sample in train]
        return replace(self, train=shrunk, preprocessing=preprocessing, images=images, tokens=tokens)

    def camera_for(self, predictor: Predictor) -> Predictor:
        """Return a model that reads these images, even if it was trained on images of another bit depth."""
        return predictor.for_camera(bit_depth=self.preprocessing.bit_depth)

    def box_counts(self) -> Counter[str]:
        labels = (label for sample in self.train for label in sample.labels if label != IGNORE)
        return Counter(self.dataset.classes[label] for label in labels)

    def polygons_for(self, model: Checkpoint) -> dict[str, str]:
        """Return a job's setting for the polygons, on which only a model with masks depends."""
        return {"polygons": self.dataset.outline_fingerprint()} if model.model.mask_side else {}

    def new_detector(self, name: str, spec: Spec, pretrained: bool = False) -> Checkpoint:
        """Return an untrained model with the heads that these boxes need."""
        spec = spec.fitted(levels_for(np.concatenate([sample.boxes for sample in self.train])))
        if any(sample.outlines for sample in self.train):
            spec = spec.with_masks()
        # Where colour or a golden board gives the cues, and in black and white, this makes learning slower.
        if self.preprocessing.planes == 1 and self.images.are_photographs(self.train):
            spec = spec.for_grey_photographs()
        return self.new_model(name, spec.with_token_side(self.tokens.affordable_side(self.to_crop)), pretrained)

    def new_model(self, name: str, spec: Spec, pretrained: bool = False) -> Checkpoint:
        torch.manual_seed(self.seed)
        return Checkpoint.fresh(name, spec, self.dataset.classes, self.preprocessing, pretrained)


def open_training_set(
    data: DataLike,
    options: Options,
    like: Manifest | None = None,
    *,
    keep: Preprocessing | None = None,
    hold_out: bool = True,
) -> TrainingSet:
    """Read a labelled dataset, and find every fault in it before any training.

    like: a model whose classes, preprocessing and symmetry must be kept.
    keep: the preprocessing to keep where there is no such model.
    hold_out: whether to take validation images from training if there are none.
    """
    dataset, golden, symmetry = open_dataset(data), options.with_golden, options.symmetry
    if like:
        name, golden, keep = like.architecture.name, like.preprocessing.golden, like.preprocessing
        dataset = dataset.for_classes(like.classes, name)
        symmetry = Symmetry(mirror=options.mirror and like.symmetry.mirror, turn=options.turn and like.symmetry.turn)
        if options.with_golden and not golden:
            raise EdgekitError(f"this {name} model was trained without golden boards, so leave out --with-golden")
    group = options.group or (like.group if like else BY_SIMILARITY)
    dataset = with_golden(dataset) if golden else dataset
    dataset = with_validation(dataset, group) if hold_out else dataset
    warnings, train = warnings_for(dataset), dataset.split("train")
    if "val" in dataset.splits:
        dataset.split("val")  # Raises an error if the split cannot be scored.
    preprocessing = choose_preprocessing(dataset, golden, keep, options.bit_depth)
    images = ImageCache(Preprocessor.of(preprocessing))
    if golden:
        _check_golden_pairs(dataset, images)
    for warning in warnings:
        say(f"warning: {warning}")
    train = [sample.shrunk(preprocessing.scale) for sample in train]
    tokens = TokenCache(images, options.minutes, options.steps)
    return TrainingSet(
        dataset, train, preprocessing, images, tokens, symmetry, options.seed, group, dataset.fingerprint(), warnings
    )


def _check_golden_pairs(dataset: Dataset, images: ImageCache) -> None:
    """Align every image with its golden board. The training pairs stay in the cache."""
    train = set(dataset.splits["train"])
    for sample in track(dataset.samples, "pairing golden boards"):
        _ = images[sample] if sample in train else images.preprocessor(sample.image, sample.golden)
