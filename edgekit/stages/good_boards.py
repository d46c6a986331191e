"""A folder of good boards made ready to train on: sorted by board, with some pictures held out."""

from collections.abc import Sequence
from pathlib import Path

from edgekit.core.errors import EdgekitError, reading
from edgekit.core.images import packed, to_pixels, unpacked
from edgekit.core.listing import find_images, some_of
from edgekit.data import Dataset, Sample
from edgekit.data.similarity import boards_of, signatures_of
from edgekit.data.tree import Tree
from edgekit.inspection.picture_checks import measure_board
from edgekit.runtime.preprocess import Preprocessor, Unmatched
from edgekit.train.images import ImageCache

FEWEST, SMALLEST_SIDE = 5, 64
HELD_OUT, MOST_HELD_OUT = 0.2, 100
MOST_REFERENCES = 16


class GoodBoards:
    """`references` holds the first picture of each board, if the boards are few and enough other pictures match them.

    compare: whether to look for those at all.
    """

    def __init__(self, folder: Path, compare: bool) -> None:
        samples = _different_pictures(folder)
        self.channels = 1 if all(signature.grey for signature in signatures_of(samples)) else 3
        for sample in samples:
            with reading(f"{sample.image} cannot be learned as a good board"):
                measure_board(to_pixels(sample.image, self.channels))
        count = min(MOST_HELD_OUT, round(HELD_OUT * len(samples)))
        firsts = self._first_pictures(samples) if compare else {}
        if len(samples) - len(firsts) <= count:
            firsts = {}
        self.references = tuple(firsts.values())
        self.images = ImageCache(
            Preprocessor(self.channels, references=[unpacked(r, self.channels) for r in self.references])
        )

        # Evenly from each board, and first from the boards that training then still has.
        boards = dict(zip(samples, boards_of(samples), strict=True))
        kept = set(firsts or {board: sample for sample, board in reversed(boards.items())}.values())
        spare = sorted((sample for sample in samples if sample not in kept), key=boards.__getitem__)
        offered = spare if len(spare) >= count else samples
        self.held_out = [offered[int((place + 0.5) * len(offered) / count)] for place in range(count)]
        self.train = [sample for sample in samples if sample not in self.held_out]
        self.fingerprint = Dataset("images", folder, (), {"train": samples}).fingerprint()
        strangers = [sample.image for sample in self.held_out if sample in kept]
        self.warning = strangers and (
            f"the threshold rests on boards unlike any in training, so it may be too high: {some_of(strangers)}. "
            "Give several pictures of each board"
        )

    def _first_pictures(self, samples: Sequence[Sample]) -> dict[Sample, str]:
        firsts: dict[Sample, str] = {}
        preprocessor = Preprocessor(self.channels)
        for sample in samples:
            if firsts and _matches(preprocessor, sample):
                continue
            firsts[sample] = packed(to_pixels(sample.image, self.channels))
            preprocessor.add_reference(unpacked(firsts[sample], self.channels))
            if len(firsts) > MOST_REFERENCES or not _matches(preprocessor, sample):
                return {}
        return firsts


def _matches(preprocessor: Preprocessor, sample: Sample) -> bool:
    try:
        preprocessor(sample.image)
    except Unmatched:
        return False
    return True


def _different_pictures(folder: Path) -> list[Sample]:
    samples = list(map(Sample.without_boxes, (Tree(folder).images if folder.is_dir() else []) or find_images(folder)))
    for sample in samples:
        if min(sample.size) < SMALLEST_SIDE:
            raise EdgekitError(f"{sample.image} is too small: its sides must be at least {SMALLEST_SIDE} pixels")
    # A copy of a training image would set too low a threshold.
    samples = list(
        {signature.digest: sample for sample, signature in zip(samples, signatures_of(samples), strict=True)}.values()
    )
    if len(samples) < FEWEST:
        raise EdgekitError(
            f"{folder} holds {len(samples)} different image(s). It takes at least {FEWEST} of good boards, since "
            "some are held out to set the threshold, and 20 are better"
        )
    return samples
