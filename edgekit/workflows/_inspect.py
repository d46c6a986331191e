"""`inspect`."""

import os
import threading
from collections.abc import Generator, Iterable, Iterator
from pathlib import Path

from edgekit.core.console import ProgressCallback
from edgekit.core.errors import EdgekitError
from edgekit.core.files import PathLike
from edgekit.core.images import ImageLike, as_many
from edgekit.inspection.regions import Region
from edgekit.line import sources
from edgekit.line.camera_feed import CameraFeed
from edgekit.line.journal import InspectionRow
from edgekit.line.judge import Setup
from edgekit.line.records import KEEP_PASSED, Keeping
from edgekit.line.station import Station
from edgekit.runtime.region import RegionLike


def inspect(
    model: PathLike,
    images: ImageLike | Iterable[ImageLike],
    *,
    golden: ImageLike | None = None,
    scale: float | None = None,
    bit_depth: int | None = None,
    ignore: Iterable[Region] = (),
    region: RegionLike | None = None,
    parts: PathLike | None = None,
    anomaly: PathLike | None = None,
    out: PathLike | None = None,
    keep_passed: float = KEEP_PASSED,
    max_gb: float | None = None,
    video: bool = False,
    every: float | None = None,
    threads: int | None = None,
    runtime: str | None = None,
    progress: ProgressCallback | None = None,
) -> list[InspectionRow]:
    """Return one row per board, in the order given and a folder's files by name. Options are `inspect_each`'s."""
    return list(
        inspect_each(
            model,
            images,
            golden=golden,
            scale=scale,
            bit_depth=bit_depth,
            ignore=ignore,
            region=region,
            parts=parts,
            anomaly=anomaly,
            out=out,
            keep_passed=keep_passed,
            max_gb=max_gb,
            video=video,
            every=every,
            threads=threads,
            runtime=runtime,
            progress=progress,
        )
    )


def inspect_each(
    model: PathLike,
    images: ImageLike | Iterable[ImageLike],
    *,
    golden: ImageLike | None = None,
    scale: float | None = None,
    bit_depth: int | None = None,
    ignore: Iterable[Region] = (),
    region: RegionLike | None = None,
    parts: PathLike | None = None,
    anomaly: PathLike | None = None,
    out: PathLike | None = None,
    keep_passed: float = KEEP_PASSED,
    max_gb: float | None = None,
    video: bool = False,
    every: float | None = None,
    threads: int | None = None,
    runtime: str | None = None,
    progress: ProgressCallback | None = None,
    watch: bool = False,
    stop: threading.Event | None = None,
) -> Generator[InspectionRow, None, None]:
    """Yield each board's row before asking for the next image, with the model loaded once.

    images: images and folders. An iterator is taken for a live camera, so a repeated picture gets no PASS.
    region, parts: as for `Inspector`.
    anomaly: a model from `anomaly`, whose regions are added as "unknown".
    out: a folder for the results as JSON Lines and CSV, annotated images, and the findings as COCO. A board that is
        recorded there already, with the very same picture and options, is not judged again.
    keep_passed: the share of the passed boards whose pictures are kept there.
    max_gb: the size beyond which the oldest records are deleted.
    video, every: take `images` for a video file or a camera's number, such as "0", and judge a frame every so many
        seconds. By default, every frame is judged.
    watch: take `images` for a hot folder, and wait for its pictures.
    stop: ends `video` and `watch` when it is set.
    """
    sources.check_every(every, video)
    setup = Setup(model, anomaly, golden, scale, bit_depth, list(ignore), region, parts, threads, runtime)
    keeping, stop = Keeping.checked(keep_passed=keep_passed, max_gb=max_gb), stop or threading.Event()
    places = as_many(images)
    if watch and video:
        raise EdgekitError("give --watch or --video, and not both")
    source = _only_path(places, "--watch" if watch else "--video") if watch or video else None
    with Station(setup, out, keeping) as station:
        if not source and not isinstance(places, Iterator | CameraFeed):
            yield from sources.from_lot(station, places, progress)
            return
        station.recall_drift()
        if not source:
            yield from sources.from_stream(station, places)
        elif watch:
            yield from sources.from_hot_folder(station, source, stop)
        else:
            yield from sources.from_video(station, source, every, stop)


def _only_path(places: Iterable[ImageLike], option: str) -> Path:
    match places:
        case [str() | os.PathLike() as place]:
            return Path(place)
    raise EdgekitError(f"{option} takes one {'folder' if option == '--watch' else 'file or camera number'}")
