"""Output folders. The same job goes on where it stopped, and any other never overwrites it silently."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from edgekit.core.errors import EdgekitError, reading
from edgekit.core.files import read_text, write_json

JOB = "job.json"


def refuse_foreign(folder: Path, overwrite: bool) -> None:
    if folder.exists() and not folder.is_dir():
        raise EdgekitError(f"{folder} is a file; --out takes a folder")
    if not overwrite and not (folder / JOB).exists() and any(folder.glob("[!.]*")):
        raise EdgekitError(f"{folder} is not empty; choose another --out or pass --overwrite")


def claim(folder: Path, job: dict[str, Any], products: Sequence[str], *, data: Path, overwrite: bool) -> None:
    """Make `folder` this job's.

    products: the files that the job writes, as glob patterns. `overwrite` removes those and nothing else.
    """
    if folder.resolve().is_relative_to(data.resolve()):
        raise EdgekitError(f"{folder} is inside the dataset {data}, which is never written to; choose another --out")
    refuse_foreign(folder, overwrite)
    job = json.loads(json.dumps(job))
    if overwrite:
        for file in [file for pattern in products for file in folder.glob(pattern)]:
            file.unlink()
    elif (folder / JOB).exists():
        with reading(folder / JOB):
            earlier = dict(json.loads(read_text(folder / JOB)))
        if changed := [key for key in earlier | job if earlier.get(key) != job.get(key)]:
            raise EdgekitError(
                f"{folder} holds a job that differs in {', '.join(changed)}. Repeat that command to resume it "
                f"(see {JOB}), choose another --out, or pass --overwrite"
            )
        return
    write_json(folder / JOB, job)
