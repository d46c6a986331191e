"""The one way from an image file or array to the pixels that a model sees."""

import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from edgekit.core.errors import EdgekitError, reading
from edgekit.core.files import PathLike, as_paths

IMAGE_SUFFIXES = frozenset({".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"})
SIDEWAYS_ORIENTATIONS = (5, 6, 7, 8)

ImageLike = PathLike | np.ndarray
SizeLike = int | str | tuple[int, int]


def as_size(size: SizeLike) -> tuple[int, int]:
    """Return (width, height) for 640, "640", "1280x960" or (1280, 960)."""
    text = "x".join(map(str, size)) if isinstance(size, tuple) else str(size)
    if not (sides := re.fullmatch(r"([1-9]\d{0,4})(?:[x×]([1-9]\d{0,4}))?", text.lower())):
        raise EdgekitError(f"expected a size in pixels such as 640 or 1280x960, got {text!r}")
    return int(sides[1]), int(sides[2] or sides[1])


def is_image(path: Path) -> bool:
    # Dot files include the "._name.jpg" stubs that macOS leaves on shared drives.
    return path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".")


def images_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if is_image(path) and not path.is_dir())


def find_images(places: PathLike | Sequence[PathLike]) -> list[Path]:
    """Return the files named, in order, with each folder replaced by its images."""
    found = []
    for place in as_paths(places):
        if not place.exists():
            raise EdgekitError(f"{place}: no such image or folder")
        images = images_in(place) if place.is_dir() else [place]
        if not images:
            raise EdgekitError(f"{place} holds no images ({' '.join(sorted(IMAGE_SUFFIXES))})")
        found += images
    return found


def encode_image(image: Image.Image, format: str = "png", **options: Any) -> bytes:
    encoded = io.BytesIO()
    image.save(encoded, format, **options)
    return encoded.getvalue()


def image_size(path: Path) -> tuple[int, int]:
    """Return the upright (width, height) from the file's header."""
    with _opened(path) as image:
        # A PNG's getexif() decodes every pixel unless the header already held the tags.
        tagged = image.format != "PNG" or "exif" in image.info
        sideways = tagged and image.getexif().get(ExifTags.Base.Orientation) in SIDEWAYS_ORIENTATIONS
        # Pillow already reports a TIFF's size upright.
        return (image.height, image.width) if sideways and image.format != "TIFF" else image.size


def read_image(path: Path) -> np.ndarray:
    """Return upright uint8 pixels: (H, W, 1) if the file is grey, else (H, W, 3) RGB."""
    with _opened(path) as image:
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode == "F":
            raise ValueError("floating-point pixels have no known range; save it with 8 or 16 bits")
        if image.mode.startswith("I"):
            deep = np.asarray(image)
            bits = 12 if deep.max() < 4096 else 16  # Cameras keep 12-bit readings in 16-bit files.
            return np.atleast_3d((deep >> (bits - 8)).clip(0, 255).astype(np.uint8))
        return np.atleast_3d(np.asarray(image.convert("L" if image.mode in ("1", "L", "LA") else "RGB")))


def to_pixels(image: ImageLike, channels: int) -> np.ndarray:
    """Return a file or array as (H, W, channels) uint8."""
    pixels = _checked(image) if isinstance(image, np.ndarray) else read_image(Path(image))
    if pixels.shape[2] == channels:
        return pixels
    if channels == 3:
        return pixels.repeat(3, axis=2)
    return np.asarray(Image.fromarray(pixels).convert("L"))[..., None]


def model_input(image: ImageLike, golden: ImageLike | None, channels: int) -> np.ndarray:
    """Return the image's channels, followed by its golden board's if there is one."""
    pixels = to_pixels(image, channels)
    if golden is None:
        return pixels
    reference = to_pixels(golden, channels)
    if reference.shape != pixels.shape:
        sizes = [
            f"{'the array' if isinstance(source, np.ndarray) else source} is {each.shape[1]}×{each.shape[0]}"
            for source, each in ((image, pixels), (golden, reference))
        ]
        raise EdgekitError(f"an image and its golden board must be the same size: {', '.join(sizes)}")
    return np.concatenate([pixels, reference], axis=2)


def is_grey(pixels: np.ndarray) -> bool:
    return pixels.shape[2] == 1 or bool((pixels == pixels[..., :1]).all())


def round_up(size: float, multiple: int) -> int:
    return int(-(-size // multiple) * multiple)


def pad(pixels: np.ndarray, multiple: int) -> np.ndarray:
    """Repeat the last row and column: a flat border would look like an edge of copper."""
    below, right = (-side % multiple for side in pixels.shape[:2])
    return np.pad(pixels, ((0, below), (0, right), (0, 0)), mode="edge") if below or right else pixels


def tiled(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Return (H, W, C) pixels repeated or cut to a (width, height), at their own scale."""
    rows, columns = np.arange(size[1]), np.arange(size[0])
    return pixels.take(rows, axis=0, mode="wrap").take(columns, axis=1, mode="wrap")


def _checked(array: np.ndarray) -> np.ndarray:
    shaped = array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (1, 3))
    if array.dtype != np.uint8 or not shaped or not array.size:
        raise EdgekitError(f"expected a uint8 array, H×W grey or H×W×3 RGB, got {array.dtype} {array.shape}")
    return np.atleast_3d(array)


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    with reading(path, Image.DecompressionBombError, SyntaxError):
        try:
            # Given a path, Pillow maps an uncompressed TIFF into memory, and scrambles one that is turned.
            with path.open("rb") as file, Image.open(file) as image:
                yield image
        except UnidentifiedImageError:
            raise ValueError("not a readable image") from None
