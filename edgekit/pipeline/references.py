"""The good pictures that an anomaly model carries: to compare with, and to find its region by."""

from collections.abc import Sequence
from statistics import median

from edgekit.core.images import packed, unpacked
from edgekit.core.listing import some_of
from edgekit.core.manifest import Preprocessing, StoredRegion
from edgekit.core.picture_stats import measure
from edgekit.data import Sample
from edgekit.inspection.picture_checks import unlike_cells
from edgekit.runtime.preprocess import Preprocessor, Unmatched
from edgekit.runtime.region import BoardRegion

MAX_REFERENCES = 16
GLANCES = 16
COPY_SHARE = 0.002  # Of a usual picture's cells, that may be unlike its reference. Mounted parts make it far more.


def find_references(samples: Sequence[Sample], preprocessing: Preprocessing) -> dict[Sample, str]:
    """Return the first picture of each board, encoded for a manifest; or none, if they are too many or do not align."""
    preprocessor, references = Preprocessor.of(preprocessing), dict[Sample, str]()
    for sample in samples:
        if references and _matches(preprocessor, sample):
            continue
        references[sample] = packed(preprocessor.pixels(sample.image))
        preprocessor.add_reference(unpacked(references[sample], preprocessor.channels))
        if len(references) > MAX_REFERENCES or not _matches(preprocessor, sample):
            return {}
    return references


def are_copies(samples: Sequence[Sample], preprocessing: Preprocessing) -> bool:
    """Return whether the pictures hardly differ from their references, as printed boards do."""
    preprocessor, channels = Preprocessor.of(preprocessing), preprocessing.channels
    pairs = (preprocessor(sample.image).pixels for sample in samples[1 :: 1 + len(samples) // GLANCES])
    unlike = (unlike_cells(measure(pair[..., :channels].copy()).blocks, pair[..., channels:].copy()) for pair in pairs)
    return median(cells.mean() for cells in unlike) <= COPY_SHARE


def with_region(
    preprocessing: Preprocessing, samples: Sequence[Sample], region: BoardRegion
) -> tuple[Preprocessing, list[str]]:
    """Return the preprocessing with a region that was drawn on the first picture by name, and any warning."""
    first = min(samples, key=lambda sample: sample.image)
    picture, mask = Preprocessor.of(preprocessing).pixels(first.image), region.mask(first.size, preprocessing.scale)
    stored = StoredRegion(picture=packed(picture), mask=packed(mask[..., None]), follows=True)
    following = preprocessing.model_copy(update={"region": stored})
    preprocessor = Preprocessor.of(following)
    if not (lost := [sample.image for sample in samples if not _matches(preprocessor, sample)]):
        return following, []
    warning = (
        f"the board of {first.image} cannot be found in {len(lost)} pictures ({some_of(lost)}), so the region stays in "
        "one place and does not follow the board. Make it large enough to hold the board wherever that lies"
    )
    return preprocessing.model_copy(update={"region": stored.model_copy(update={"follows": False})}), [warning]


def _matches(preprocessor: Preprocessor, sample: Sample) -> bool:
    try:
        preprocessor(sample.image)
    except Unmatched:
        return False
    return True
