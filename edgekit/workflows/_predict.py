"""`predict`."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from PIL import Image

from edgekit.core.console import say
from edgekit.core.errors import EdgekitError
from edgekit.core.files import PathLike, read_bytes, refuse_existing, write_atomically
from edgekit.core.images import encode_image, to_pixels
from edgekit.core.listing import find_images, some_of
from edgekit.data.golden import GoldenBoards
from edgekit.loading import load_for_many
from edgekit.report.pictures import annotated


def predict(
    model: PathLike,
    images: PathLike | Sequence[PathLike],
    *,
    golden: PathLike | None = None,
    min_score: float | None = None,
    scale: float | None = None,
    threads: int | None = None,
    runtime: str | None = None,
    draw: PathLike | None = None,
    heat_maps: PathLike | None = None,
    overwrite: bool = False,
) -> list[dict[str, Any]]:
    """Return one row per image, in the order given and a folder's files by name.

    scale: how many times as large things appear as in the training images.
    draw: a folder for copies of the images with their detections drawn on.
    heat_maps: a folder for pictures of where the model sees each class.
    """
    paths = find_images(images)
    boards = None if golden is None else GoldenBoards(Path(golden))
    if boards:
        paths = [path for path in paths if not boards.holds(path)] or paths
    goldens = {path: boards.match(path) if boards else None for path in paths}
    pictures = _picture_files(paths, Path(draw), ".png") if draw else {}
    sheets = _picture_files(paths, Path(heat_maps), ".heat.png") if heat_maps else {}

    doubts: dict[Path, str] = {}

    def row_of(path: Path) -> dict[str, Any]:
        frame = predictor.read(path, goldens[path])
        outputs = predictor.run(frame)
        found = predictor.finish(outputs, frame.size, min_score=min_score)
        if scale is None and (doubt := predictor.scale_doubt(frame.size)):
            doubts[path] = doubt
        if pictures:
            _save(annotated(path, found), pictures[path], overwrite)
        if sheets:
            from edgekit.report.heat import heat_sheet  # Matplotlib is slow to import.

            sheet = heat_sheet(
                to_pixels(path, 1), outputs[0], outputs[1], predictor.classes, predictor.manifest.anomaly
            )
            _save(sheet, sheets[path], overwrite)
        return {"image": str(path), "detections": found.to_json()}

    with load_for_many(model, len(paths), threads=threads, runtime=runtime) as predictor:
        rows = predictor.at_scale(1 if scale is None else scale).map(row_of, paths, "predicting")
    if doubts:
        say(f"warning: {some_of(sorted(doubts))}: {doubts[min(doubts)]}")
    return rows


def _save(picture: Image.Image, file: Path, overwrite: bool) -> None:
    """A file that is the same already is no obstacle, so that an interrupted command can be given again."""
    content = encode_image(picture, compress_level=1)
    if not (file.is_file() and read_bytes(file) == content):
        refuse_existing(file, overwrite)
        write_atomically(file, content)


def _picture_files(images: Sequence[Path], folder: Path, suffix: str) -> dict[Path, Path]:
    files = {image: folder / f"{image.name}{suffix}" for image in images}
    for file, count in Counter(files.values()).items():
        if count > 1:
            raise EdgekitError(f"{count} images would be drawn to {file}; predict their folders one at a time")
    return files
