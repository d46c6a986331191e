"""A folder of good boards, with some held out of training."""

from pathlib import Path

from edgekit.core.errors import EdgekitError
from edgekit.core.images import find_images
from edgekit.data.builder import some_of
from edgekit.data.dataset import Dataset, Sample
from edgekit.data.looks import boards_of, looks_of
from edgekit.data.tree import Tree

FEWEST = 5
HELD_OUT, MOST_HELD_OUT = 0.2, 100
SMALLEST_SIDE = 64


def open_good(folder: Path) -> Dataset:
    """Pictures are held out evenly from each board, and first from the boards that training then still has."""
    samples = [Sample.without_boxes(image) for image in _images_under(folder)]
    for sample in samples:
        if min(sample.size) < SMALLEST_SIDE:
            raise EdgekitError(
                f"{sample.image} is {sample.size[0]}×{sample.size[1]}; its sides must be at least {SMALLEST_SIDE}"
            )
    # A copy of a training image would set too low a threshold.
    samples = list({look.digest: sample for sample, look in zip(samples, looks_of(samples), strict=True)}.values())
    if len(samples) < FEWEST:
        raise EdgekitError(
            f"{folder} holds {len(samples)} different image(s). It takes at least {FEWEST} of good boards, since "
            "some are held out to set the threshold, and 20 are better"
        )
    by_board: dict[int, list[Sample]] = {}
    for sample, board in zip(samples, boards_of(samples), strict=True):
        by_board.setdefault(board, []).append(sample)
    count = min(MOST_HELD_OUT, round(HELD_OUT * len(samples)))
    spare = [sample for pictures in by_board.values() for sample in pictures[1:]]
    offered = spare if len(spare) >= count else samples
    held = [offered[int((place + 0.5) * len(offered) / count)] for place in range(count)]
    warnings = []
    if strangers := [sample.image for sample in held if sample not in spare]:
        warnings.append(
            f"the threshold rests on boards unlike any in training, so it may be too high: {some_of(strangers)}. "
            "Give several pictures of each board"
        )
    return Dataset("images", folder, (), {"train": [s for s in samples if s not in held], "val": held}, tuple(warnings))


def _images_under(folder: Path) -> list[Path]:
    return (Tree(folder).images if folder.is_dir() else []) or find_images(folder)
