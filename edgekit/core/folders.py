"""Output folders. The same job goes on where it stopped, and any other never overwrites it silently."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from edgekit.core.errors import EdgekitError, reading
from edgekit.core.files import read_text, write_json
from edgekit.core.manifest import BY_IMAGE

JOB, LOCK = "job.json", ".lock"


def refuse_foreign(folder: Path, overwrite: bool) -> None:
    if folder.exists() and not folder.is_dir():
        raise EdgekitError(f"{folder} is a file; --out takes a folder")
    if not overwrite and not command_in(folder) and any(folder.glob("[!.]*")):
        raise EdgekitError(f"{folder} is not empty; choose another --out, or pass --overwrite to add to its files")


def command_in(folder: Path) -> str | None:
    """Return the edgekit command that made a folder, if one did. Other programs write a job.json too."""
    try:
        command = saved_job(folder).get("command")
    except EdgekitError:
        return None
    return command if isinstance(command, str) and command.isidentifier() else None


def saved_job(folder: Path) -> dict[str, Any]:
    # 0.1.0 held out by image, without saying so.
    return {"group": BY_IMAGE} | _read(folder / JOB) if (folder / JOB).exists() else {}


@contextmanager
def output_folder(
    folder: Path,
    job: dict[str, Any],
    products: Sequence[str],
    *,
    data: Path,
    overwrite: bool,
    stale: Callable[[Sequence[str]], Sequence[str]] | None = None,
) -> Iterator[None]:
    """Make `folder` this job's, and keep other commands out of it meanwhile.

    products: the files that the job writes, as glob patterns. `overwrite` removes those, in order, and nothing else.
    stale: gives the products to remove for some changed settings. Without it, a change is refused.
    """
    if folder.resolve().is_relative_to(data.resolve()):
        raise EdgekitError(f"{folder} is inside the dataset {data}, which is never written to; choose another --out")
    refuse_foreign(folder, overwrite)
    with locked(folder):
        owner = command_in(folder)
        if not owner and (theirs := _matching(folder, [*products, JOB])):
            raise EdgekitError(
                f"edgekit has no record of writing {theirs[0]} and will not replace it; choose another --out"
            )
        if owner not in (None, job["command"]) and not overwrite:
            raise EdgekitError(f"{folder} holds the results of edgekit {owner}; choose another --out")
        resuming = owner and not overwrite
        changed = _differences(saved_job(folder), {"group": BY_IMAGE} | job) if resuming else []
        if changed and not stale:
            redo = (
                "--overwrite, or --update to redo only the affected stages"
                if job["command"] == "run"
                else "--overwrite"
            )
            raise EdgekitError(
                f"{folder} holds a job that differs in {', '.join(changed)}. Repeat that command to resume it "
                f"(see {JOB}), choose another --out, or pass {redo}"
            )
        if changed or not resuming:
            remove(folder, stale(changed) if changed and stale else products if overwrite else ())
            write_json(folder / JOB, job)
        yield


def remove(folder: Path, patterns: Sequence[str]) -> None:
    for file in _matching(folder, patterns):
        file.unlink(missing_ok=True)


def _matching(folder: Path, patterns: Sequence[str]) -> list[Path]:
    return [file for pattern in patterns for file in folder.glob(pattern)]


def locked(folder: Path) -> AbstractContextManager[object]:
    """The system frees the lock if the process is killed."""
    with reading(f"cannot write {folder}"):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            return FileLock(folder / LOCK, thread_local=False).acquire(blocking=False)
        except Timeout:
            raise EdgekitError(f"another command is working in {folder}; wait, or choose another --out") from None


def _differences(earlier: dict[str, Any], job: dict[str, Any]) -> list[str]:
    job = json.loads(json.dumps(job))
    return [key for key in earlier | job if earlier.get(key) != job.get(key)]


def _read(file: Path) -> dict[str, Any]:
    with reading(file):
        return dict(json.loads(read_text(file)))
