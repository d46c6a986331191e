"""What can be wrong with a dataset whose labels all parse."""

from collections.abc import Iterator, Sequence
from itertools import combinations

from edgekit.core.listing import some_of
from edgekit.data.dataset import Dataset, Sample, box_counts
from edgekit.data.similarity import alike, signatures_of

FEW_BOXES = 10


def warnings_for(dataset: Dataset) -> list[str]:
    """Return everything that looks wrong. This decodes every image."""
    warnings = list(dataset.warnings)
    warnings += [dataset.no_boxes_message(name) for name, split in dataset.splits.items() if not box_counts(split)]
    if boxes := box_counts(dataset.splits.get("train", [])):
        counts = [(name, boxes[label]) for label, name in enumerate(dataset.classes)]
        if absent := ", ".join(name for name, count in counts if not count):
            warnings.append(f"these classes have no training boxes: {absent}. Label some, or a model cannot find them.")
        if rare := ", ".join(f"{name} ({count})" for name, count in counts if 0 < count < FEW_BOXES):
            warnings.append(f"these classes have fewer than {FEW_BOXES} training boxes: {rare}. Label more of them.")
    if not dataset.has_images:
        return [f"{dataset.root} holds no images, so only the labels were checked.", *warnings]
    signatures_of(dataset.samples)
    for (first, samples), (second, others) in combinations(dataset.splits.items(), 2):
        warnings += _leaks(first, samples, second, others)
    return warnings


def _leaks(first: str, samples: Sequence[Sample], second: str, others: Sequence[Sample]) -> Iterator[str]:
    originals = {signature.digest: sample for sample, signature in zip(samples, signatures_of(samples), strict=True)}
    copies, twins = {}, {}
    for sample, signature, same in zip(others, signatures_of(others), alike(others, samples), strict=True):
        if signature.digest in originals:
            copies[sample.image] = originals[signature.digest].image
        elif same.any():
            twins[sample.image] = samples[int(same.argmax())].image
    for kind, pairs in (("duplicate images", copies), ("near-identical boards", twins)):
        if pairs:
            yield (
                f"{kind} are in both {first} and {second}: {some_of(list(pairs))} "
                f"(compare with {next(iter(pairs.values()))}). "
                "Scores will look better than they are. Keep all images of a board in one split."
            )
