"""`bench`."""

from collections.abc import Sequence
from typing import Any

from edgekit.bench.measure import Plan, measure
from edgekit.bench.results import read_rows
from edgekit.core.errors import EdgekitError, unknown
from edgekit.core.files import PathLike, as_paths, refuse_existing, write_atomically
from edgekit.core.images import SizeLike, as_size
from edgekit.report.bench_report import WRITERS


def bench(
    models: PathLike | Sequence[PathLike],
    *,
    size: SizeLike | list[SizeLike] | None = None,
    batch: int | Sequence[int] = 1,
    out: PathLike | Sequence[PathLike] = (),
    overwrite: bool = False,
    **plan: Any,
) -> list[dict[str, Any]]:
    """Return a row per model, size and batch. The rows of a `.json` from an earlier `bench` are merged in.

    out: files to write, each in the format that its extension names.
    plan: `threads`, `runtime`, `seconds`, `sustain`, `memory` and `image`, as on the command line.
    """
    paths, files = as_paths(models), as_paths(out)
    for file in files:
        if file.suffix.lower() not in WRITERS:
            raise unknown(f"format of {file}:", file.suffix, WRITERS)
        refuse_existing(file, overwrite)
    sizes = [] if size is None else size if isinstance(size, list) else [size]
    batches = [batch] if isinstance(batch, int) else batch
    checked = Plan.checked(sizes=[as_size(each) for each in sizes], batches=batches, **plan)

    saved = {path: read_rows(path) for path in paths if path.suffix.lower() == ".json"}
    fresh = [path for path in paths if path not in saved]
    measured = iter(measure(fresh, checked) if fresh else [])
    rows = [row.model_dump(mode="json") for path in paths for row in (saved[path] if path in saved else next(measured))]
    if not rows:
        raise EdgekitError("there is nothing to benchmark; name a model")
    for file in files:
        write_atomically(file, WRITERS[file.suffix.lower()](rows))
    return rows
