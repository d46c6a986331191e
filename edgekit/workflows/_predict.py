"""`predict`."""

import os
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple, TypedDict

from PIL import Image

from edgekit.core.boxes import DetectionRow
from edgekit.core.console import ProgressCallback, reporting_to, say
from edgekit.core.drawing import annotated
from edgekit.core.errors import EdgekitError
from edgekit.core.files import PathLike, read_bytes, refuse_existing, write_atomically
from edgekit.core.images import ImageLike, as_many, check_image_type, encode_image, name_of, to_pixels
from edgekit.core.listing import find_images, some_of
from edgekit.inspection.golden_lookup import GoldenLookup
from edgekit.loading import load_for_many


class PredictionRow(TypedDict):
    image: str
    detections: list[DetectionRow]


class _Input(NamedTuple):
    image: ImageLike
    name: Path  # For its pictures, within an output folder.


def predict(
    model: PathLike,
    images: ImageLike | Iterable[ImageLike],
    *,
    golden: ImageLike | None = None,
    min_score: float | None = None,
    scale: float | None = None,
    bit_depth: int | None = None,
    threads: int | None = None,
    runtime: str | None = None,
    draw: PathLike | None = None,
    heat_maps: PathLike | None = None,
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
) -> list[PredictionRow]:
    """Return one row per image, in the order given and a folder's files by name.

    scale: how many times as large things appear as in the training images.
    draw: a folder for copies of the images with their detections drawn on.
    heat_maps: a folder for pictures of where the model sees each class.
    """
    goldens, inputs = GoldenLookup(golden), []
    for number, place in enumerate(as_many(images), start=1):
        check_image_type(place)
        if isinstance(place, str | os.PathLike):
            files = goldens.boards_among(find_images(place, skipping=[draw, heat_maps]), Path(place))
            inputs += [
                _Input(file, Path(file.name) if file == Path(place) else file.relative_to(place)) for file in files
            ]
        else:
            inputs.append(_Input(place, Path(f"image-{number}")))
    pairs = [(each, goldens.match(each.image)) for each in inputs]
    for name, count in Counter(each.name for each in inputs if draw or heat_maps).items():
        if count > 1:
            raise EdgekitError(
                f"{count} images share the name {name}, so their saved pictures would clash; "
                "give their folders one at a time"
            )
    doubts: dict[str, str] = {}

    def row_of(pair: tuple[_Input, ImageLike | None]) -> PredictionRow:
        (image, name), own_golden = pair
        frame = predictor.read(image, own_golden)
        outputs = predictor.run(frame)
        found = predictor.finish(outputs, frame.size, min_score=min_score)
        if scale is None and (doubt := predictor.scale_doubt(frame.size)):
            doubts[name_of(image)] = doubt
        if draw:
            _save(annotated(image, found), Path(draw, f"{name}.png"), overwrite)
        if heat_maps:
            from edgekit.report.heat import heat_sheet  # Matplotlib is slow to import.

            sheet = heat_sheet(
                to_pixels(image, 3), outputs[0], outputs[1], predictor.classes, predictor.manifest.anomaly
            )
            _save(sheet, Path(heat_maps, f"{name}.heat.png"), overwrite)
        return {"image": name_of(image), "detections": found.to_json()}

    with reporting_to(progress), load_for_many(model, len(inputs), threads=threads, runtime=runtime) as loaded:
        predictor = loaded.for_camera(scale, bit_depth)
        rows = predictor.map(row_of, pairs, "predicting")
    if doubts:
        say(f"warning: {some_of(sorted(map(Path, doubts)))}: {doubts[min(doubts)]}")
    return rows


def _save(picture: Image.Image, file: Path, overwrite: bool) -> None:
    """A file that is the same already is no obstacle, so that an interrupted command can be given again."""
    content = encode_image(picture, compress_level=1)
    if not (file.is_file() and read_bytes(file) == content):
        refuse_existing(file, overwrite)
        write_atomically(file, content)
