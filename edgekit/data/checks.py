"""What can be wrong with a dataset whose labels all parse."""

from collections.abc import Iterator, Sequence
from itertools import combinations

from edgekit.core.listing import some_of
from edgekit.data.dataset import Dataset, Sample, box_counts
from edgekit.data.similarity import alike, signatures_of

RARE = 10  # Training boxes.


def warnings_for(dataset: Dataset) -> list[str]:
    """This decodes every image, if there are any."""
    warnings = list(dataset.warnings)
    for name, split in dataset.splits.items():
        if not any(len(sample.labels) for sample in split):
            warnings.append(f"the {name} split has no {'boxes' if split else 'images'}")
    if train := dataset.splits.get("train"):
        boxes = box_counts(train)
        counts = [(name, boxes[label]) for label, name in enumerate(dataset.classes)]
        if untaught := [name for name, count in counts if not count]:
            warnings.append(f"classes with no training boxes: {', '.join(untaught)}")
        if rare := [f"{name} ({count})" for name, count in counts if 0 < count < RARE]:
            warnings.append(f"rare classes, with fewer than {RARE} training boxes: {', '.join(rare)}")
    if not dataset.has_images:
        return [f"{dataset.root} holds no images, so only the labels were checked", *warnings]
    signatures_of(dataset.samples)
    for (first, ours), (second, theirs) in combinations(dataset.splits.items(), 2):
        warnings += _leaks(first, ours, second, theirs)
    return warnings


def _leaks(first: str, ours: Sequence[Sample], second: str, theirs: Sequence[Sample]) -> Iterator[str]:
    originals = {signature.digest: sample for sample, signature in zip(ours, signatures_of(ours), strict=True)}
    copies, twins = {}, {}
    for sample, signature, same in zip(theirs, signatures_of(theirs), alike(theirs, ours), strict=True):
        if signature.digest in originals:
            copies[sample.image] = originals[signature.digest].image
        elif same.any():
            twins[sample.image] = ours[int(same.argmax())].image
    for kind, pairs in (("duplicate images", copies), ("near-identical boards", twins)):
        if pairs:
            like = next(iter(pairs.values()))
            yield f"{kind} in both {first} and {second} flatter the score: {some_of(list(pairs))} (see {like})"
