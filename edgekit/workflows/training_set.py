"""A dataset made ready to train on, and fresh models that suit it."""

from collections import Counter
from collections.abc import Sequence
from statistics import median_high

import numpy as np
import torch

from edgekit.checkpoint import Checkpoint, spec_named
from edgekit.core.console import say
from edgekit.core.errors import EdgekitError
from edgekit.core.manifest import Architecture, Manifest, Preprocessing, Symmetry
from edgekit.data import DataLike, open_dataset
from edgekit.data.checks import decode_all, warnings_for
from edgekit.data.golden import with_golden
from edgekit.nn.assign import IGNORE
from edgekit.nn.levels import levels_for
from edgekit.train.crops import Canvas, Crops, ImageCache
from edgekit.workflows.options import Options


class TrainingSet:
    """Opening one finds every fault in the data, before any training.

    like: a model whose classes, channels, golden boards and symmetry must be kept.
    hold_out: whether to take validation images from training if there are none.
    """

    def __init__(self, data: DataLike, options: Options, like: Manifest | None = None, hold_out: bool = True) -> None:
        dataset = open_dataset(data)
        self.options = options
        self.warnings = warnings_for(dataset)
        self.golden = like.preprocessing.golden if like else options.with_golden
        if like:
            dataset = dataset.for_classes(like.classes, like.architecture.name)
            if options.with_golden and not self.golden:
                raise EdgekitError(f"{like.architecture.name} was trained without golden boards; drop --with-golden")
        dataset = with_golden(dataset) if self.golden else dataset
        self.dataset = dataset.with_validation() if hold_out else dataset
        self.train = self.dataset.split("train")
        self.validation = self.dataset.split("val") if "val" in self.dataset.splits else []
        grey = dict(zip(self.dataset.samples, decode_all(self.dataset.samples), strict=True))
        self.channels = like.preprocessing.channels if like else 1 if all(map(grey.get, self.train)) else 3
        known = like.symmetry if like else Symmetry()
        self.symmetry = Symmetry(mirror=options.mirror and known.mirror, turn=options.turn and known.turn)
        self.fingerprint = self.dataset.fingerprint()
        self._images = ImageCache(self.channels)
        for warning in self.warnings:
            say(f"warning: {warning}")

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
        planes, classes = self.channels * (1 + self.golden), self.dataset.classes
        model = spec.build(planes, len(classes), pretrained=pretrained and self.options.pretrained)
        widths, heights = zip(*(sample.size for sample in self.train), strict=True)
        manifest = Manifest(
            architecture=Architecture(name=name, family=spec.family, spec=spec.model_dump(mode="json")),
            classes=classes,
            preprocessing=Preprocessing(
                channels=self.channels,
                golden=self.golden,
                multiple=model.multiple,
                usual_size=(median_high(widths), median_high(heights)),
                largest_size=(max(widths), max(heights)),
            ),
        )
        return Checkpoint(model.eval(), manifest)
