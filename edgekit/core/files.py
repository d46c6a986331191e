"""Reading text, hashing, and writing so that no half-written file is taken for a whole one."""

import hashlib
import json
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from edgekit.core.errors import EdgekitError, reading
from edgekit.core.limits import MAX_FILE_BYTES, MAX_TEXT_BYTES

PathLike = str | os.PathLike[str]
Stamp = tuple[int, int, int] | None  # A file's number, size and time, or None if it cannot be found.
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
        raise ValueError(f"it has {size >> 20:,} MiB, and the limit is {most >> 20:,} MiB")
    return path


def stamp_of(path: PathLike) -> Stamp:
    try:
        status = Path(path).stat()
    except (OSError, ValueError):
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def write_atomically(path: Path, content: bytes | str, *, flush: bool = True) -> None:
    """flush: wait for the disk, so that the file outlasts a power cut and not only a crash."""
    partial = path.with_name(f".{sha256(os.fsencode(path.name))[:16]}.partial")  # Its own name may be too long.
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            if flush:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise EdgekitError(f"cannot write {path}: {error.strerror}") from error
    finally:
        with suppress(OSError):
            partial.unlink()


def write_json(path: Path, value: object) -> None:
    # A file name that is not UTF-8 holds surrogates, whose backslash escapes are JSON's too.
    write_atomically(path, (json.dumps(value, indent=2, ensure_ascii=False) + "\n").encode(errors="backslashreplace"))


def printable(text: str) -> str:
    """Escape line breaks and control codes, so that a file's name cannot pass for another line of output."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def as_cell(value: object) -> object:
    """Keep a spreadsheet from running a name as a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(FORMULA_STARTS) else value


def refuse_existing(path: Path, overwrite: bool) -> None:
    if path.is_dir():
        raise EdgekitError(f"{path} is a folder; name a file to write")
    if path.exists() and not overwrite:
        raise EdgekitError(f"{path} already exists; choose another name or pass --overwrite")
