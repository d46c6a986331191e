"""A dataset made ready to train on, and fresh models that suit it."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from edgekit.checkpoint import Checkpoint, spec_named
from edgekit.core.console import say, track
from edgekit.core.errors import EdgekitError
from edgekit.core.manifest import BY_SIMILARITY, Manifest, Preprocessing, Symmetry
from edgekit.data import DataLike, Sample, open_dataset
from edgekit.data.checks import warnings_for
from edgekit.data.golden import with_golden
from edgekit.data.similarity import signatures_of
from edgekit.data.splits import with_validation
from edgekit.nn.assign import IGNORE
from edgekit.nn.levels import levels_for
from edgekit.runtime.preprocess import Preprocessor
from edgekit.stages.options import Options
from edgekit.train.crops import Canvas, Crops, scale_for
from edgekit.train.images import ImageCache


class TrainingSet:
    """Opening one finds every fault in the data, before any training.

    like: a model whose classes, preprocessing and symmetry must be kept.
    framed: the preprocessing to keep, where there is no such model.
    hold_out: whether to take validation images from training if there are none.
    """

    def __init__(
        self,
        data: DataLike,
        options: Options,
        like: Manifest | None = None,
        hold_out: bool = True,
        framed: Preprocessing | None = None,
    ) -> None:
        dataset = open_dataset(data)
        self.options = options
        self.golden = like.preprocessing.golden if like else options.with_golden
        if like:
            dataset = dataset.for_classes(like.classes, like.architecture.name)
            if options.with_golden and not self.golden:
                raise EdgekitError(f"{like.architecture.name} was trained without golden boards; drop --with-golden")
        dataset = with_golden(dataset) if self.golden else dataset
        self.group = options.group or (like.group if like else BY_SIMILARITY)
        self.dataset = with_validation(dataset, self.group) if hold_out else dataset
        self.warnings = warnings_for(self.dataset)
        train = self.dataset.split("train")
        self.validation = self.dataset.split("val") if "val" in self.dataset.splits else []
        self.framing = _framing_for(train, self.golden, dataset.format)
        if framed := like.preprocessing if like else framed:
            self.framing = framed.model_dump(include=set(self.framing))
        self.preprocessor = Preprocessor(**self.framing)
        self.train = [sample.shrunk(self.preprocessor.scale) for sample in train]
        known = like.symmetry if like else Symmetry()
        self.symmetry = Symmetry(mirror=options.mirror and known.mirror, turn=options.turn and known.turn)
        self.fingerprint = self.dataset.fingerprint()
        self._images = ImageCache(self.preprocessor)
        if self.golden:
            self._pair_all()
        for warning in self.warnings:
            say(f"warning: {warning}")

    def _pair_all(self) -> None:
        learned = set(self.dataset.splits["train"])
        for sample in track(self.dataset.samples, "pairing golden boards"):
            _ = self._images[sample] if sample in learned else self.preprocessor(sample.image, sample.golden)

    def crops(self, canvas: Canvas, device: torch.device, seed: tuple[int, int], new: Sequence[int] = ()) -> Crops:
        return Crops(self.train, self._images, canvas, symmetry=self.symmetry, seed=seed, device=device, new=new)

    def box_counts(self) -> Counter[str]:
        labels = (label for sample in self.train for label in sample.labels if label != IGNORE)
        return Counter(self.dataset.classes[label] for label in labels)

    def job_for(self, learner: Checkpoint) -> dict[str, str]:
        """Return what else, beyond images and boxes, a job that trains this model depends on."""
        return {"polygons": self.dataset.outline_fingerprint()} if learner.model.mask_side else {}

    def new_model(self, name: str, *, pretrained: bool = True, without: Sequence[str] = ()) -> Checkpoint:
        levels = levels_for(np.concatenate([sample.boxes for sample in self.train]))
        spec = spec_named(name).lacking(without).fitted(levels)
        if any(sample.outlines for sample in self.train):
            spec = spec.with_masks()
        torch.manual_seed(self.options.seed)
        sizes, pretrained = [sample.size for sample in self.train], pretrained and self.options.pretrained
        return Checkpoint.fresh(name, spec, self.dataset.classes, sizes, pretrained, golden=self.golden, **self.framing)


def _framing_for(train: Sequence[Sample], golden: bool, format: str) -> dict[str, Any]:
    return {
        "channels": 1 if all(signature.grey for signature in signatures_of(train)) else 3,
        "scale": scale_for(train),
        "aligns": golden and format != "deeppcb",  # Whose pairs come aligned.
    }
