"""The models and options with which a station judges, and their loaded form."""

import weakref
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from edgekit.core.errors import EdgekitError
from edgekit.core.files import PathLike, read_bytes, sha256, stamp_of
from edgekit.core.images import ImageLike, as_file
from edgekit.inspection.inspector import Inspector
from edgekit.inspection.regions import Region, regions_beside
from edgekit.loading import load
from edgekit.runtime.predictor import Predictor
from edgekit.runtime.preprocess import Frame
from edgekit.runtime.region import RegionLike


class Setup(NamedTuple):
    """`Inspector` and `load` describe the fields."""

    model: PathLike
    anomaly: PathLike | None = None
    golden: ImageLike | None = None
    scale: float | None = None
    bit_depth: int | None = None
    ignore: Sequence[Region] = ()
    region: RegionLike | None = None
    parts: PathLike | None = None
    threads: int | None = None
    runtime: str | None = None


class Judge:
    """An `Inspector` with the hashes that say what it is. Its models are closed once no board is using them."""

    def __init__(self, setup: Setup) -> None:
        self.hashes: dict[str, str] = {}
        with ExitStack() as stack:
            model = stack.enter_context(self._load(Path(setup.model), setup, "model_sha256"))
            anomaly = setup.anomaly and stack.enter_context(self._load(Path(setup.anomaly), setup, "anomaly_sha256"))
            self.inspector = inspector = Inspector(
                model,
                setup.golden,
                scale=setup.scale,
                bit_depth=setup.bit_depth,
                ignore=setup.ignore,
                region=setup.region,
                parts=setup.parts,
                anomaly=anomaly or None,
            )
            self.close = weakref.finalize(self, stack.pop_all().close)
        self.manifest = model.manifest
        region = inspector.region and inspector.region.digest
        # A checkpoint's hash covers only its weights.
        manifests = [each.manifest for each in inspector.models]
        options = [setup.scale, setup.bit_depth, list(setup.ignore), region, inspector.parts, *manifests]
        self._settings = sha256(repr(options).encode())

    def warm_up(self) -> None:
        """Run each network once. That shows that it works, and spares the first board the slow first call."""
        for model in self.inspector.models:
            wanted = model.manifest.preprocessing
            size = wanted.usual_size
            model.finish(model.run(Frame(np.zeros((size[1], size[0], wanted.planes), np.uint8), size)), size, limit=1)

    def inputs_hash(self, picture: ImageLike) -> str:
        """Hash all that a verdict depends on, apart from the models. Names and times of files prove nothing."""
        parts = [_content(picture), self._settings.encode()]
        if (golden := self.inspector.goldens.match(picture)) is not None:
            parts.append(_content(golden))
        if isinstance(golden, Path):
            parts.append(regions_beside(golden).tobytes())
        return sha256("".join(map(sha256, parts)).encode())

    def _load(self, path: Path, setup: Setup, key: str) -> Predictor:
        stamp = stamp_of(path)
        model = load(path, threads=setup.threads, runtime=setup.runtime)
        self.hashes[key] = model.manifest.weights_sha256 if path.is_dir() else sha256(read_bytes(path))
        if stamp_of(path) != stamp:
            model.close()
            raise EdgekitError(f"{path} changed while it was being read; try again when it is whole")
        return model


def _content(image: ImageLike) -> bytes:
    return np.asarray(image).tobytes() if isinstance(image, np.ndarray | Image.Image) else as_file(image)
