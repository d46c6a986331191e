"""`inspect`."""

import os
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path

import numpy as np
from PIL import Image

from edgekit.core.console import ProgressCallback, report_to
from edgekit.core.errors import EdgekitError
from edgekit.core.files import PathLike, read_bytes, sha256
from edgekit.core.images import ImageBytes, ImageLike, as_file, as_many, check_image_type, name_of
from edgekit.core.listing import find_images
from edgekit.inspection.camera_feed import CameraFeed
from edgekit.inspection.inspector import Inspection, Inspector
from edgekit.inspection.regions import Region, regions_beside
from edgekit.loading import load
from edgekit.report.records import InspectionRow, Records
from edgekit.runtime.predictor import Predictor
from edgekit.runtime.region import RegionLike

FROZEN = "the picture is exactly the same as the previous board's, so the camera may be frozen"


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
    threads: int | None = None,
    runtime: str | None = None,
    progress: ProgressCallback | None = None,
) -> Generator[InspectionRow, None, None]:
    """Yield each board's row before asking for the next image, with the model loaded once.

    images: images and folders. An iterator is taken for a live camera, so a repeated picture gets no PASS.
    region, parts: as for `Inspector`.
    anomaly: a model from `anomaly`, whose regions are added as "unknown".
    out: a folder for the results as JSON Lines and CSV, annotated images, and the findings as COCO. A board that is
        recorded there already, with the very same picture and options, is not judged again.
    """
    ignore, places = list(ignore), as_many(images)
    live = isinstance(places, Iterator | CameraFeed)
    with ExitStack() as stack:
        predictor = stack.enter_context(load(model, threads=threads, runtime=runtime))
        second = stack.enter_context(load(anomaly, threads=threads, runtime=runtime)) if anomaly else None
        inspector = Inspector(
            predictor,
            golden,
            scale=scale,
            bit_depth=bit_depth,
            ignore=ignore,
            region=region,
            parts=parts,
            anomaly=second,
        )
        models = {"model_sha256": _digest(Path(model), predictor)}
        models |= {"anomaly_sha256": _digest(Path(anomaly), second)} if anomaly and second else {}
        records = stack.enter_context(Records(Path(out), inspector.classes, models)) if out else None
        recorded = {row["image"]: row for row in records.earlier()} if records and not live else {}
        feed = places if isinstance(places, CameraFeed) else None
        boards = feed or (board for place in places for board in _boards_at(place, inspector, out))
        # A checkpoint's digest covers only its weights.
        options = [scale, bit_depth, ignore, inspector.region and inspector.region.digest, inspector.parts]
        settings = sha256(repr([*options, *(each.manifest for each in inspector.models)]).encode())
        previous = None
        for image in boards if live else report_to(progress, list(boards), "inspecting"):
            picture, inputs = None, None
            try:
                picture = feed.read(str(image)) if feed else _snapshot(image)
                inputs = _inputs_digest(picture, inspector, settings) if records else None
                earlier = recorded.pop(name_of(image), None)
                if earlier and earlier["verdict"] != "ERROR" and earlier.get("inputs_sha256") == inputs:
                    yield earlier
                    continue
                result = inspector.inspect(picture)
                if feed:
                    feed.check_not_reused(str(image))
            except (EdgekitError, OSError) as error:
                result = Inspection("ERROR", str(error))
            if live and result.fingerprint is not None:
                result, previous = (
                    result.doubting(FROZEN) if result.fingerprint == previous else result,
                    result.fingerprint,
                )
            row: InspectionRow = {
                "image": name_of(image),
                "verdict": result.verdict,
                "reason": result.reason,
                "detections": result.found.to_json() if result.found else [],
                "score": result.score and round(result.score, 4),
                "ms": round(result.ms, 1),
                "time": datetime.now().astimezone().isoformat(timespec="milliseconds"),
                **models,  # type: ignore[typeddict-item]
                "inputs_sha256": inputs,
            }
            if result.parts:
                row["parts"] = result.parts
            if records:
                records.add(row, picture, result)
            yield row


def _snapshot(image: ImageLike) -> ImageLike:
    """A file is read once, so that its verdict, its hash and its record are all of the same picture."""
    if not isinstance(image, str | os.PathLike):
        return image
    if os.path.isdir(image):  # noqa: PTH112 - Path.is_dir raises for a name that is too long.
        find_images(image)  # Says why it stands for no boards.
    return ImageBytes.read(image)


def _content(image: ImageLike) -> bytes:
    return np.asarray(image).tobytes() if isinstance(image, np.ndarray | Image.Image) else as_file(image)


def _inputs_digest(picture: ImageLike, inspector: Inspector, settings: str) -> str:
    """Hash all that a verdict depends on, apart from the models. Names and times of files prove nothing."""
    parts = [_content(picture), settings.encode()]
    if (golden := inspector.goldens.match(picture)) is not None:
        parts.append(_content(golden))
    if isinstance(golden, Path):
        parts.append(regions_beside(golden).tobytes())
    return sha256("".join(map(sha256, parts)).encode())


def _digest(path: Path, model: Predictor) -> str:
    return model.manifest.weights_sha256 if path.is_dir() else sha256(read_bytes(path))


def _boards_at(place: ImageLike, inspector: Inspector, out: PathLike | None) -> Sequence[ImageLike]:
    """A place with no boards stands for itself, and so gets its own ERROR."""
    check_image_type(place)
    if not isinstance(place, str | os.PathLike):
        return [place]
    try:
        return inspector.goldens.boards_among(find_images(place, skipping=[out]), Path(place))
    except (EdgekitError, OSError, ValueError):
        return [place]
