"""`inspect`."""

import os
from collections.abc import Generator, Iterable, Sized
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from typing import Any

from edgekit.core.errors import EdgekitError
from edgekit.core.files import PathLike, read_bytes, sha256
from edgekit.core.folders import unfinished
from edgekit.core.listing import images_in
from edgekit.data.golden import GoldenBoards
from edgekit.inspection.inspector import Inspector
from edgekit.inspection.regions import Region, ignore_file
from edgekit.loading import load
from edgekit.report.records import Records
from edgekit.runtime.predictor import Predictor


def inspect(model: PathLike, images: PathLike | Iterable[PathLike], **options: Any) -> list[dict[str, Any]]:
    """Return one row per board, in the order given and a folder's files by name. Options are `inspect_each`'s."""
    return list(inspect_each(model, images, **options))


def inspect_each(
    model: PathLike,
    images: PathLike | Iterable[PathLike],
    *,
    golden: PathLike | None = None,
    scale: float | None = None,
    ignore: Iterable[Region] = (),
    anomaly: PathLike | None = None,
    out: PathLike | None = None,
    threads: int | None = None,
    runtime: str | None = None,
) -> Generator[dict[str, Any], None, None]:
    """Yield each board's row before asking for the next path, with the model loaded once.

    anomaly: a model from `anomaly`, whose regions are added as "unknown".
    out: a new folder for the results as JSON Lines and CSV, annotated images, and the findings as COCO.
        An interrupted command goes on in it.
    """
    ignore = list(ignore)
    with ExitStack() as stack:
        predictor = stack.enter_context(load(model, threads=threads, runtime=runtime))
        second = stack.enter_context(load(anomaly, threads=threads, runtime=runtime)) if anomaly else None
        inspector = Inspector(predictor, golden, scale=scale, ignore=ignore, anomaly=second)
        digests = {"model_sha256": _digest(Path(model), predictor)}
        digests |= {"anomaly_sha256": _digest(Path(anomaly), second)} if anomaly and second else {}
        records, judged = None, {}
        if out:
            job = {"command": "inspect", **digests, "golden": str(golden), "scale": scale, "ignore": ignore}
            stack.enter_context(unfinished(Path(out), job))
            records = stack.enter_context(Records(Path(out), inspector.classes))
            judged = {row["image"]: row for row in records.earlier() if isinstance(images, Sized | os.PathLike)}
        for place in [images] if isinstance(images, str | os.PathLike) else images:
            for image in _boards_at(Path(place), inspector):
                if (earlier := judged.pop(str(image), None)) and _still_holds(earlier, inspector.golden):
                    yield earlier
                    continue
                result = inspector.inspect(image)
                when = datetime.now().astimezone().isoformat(timespec="milliseconds")
                row = {"image": str(image), **result.to_json(), "time": when, **digests}
                if records:  # Before the answer, after which a camera may write its next picture to this path.
                    records.add(row, result)
                yield row


def _still_holds(row: dict[str, Any], goldens: object) -> bool:
    """A file's change time, unlike its modification time, is not kept by copying an old picture over it."""
    image, read_at = Path(row["image"]), datetime.fromisoformat(row["time"]).timestamp() - row["ms"] / 1000
    if row["verdict"] == "ERROR":
        return False
    files = [image]
    try:
        if isinstance(goldens, GoldenBoards):
            golden = goldens.match(image)
            files += [golden, golden.parent]  # The folder changes when an ignore file is removed.
            files += filter(Path.exists, [ignore_file(golden)])
        return all(file.stat().st_ctime < read_at for file in files)
    except (OSError, EdgekitError):
        return False


def _digest(path: Path, model: Predictor) -> str:
    return model.manifest.weights_sha256 if path.is_dir() else sha256(read_bytes(path))


def _boards_at(place: Path, inspector: Inspector) -> list[Path]:
    """A place with no boards stands for itself, and so gets its own ERROR."""
    try:
        images = images_in(place)
    except (OSError, ValueError):
        return [place]
    goldens = inspector.golden if isinstance(inspector.golden, GoldenBoards) else None
    return [image for image in images if not (goldens and image.exists() and goldens.holds(image))] or images or [place]
