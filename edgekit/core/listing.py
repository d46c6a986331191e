"""The one rule by which every command lists a folder: all subfolders are read, and hidden entries are not data."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from edgekit.core.console import say
from edgekit.core.errors import EdgekitError
from edgekit.core.files import PathLike, as_paths
from edgekit.core.images import has_image_header

READABLE = ".bmp .dib .gif .jfif .jpe .jpeg .jpg .pbm .pgm .png .pnm .ppm .tif .tiff .webp"
# These count as images too, so that a board saved in one of them gets an error and is not left out.
UNREADABLE = ".arw .avif .cr2 .cr3 .dng .exr .heic .heif .jp2 .jxl .nef .orf .raf .raw .rw2 .tga"
IMAGE_SUFFIXES = frozenset(f"{READABLE} {UNREADABLE}".split())
TEXT_SUFFIXES = frozenset({".csv", ".ignore", ".json", ".jsonl", ".md", ".names", ".txt", ".xml", ".yaml", ".yml"})
SYSTEM_NAMES = frozenset({"__macosx", "__pycache__", "desktop.ini", "thumbs.db"})
RECORDS, REVIEWED = "results.jsonl", "reviewed"  # In a records folder.


def is_hidden(name: str) -> bool:
    """Dot files include the "._name.jpg" stubs that macOS leaves on shared drives."""
    return name.startswith(".") or name.lower() in SYSTEM_NAMES


def is_image(path: Path) -> bool:
    """Go by the extension, or by the content where the extension says nothing."""
    suffix = path.suffix.lower()
    return suffix in IMAGE_SUFFIXES or (suffix not in TEXT_SUFFIXES and has_image_header(path))


def is_records(folder: Path) -> bool:
    """Other programs write a results.jsonl too, so its first row is looked at."""
    with suppress(OSError), (folder / RECORDS).open("rb") as file:
        return b'"verdict": ' in file.readline(2**16)
    return False


def files_in(folder: Path, skipping: Iterable[PathLike | None] = ()) -> list[Path]:
    """Return the files in a folder and its subfolders, by name. A folder that cannot be read is an error.

    skipping: the command's own output folders, in case they lie inside this one.
    """
    return sorted(_walk(folder, frozenset(Path(each).resolve() for each in skipping if each) - {folder.resolve()}))


def images_in(folder: Path, skipping: Iterable[PathLike | None] = ()) -> list[Path]:
    """Return the images among `files_in`, and warn of the other files."""
    found = {path: is_image(path) for path in files_in(folder, skipping)}
    if others := [path for path, image in found.items() if not image and path.suffix != ".ignore"]:
        say(f"warning: files that are not images were left out: {some_of(others)}")
    return [path for path, image in found.items() if image]


def find_images(places: PathLike | Sequence[PathLike], skipping: Sequence[PathLike | None] = ()) -> list[Path]:
    """Return the files named, in order, with each folder replaced by its images."""
    found = []
    for place in as_paths(places):
        if not place.exists():
            raise EdgekitError(f"{place}: no such image or folder")
        images = images_in(place, skipping) if place.is_dir() else [place]
        if not images:
            raise EdgekitError(f"{place} holds no images")
        found += images
    return found


def some_of(paths: Sequence[Path]) -> str:
    first, *others = dict.fromkeys(paths)
    return f"{first} and {len(others)} more" if others else str(first)


def _walk(folder: Path, left_out: frozenset[Path]) -> Iterator[Path]:
    if (real := folder.resolve()) in left_out:  # Such as a link to a folder above, which would never end.
        return
    try:
        with os.scandir(folder) as scan:
            entries = [(entry.name, entry.is_dir()) for entry in scan if not is_hidden(entry.name)]
    except OSError as error:
        raise EdgekitError(f"cannot list {folder}: {error.strerror}") from error
    for name, is_folder in entries:
        yield from _walk(folder / name, left_out | {real}) if is_folder else [folder / name]
