"""Reading text, hashing, and writing so that no half-written file is taken for a whole one."""

import hashlib
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

from edgekit.core.errors import EdgekitError, reading
from edgekit.core.limits import MAX_FILE_BYTES, MAX_TEXT_BYTES

PathLike = str | os.PathLike[str]
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def as_paths(given: PathLike | Sequence[PathLike]) -> list[Path]:
    return [Path(given)] if isinstance(given, str | os.PathLike) else [Path(each) for each in given]


def read_text(path: Path) -> str:
    with reading(path):
        return _within(path, MAX_TEXT_BYTES).read_text(encoding="utf-8-sig")


def read_bytes(path: Path) -> bytes:
    with reading(path), open_bytes(path) as file:
        return file.read()


def open_bytes(path: Path, most: int = MAX_FILE_BYTES) -> BinaryIO:
    with reading(path):
        return _within(path, most).open("rb")


def _within(path: Path, most: int) -> Path:
    size = path.stat().st_size
    if not path.is_file():  # A pipe or a device might never end.
        raise ValueError("it is not a file")
    if size > most:
        raise ValueError(f"it has {size >> 20:,} MiB, and the limit is {most >> 20:,}")
    return path


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def write_atomically(path: Path, content: bytes | str) -> None:
    partial = path.with_name(f".{path.name}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise EdgekitError(f"cannot write {path}: {error.strerror}") from error
    finally:
        if partial.exists():
            partial.unlink()


def write_json(path: Path, value: object) -> None:
    write_atomically(path, json.dumps(value, indent=2, ensure_ascii=False) + "\n")


def as_cell(value: object) -> object:
    """Keep a spreadsheet from running a name as a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(FORMULA_STARTS) else value


def refuse_existing(path: Path, overwrite: bool) -> None:
    if path.is_dir():
        raise EdgekitError(f"{path} is a folder; name a file to write")
    if path.exists() and not overwrite:
        raise EdgekitError(f"{path} already exists; choose another name or pass --overwrite")
