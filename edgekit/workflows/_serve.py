"""`serve`."""

import os
import threading
from collections.abc import Iterable
from pathlib import Path

from edgekit.core.errors import EdgekitError, needs_extra
from edgekit.core.files import PathLike
from edgekit.core.images import ImageLike
from edgekit.inspection.regions import Region
from edgekit.line import sources
from edgekit.line.judge import Setup
from edgekit.line.records import KEEP_PASSED, Keeping
from edgekit.line.station import Station
from edgekit.runtime.region import RegionLike

with needs_extra("serve"):
    from edgekit.line.service.server import listen, run_server


def serve(
    model: PathLike,
    *,
    out: PathLike = "records",
    host: str = "127.0.0.1",
    port: int = 8000,
    token: str | None = None,
    watch: PathLike | None = None,
    video: PathLike | int | None = None,
    every: float | None = None,
    golden: ImageLike | None = None,
    scale: float | None = None,
    bit_depth: int | None = None,
    ignore: Iterable[Region] = (),
    region: RegionLike | None = None,
    parts: PathLike | None = None,
    anomaly: PathLike | None = None,
    keep_passed: float = KEEP_PASSED,
    max_gb: float | None = None,
    threads: int | None = None,
    runtime: str | None = None,
    stop: threading.Event | None = None,
) -> None:
    """Judge boards that come over HTTP, and show the review page, until Ctrl-C or until `stop` is set.

    port: 0 takes any that is free.
    token: what every request must carry. By default, the environment's EDGEKIT_TOKEN.
    watch, video: a hot folder, or a video or camera, whose boards are judged too.
    The other options are `inspect_each`'s.
    """
    if watch is not None and video is not None:
        raise EdgekitError("give --watch or --video, and not both")
    sources.check_every(every, video is not None)
    token, stop = token or os.environ.get("EDGEKIT_TOKEN"), stop or threading.Event()
    setup = Setup(model, anomaly, golden, scale, bit_depth, list(ignore), region, parts, threads, runtime)
    keeping = Keeping.checked(keep_passed=keep_passed, max_gb=max_gb, draws=False)
    with listen(host, port, token) as listener, Station(setup, out, keeping) as station:
        station.judge.warm_up()
        station.recall_drift()
        answers = None
        if watch is not None:
            answers = sources.from_hot_folder(station, Path(watch), stop)
        elif video is not None:
            answers = sources.from_video(station, video, every, stop)
        run_server(station, listener, token, answers, stop)
