"""The one way from an image file or array to the pixels that a model sees."""

import base64
import io
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps, UnidentifiedImageError

from edgekit.core.errors import EdgekitError, reading
from edgekit.core.files import PathLike, open_bytes
from edgekit.core.limits import MAX_PIXELS

FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "GIF", "PPM")  # Pillow hands some others to outside programs.
SIDEWAYS_ORIENTATIONS = (5, 6, 7, 8)
FEW_GREYS = 0.02  # An image with a smaller share of middle greys has been thresholded.

ImageLike = PathLike | np.ndarray
Size = tuple[int, int]  # Width and height.
SizeLike = int | str | Size


def as_size(size: SizeLike) -> Size:
    """Return (width, height) for 640, "640", "1280x960" or (1280, 960)."""
    text = "x".join(map(str, size)) if isinstance(size, tuple) else str(size)
    if not (sides := re.fullmatch(r"([1-9]\d{0,4})(?:[x×]([1-9]\d{0,4}))?", text.lower())):
        raise EdgekitError(f"expected a size in pixels such as 640 or 1280x960, got {text!r}")
    return int(sides[1]), int(sides[2] or sides[1])


def has_image_header(path: Path) -> bool:
    try:
        with _opened(path):
            return True
    except EdgekitError:
        return False


def encode_image(image: Image.Image, format: str = "png", **options: Any) -> bytes:
    encoded = io.BytesIO()
    image.save(encoded, format, **options)
    return encoded.getvalue()


def as_picture(pixels: np.ndarray) -> Image.Image:
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def packed(pixels: np.ndarray) -> str:
    """Return (H, W, C) pixels as text, for a manifest."""
    options: dict[str, Any] = {} if is_thresholded(pixels) else {"format": "jpeg", "quality": 92, "subsampling": 0}
    return base64.b64encode(encode_image(as_picture(pixels), **options)).decode()


def unpacked(text: str, channels: int) -> np.ndarray:
    with reading("a picture in the model's manifest", Image.DecompressionBombError, SyntaxError):
        image = Image.open(io.BytesIO(base64.b64decode(text)), formats=FORMATS)
        return np.atleast_3d(np.array(image.convert("L" if channels == 1 else "RGB")))


def image_size(path: Path) -> Size:
    """Return the upright (width, height) from the file's header."""
    with _opened(path) as image:
        # A PNG's getexif() decodes every pixel unless the header already held the tags.
        tagged = image.format != "PNG" or "exif" in image.info
        sideways = tagged and image.getexif().get(ExifTags.Base.Orientation) in SIDEWAYS_ORIENTATIONS
        # Pillow already reports a TIFF's size upright.
        return (image.height, image.width) if sideways and image.format != "TIFF" else image.size


def size_of(image: ImageLike) -> Size:
    return _checked(image).shape[1::-1] if isinstance(image, np.ndarray) else image_size(Path(image))


def shrunk_size(size: Size, scale: float) -> Size:
    return math.ceil(size[0] / scale), math.ceil(size[1] / scale)


def read_image(path: Path, scale: float = 1) -> np.ndarray:
    """Return upright uint8 pixels, with each side divided by `scale`: (H, W, 1) if the file is grey, else RGB."""
    size = image_size(path) if scale != 1 else None
    with _opened(path) as image:
        if image.mode == "F":
            raise ValueError("floating-point pixels have no known range; save it with 8 or 16 bits")
        if image.mode.startswith("RGB") and any(";16" in str(tile[3]) for tile in image.tile) and image.format != "BMP":
            pixels = _to_bytes(_deep_colour(path))
        else:
            image.draft(None, (max(1, int(image.width / scale)), max(1, int(image.height / scale))))  # For a JPEG.
            ImageOps.exif_transpose(image, in_place=True)
            mode = "L" if image.mode in ("1", "L", "LA") else image.mode if image.mode.startswith("I") else "RGB"
            pixels = _to_bytes(np.asarray(image if image.mode == mode else image.convert(mode)))
    return _resized(pixels, shrunk_size(size, scale)) if size else pixels


def to_pixels(image: ImageLike, channels: int, scale: float = 1) -> np.ndarray:
    """Return a file or array as (H, W, channels) uint8, with each side divided by `scale`."""
    if isinstance(image, np.ndarray):
        pixels = _resized(_checked(image), shrunk_size(size_of(image), scale))
    else:
        pixels = read_image(Path(image), scale)
    if pixels.shape[2] == channels:
        return pixels
    if channels == 3:
        return pixels.repeat(3, axis=2)
    return np.asarray(Image.fromarray(pixels).convert("L"))[..., None]


def name_of(image: ImageLike) -> str:
    return "the array" if isinstance(image, np.ndarray) else str(image)


def is_thresholded(pixels: np.ndarray) -> bool:
    """Blending such an image would give it greys that it never has."""
    glance = pixels[::4, ::4]
    return bool(np.mean((glance > 32) & (glance < 224)) < FEW_GREYS)


def is_grey(pixels: np.ndarray) -> bool:
    return pixels.shape[2] == 1 or bool((pixels == pixels[..., :1]).all())


def round_up(size: float, multiple: int) -> int:
    return int(-(-size // multiple) * multiple)


def pad(pixels: np.ndarray, multiple: int) -> np.ndarray:
    """Repeat the last row and column: a flat border would look like an edge of copper."""
    below, right = (-side % multiple for side in pixels.shape[:2])
    return np.pad(pixels, ((0, below), (0, right), (0, 0)), mode="edge") if below or right else pixels


def tiled(pixels: np.ndarray, size: Size) -> np.ndarray:
    """Return (H, W, C) pixels repeated or cut to a (width, height), at their own scale."""
    rows, columns = np.arange(size[1]), np.arange(size[0])
    return pixels.take(rows, axis=0, mode="wrap").take(columns, axis=1, mode="wrap")


def _deep_colour(path: Path) -> np.ndarray:
    """Pillow keeps only each colour's high byte, which would leave a 12-bit picture nearly black."""
    import cv2  # Late, as it is slow to import.

    deep = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR)
    if deep is None:
        raise ValueError("not a readable image")
    return deep[..., ::-1]


def _to_bytes(pixels: np.ndarray) -> np.ndarray:
    if pixels.dtype != np.uint8:
        bits = 12 if pixels.max() < 4096 else 16  # Cameras keep 12-bit readings in 16-bit files.
        pixels = (pixels >> (bits - 8)).clip(0, 255).astype(np.uint8)
    return np.atleast_3d(pixels)


def _resized(pixels: np.ndarray, size: Size) -> np.ndarray:
    if pixels.shape[1::-1] == size:
        return pixels
    if size[0] * size[1] > MAX_PIXELS:
        raise EdgekitError(f"at this scale an image would have more than {MAX_PIXELS:,} pixels")
    blend = Image.Resampling.BOX if size[0] < pixels.shape[1] else Image.Resampling.BILINEAR
    resized = as_picture(pixels).resize(size, Image.Resampling.NEAREST if is_thresholded(pixels) else blend)
    return np.atleast_3d(np.asarray(resized))


def _checked(array: np.ndarray) -> np.ndarray:
    shaped = array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (1, 3))
    if array.dtype != np.uint8 or not shaped or not array.size:
        raise EdgekitError(f"expected a uint8 array, H×W grey or H×W×3 RGB, got {array.dtype} {array.shape}")
    return np.atleast_3d(array)


@contextmanager
def _opened(path: Path) -> Iterator[ImageFile.ImageFile]:
    with reading(path, Image.DecompressionBombError, SyntaxError):
        try:
            # Given a path, Pillow maps an uncompressed TIFF into memory, and scrambles one that is turned.
            with open_bytes(path) as file, Image.open(file, formats=FORMATS) as image:
                yield image
        except UnidentifiedImageError:
            raise ValueError("not a readable image") from None
