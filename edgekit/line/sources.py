"""From the options that name a source of pictures to a station's answers."""

import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from edgekit.core.console import ProgressCallback, report_to
from edgekit.core.errors import EdgekitError
from edgekit.core.files import PathLike
from edgekit.core.images import ImageLike, check_image_type
from edgekit.core.listing import find_images
from edgekit.line.arrivals import Arrival
from edgekit.line.camera_feed import CameraFeed
from edgekit.line.hot_folder import HotFolder
from edgekit.line.journal import InspectionRow
from edgekit.line.station import Camera, Station

Answers = Iterator[InspectionRow]


def from_lot(station: Station, places: Iterable[ImageLike], progress: ProgressCallback | None) -> Answers:
    arrivals = [Arrival.of(board) for place in places for board in _boards_at(place, station)]
    for each in station.unless_recorded(report_to(progress, arrivals, "inspecting")):
        yield station.answer(each) if isinstance(each, Arrival) else each


def from_stream(station: Station, places: Iterable[ImageLike] | CameraFeed) -> Answers:
    if isinstance(places, CameraFeed):
        return _live(station, places.arrivals())
    return _live(station, (Arrival.of(board) for place in places for board in _boards_at(place, station)))


def from_hot_folder(station: Station, folder: Path, stop: threading.Event) -> Answers:
    """Boards that are recorded already get no answer, since they got one before."""
    watched = HotFolder(folder, _outputs(station), lambda image: station.judge.inspector.goldens.holds(image, folder))
    return _live(
        station, (each for each in station.unless_recorded(watched.arrivals(stop)) if isinstance(each, Arrival))
    )


def from_video(station: Station, source: PathLike | int, every: float | None, stop: threading.Event) -> Answers:
    from edgekit.line.video import Video

    return _live(station, Video(source, every).arrivals(stop))


def check_every(every: float | None, video: bool) -> None:
    if every is not None and not (video and every > 0):
        raise EdgekitError("--every goes with --video, and takes a number of seconds above 0")


def _live(station: Station, arrivals: Iterable[Arrival]) -> Answers:
    camera = Camera()
    return (station.answer(arrival, camera) for arrival in arrivals)


def _outputs(station: Station) -> list[Path]:
    return [station.records.folder] if station.records else []


def _boards_at(place: ImageLike, station: Station) -> Sequence[ImageLike]:
    """A place with no boards stands for itself, and so gets its own ERROR."""
    check_image_type(place)
    if not isinstance(place, str | os.PathLike):
        return [place]
    try:
        return station.judge.inspector.goldens.boards_among(find_images(place, _outputs(station)), Path(place))
    except (EdgekitError, OSError, ValueError):
        return [place]
