"""Output folders. The same job goes on where it stopped, and any other never overwrites it silently."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from edgekit.core.errors import EdgekitError, reading
from edgekit.core.files import read_text, write_json
from edgekit.core.manifest import BY_IMAGE
from edgekit.workflows.options import Options

JOB, LOCK = "job.json", ".lock"


def refuse_foreign(folder: Path, overwrite: bool) -> None:
    if folder.exists() and not folder.is_dir():
        raise EdgekitError(f"{folder} is a file; --out takes a folder")
    if not overwrite and not (folder / JOB).exists() and any(folder.glob("[!.]*")):
        raise EdgekitError(f"{folder} is not empty; choose another --out or pass --overwrite")


def group_to_resume(folder: Path, options: Options) -> Options:
    """Return the options with the grouping of the job that is in the folder, unless they name their own."""
    if options.group or options.overwrite or not (folder / JOB).exists():
        return options
    return options.model_copy(update={"group": _saved(folder)["group"]})


@contextmanager
def claim(folder: Path, job: dict[str, Any], products: Sequence[str], *, data: Path, overwrite: bool) -> Iterator[None]:
    """Make `folder` this job's, and keep other commands out of it meanwhile.

    products: the files that the job writes, as glob patterns. `overwrite` removes those, in order, and nothing else.
    """
    if folder.resolve().is_relative_to(data.resolve()):
        raise EdgekitError(f"{folder} is inside the dataset {data}, which is never written to; choose another --out")
    refuse_foreign(folder, overwrite)
    with reading(f"cannot write {folder}"):
        try:
            held = FileLock(folder / LOCK).acquire(blocking=False)  # The system frees it if the process is killed.
        except Timeout:
            raise EdgekitError(
                f"another command is working in {folder}; wait for it, or choose another --out"
            ) from None
    with held:
        _adopt(folder, job, products, overwrite)
        yield


def _adopt(folder: Path, job: dict[str, Any], products: Sequence[str], overwrite: bool) -> None:
    job = json.loads(json.dumps(job))
    if overwrite:
        for file in [file for pattern in products for file in folder.glob(pattern)]:
            file.unlink(missing_ok=True)
    elif (folder / JOB).exists():
        earlier, job = _saved(folder), {"group": BY_IMAGE} | job
        if changed := [key for key in earlier | job if earlier.get(key) != job.get(key)]:
            raise EdgekitError(
                f"{folder} holds a job that differs in {', '.join(changed)}. Repeat that command to resume it "
                f"(see {JOB}), choose another --out, or pass --overwrite"
            )
        return
    write_json(folder / JOB, job)


def _saved(folder: Path) -> dict[str, Any]:
    with reading(folder / JOB):
        return {"group": BY_IMAGE} | dict(json.loads(read_text(folder / JOB)))  # As 0.1.0 did, without saying so.
