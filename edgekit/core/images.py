"""The one way from an image file or array to the pixels that a model sees."""

import base64
import io
import math
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps, ImageSequence, UnidentifiedImageError

from edgekit.core.bit_depth import bits_used, to_8_bits
from edgekit.core.errors import EdgekitError, reading
from edgekit.core.files import PathLike, open_bytes, read_bytes
from edgekit.core.limits import MAX_PIXELS

FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "GIF", "PPM")  # Pillow hands some others to outside programs.
SIDEWAYS_ORIENTATIONS = (5, 6, 7, 8)
FEW_GREYS = 0.02  # An image with a smaller share of middle greys has been thresholded.
PNG_ORIENTATION_MARKS = (b"eXIf", b"XML:com.adobe.xmp", b"Raw profile type exif")
TIFF_PREVIEW = 1  # The bit of a page's NewSubfileType that marks a thumbnail.


@dataclass(frozen=True)
class ImageBytes:
    """An image file's content at one moment. A camera may write its next picture over the file itself."""

    name: str
    content: bytes = field(repr=False)
    product: str | None = None  # Set if the name is a board's id and no path. It then names the golden board.

    @classmethod
    def read(cls, path: PathLike) -> "ImageBytes":
        return cls(str(path), read_bytes(Path(path)))


Encoded = PathLike | bytes | bytearray | memoryview | ImageBytes
ImageLike = Encoded | np.ndarray | Image.Image
IMAGE_TYPES = (str, os.PathLike, bytes, bytearray, memoryview, ImageBytes, np.ndarray, Image.Image)
Size = tuple[int, int]  # Width and height.
SizeLike = int | str | Size
DepthRule = Callable[[np.ndarray], int]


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


def check_image_type(image: object) -> None:
    if not isinstance(image, IMAGE_TYPES):
        raise EdgekitError(
            f"expected a path, an image file's bytes, a PIL image or a NumPy array, got {type(image).__name__}"
        )


def as_many(images: ImageLike | Iterable[ImageLike]) -> Iterable[ImageLike]:
    """Return one image as a list of it. Bytes and arrays can be iterated, but are one image each."""
    if isinstance(images, IMAGE_TYPES) or not isinstance(images, Iterable):
        check_image_type(images)
        return [images]
    return images


def as_file(image: ImageLike) -> bytes:
    """Return the content of an image's file, or a PNG of an image that has none."""
    if isinstance(image, np.ndarray | Image.Image):
        import cv2  # Pillow cannot save 16-bit colour.

        return cv2.imencode(".png", decode(image)[..., ::-1])[1].tobytes()
    with _stream(image) as file:
        return file.read()


def suffix_of(content: bytes) -> str:
    with _opened(content) as opened:
        return ".jpg" if opened.format in ("JPEG", "MPO") else f".{str(opened.format).lower()}"


def image_size(image: ImageLike) -> Size:
    """Return the upright (width, height). Of a file, only the header is decoded."""
    if isinstance(image, np.ndarray):
        return _checked(image).shape[1::-1]
    with _opened(image) as opened:
        # Pillow already reports a TIFF's size upright.
        turned = opened.format != "TIFF" and _orientation(opened) in SIDEWAYS_ORIENTATIONS
        return (opened.height, opened.width) if turned else opened.size


def shrunk_size(size: Size, scale: float) -> Size:
    return math.ceil(size[0] / scale), math.ceil(size[1] / scale)


def decode(image: ImageLike, scale: float = 1) -> np.ndarray:
    """Return the upright values as they are stored, of any depth: (H, W, 1) if they are grey, else RGB.

    scale: what the sides will be divided by, so that a JPEG can be decoded at a smaller size.
    """
    if isinstance(image, np.ndarray):
        return _checked(image)
    with _opened(image) as opened:
        if opened.mode == "F":
            raise ValueError("floating-point pixels have no known range; save it with 8 or 16 bits")
        if opened is image:  # The caller's own, which must not be changed.
            return _values(ImageOps.exif_transpose(opened))
        assert isinstance(opened, ImageFile.ImageFile)
        if (pages := _page_count(opened)) > 1:
            raise ValueError(f"it holds {pages} pages; save each page as a file of its own")
        if _is_deep_colour(opened):
            return _deep_colour(opened)
        stated = _stated_range(opened)
        opened.draft(None, (max(1, int(opened.width / scale)), max(1, int(opened.height / scale))))
        ImageOps.exif_transpose(opened, in_place=True)
        return to_8_bits(_values(opened), stated) if stated else _values(opened)


def read_image(image: ImageLike, scale: float = 1, depth: DepthRule = bits_used) -> np.ndarray:
    """Return upright uint8 pixels, with each side divided by `scale`: (H, W, 1) if they are grey, else RGB.

    depth: gives the bit depth of values that are stored in 16 bits. The default guesses, so it is only for display.
    """
    pixels = decode(image, scale)
    if pixels.dtype != np.uint8:
        with reading(name_of(image)):
            pixels = to_8_bits(pixels, depth(pixels))
    return pixels if scale == 1 else _resized(pixels, shrunk_size(image_size(image), scale))


def to_pixels(image: ImageLike, channels: int, scale: float = 1, depth: DepthRule = bits_used) -> np.ndarray:
    """Return what `read_image` does, with one channel or with three."""
    pixels = read_image(image, scale, depth)
    if pixels.shape[2] == channels:
        return pixels
    if channels == 3:
        return pixels.repeat(3, axis=2)
    return np.asarray(Image.fromarray(pixels).convert("L"))[..., None]


def name_of(image: ImageLike) -> str:
    if isinstance(image, str | os.PathLike):
        return str(image)
    return (
        image.name if isinstance(image, ImageBytes) else "the array" if isinstance(image, np.ndarray) else "the image"
    )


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


def _values(image: Image.Image) -> np.ndarray:
    mode = "L" if image.mode in ("1", "L", "LA") else image.mode if image.mode.startswith("I") else "RGB"
    return np.atleast_3d(np.asarray(image if image.mode == mode else image.convert(mode)))


def _orientation(image: Image.Image) -> int | None:
    # A PNG may keep its tags after its pixels, so getexif() decodes those. Searching the bytes is far quicker.
    if image.format == "PNG" and isinstance(image, ImageFile.ImageFile) and image.fp:
        content = _content(image)
        if not any(mark in content for mark in PNG_ORIENTATION_MARKS):
            return None
    return image.getexif().get(ExifTags.Base.Orientation)


def _page_count(image: ImageFile.ImageFile) -> int:
    """Previews, which phones add to a JPEG and scanners to a TIFF, are not pages."""
    if image.format == "MPO" or not getattr(image, "is_animated", False):
        return 1
    kinds = [page.getexif().get(ExifTags.Base.NewSubfileType, 0) for page in ImageSequence.Iterator(image)]
    image.seek(0)
    return 1 + sum(not kind & TIFF_PREVIEW for kind in kinds[1:])


def _stated_range(image: ImageFile.ImageFile) -> int | None:
    """Return the depth of Pillow's values, for the deep files that say how far their values can go."""
    if image.format == "TIFF" and image.getexif().get(ExifTags.Base.BitsPerSample) in (12, (12,)):
        return 12
    # Pillow stretches a PGM's values to 16 bits. It leaves out the decoder that does so if they need no stretching.
    return 16 if image.format == "PPM" and image.mode == "I" and image.tile[0].codec_name != "raw" else None


def _is_deep_colour(image: ImageFile.ImageFile) -> bool:
    layouts = " ".join(str(tile.args) for tile in image.tile)
    deep = "65535" in layouts if image.format == "PPM" else ";16" in layouts and image.format != "BMP"
    return deep and image.mode.startswith("RGB")


def _deep_colour(image: ImageFile.ImageFile) -> np.ndarray:
    """Pillow keeps only each colour's high byte, which would leave a 12-bit picture nearly black."""
    import cv2  # Late, as it is slow to import.

    deep = cv2.imdecode(np.frombuffer(_content(image), np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR)
    if deep is None:
        raise ValueError("not a readable image")
    return deep[..., ::-1]


def _content(image: ImageFile.ImageFile) -> bytes:
    assert image.fp, "the file is open until its pixels are loaded"
    image.fp.seek(0)
    return image.fp.read()


def _resized(pixels: np.ndarray, size: Size) -> np.ndarray:
    if pixels.shape[1::-1] == size:
        return pixels
    if size[0] * size[1] > MAX_PIXELS:
        raise EdgekitError(f"at this scale an image would have more than {MAX_PIXELS:,} pixels")
    if pixels.shape[1::-1] == (2 * size[0], 2 * size[1]) and not is_thresholded(pixels):
        from edgekit.core.picture_stats import halved  # Far quicker than Pillow. Late, as OpenCV is slow to import.

        return np.atleast_3d(halved(pixels))
    blend = Image.Resampling.BOX if size[0] < pixels.shape[1] else Image.Resampling.BILINEAR
    resized = as_picture(pixels).resize(size, Image.Resampling.NEAREST if is_thresholded(pixels) else blend)
    return np.atleast_3d(np.asarray(resized))


def _checked(array: np.ndarray) -> np.ndarray:
    shaped = array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (1, 3))
    if array.dtype not in (np.uint8, np.uint16) or not shaped or not array.size:
        raise EdgekitError(f"expected a uint16 or uint8 array, H×W grey or H×W×3 RGB, got {array.dtype} {array.shape}")
    return np.atleast_3d(array)


@contextmanager
def _opened(image: Encoded | Image.Image) -> Iterator[Image.Image]:
    check_image_type(image)
    with reading(name_of(image), Image.DecompressionBombError, SyntaxError, EOFError):
        if isinstance(image, Image.Image):
            if not image.width * image.height:
                raise ValueError("it has no pixels")
            yield image
            return
        try:
            with _stream(image) as file, Image.open(file, formats=FORMATS) as opened:
                yield opened
        except UnidentifiedImageError:
            raise ValueError(
                "not a readable image; edgekit reads PNG, JPEG, BMP, TIFF, WebP, GIF, PGM and PPM"
            ) from None


def _stream(image: Encoded) -> BinaryIO:
    if isinstance(image, str | os.PathLike):
        # Given a path, Pillow maps an uncompressed TIFF into memory, and scrambles one that is turned.
        return open_bytes(Path(image))
    return io.BytesIO(image.content if isinstance(image, ImageBytes) else image)
