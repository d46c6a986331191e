import cv2
import numpy as np
import pytest
from PIL import Image

from edgekit import EdgekitError
from edgekit.core.images import as_size, image_size, pad, read_image, to_pixels
from edgekit.core.listing import find_images

GREY = np.random.default_rng(0).integers(0, 256, (6, 10), np.uint8)


@pytest.mark.parametrize("mode", ["L", "LA", "P", "RGB", "RGBA"])
def test_every_mode_of_one_picture_gives_the_same_pixels(tmp_path, mode):
    Image.fromarray(GREY).convert(mode).save(tmp_path / "плата.png")
    assert np.array_equal(to_pixels(tmp_path / "плата.png", 1)[..., 0], GREY)


@pytest.mark.parametrize(("shift", "suffix"), [(8, "png"), (4, "png"), (8, "tif")])
def test_deep_images_are_scaled_and_not_clipped(tmp_path, shift, suffix):
    Image.fromarray(GREY.astype(np.uint16) << shift).save(tmp_path / f"deep.{suffix}")
    assert np.array_equal(read_image(tmp_path / f"deep.{suffix}")[..., 0], GREY)


@pytest.mark.parametrize("suffix", ["png", "tif", "jpg"])
def test_exif_rotation_applies_to_pixels_and_size_alike(tmp_path, suffix):
    upright = np.kron(GREY[:2, :3], np.ones((8, 8), np.uint8))
    exif = Image.Exif()
    exif[0x0112] = 6
    path = tmp_path / f"turned.{suffix}"
    Image.fromarray(np.rot90(upright)).save(path, exif=exif)
    assert image_size(path) == (24, 16)
    assert np.abs(read_image(path)[..., 0].astype(int) - upright).max() <= 2


def test_damaged_files_are_named(tmp_path):
    Image.fromarray(np.tile(GREY, (9, 9))).save(tmp_path / "whole.jpg")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "whole.jpg").read_bytes()[:900])
    (tmp_path / "text.png").write_text("not a picture")
    for name, cause in [("cut.jpg", "truncated"), ("text.png", "not a readable"), ("gone.png", "No such")]:
        with pytest.raises(EdgekitError, match=f"{name}.*{cause}"):
            read_image(tmp_path / name)


@pytest.mark.parametrize("array", [GREY.astype(float), np.zeros((4, 4, 4), np.uint8), np.zeros((0, 4), np.uint8)])
def test_arrays_that_are_not_images_are_refused(array):
    with pytest.raises(EdgekitError, match="uint8 array"):
        to_pixels(array, 1)


@pytest.mark.parametrize(("shift", "suffix"), [(8, "png"), (4, "png"), (4, "tif")])
def test_deep_colour_keeps_its_order_and_its_light(tmp_path, shift, suffix):
    colour = np.dstack([GREY, GREY // 2, 255 - GREY])
    cv2.imwrite(str(tmp_path / f"deep.{suffix}"), colour[..., ::-1].astype(np.uint16) << shift)
    assert np.array_equal(read_image(tmp_path / f"deep.{suffix}"), colour)


@pytest.mark.parametrize("suffix", ["bmp", "tif", "webp"])
def test_lossless_files_give_the_same_pixels(tmp_path, suffix):
    Image.fromarray(GREY).save(tmp_path / f"board.{suffix}", lossless=True)
    assert np.array_equal(to_pixels(tmp_path / f"board.{suffix}", 1)[..., 0], GREY)


@pytest.mark.parametrize(("scale", "shape"), [(2, (25, 41, 1)), (3, (17, 27, 1)), (0.5, (98, 162, 1))])
def test_a_turned_jpeg_and_an_array_are_scaled_alike(tmp_path, scale, shape):
    ramp = np.add.outer(np.arange(49), 2 * np.arange(81)).astype(np.uint8)
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(ramp)).save(tmp_path / "turned.jpg", exif=exif, quality=98)
    from_file, from_array = (to_pixels(source, 1, scale) for source in (tmp_path / "turned.jpg", ramp))
    assert from_file.shape == from_array.shape == shape
    assert np.abs(from_file.astype(int) - from_array).max() <= 5


def test_padding_repeats_the_border_and_moves_nothing():
    padded = pad(GREY[..., None], 8)[..., 0]
    assert padded.shape == (8, 16)
    assert np.array_equal(padded[:6, :10], GREY)
    assert (padded[5:, 9:] == GREY[-1, -1]).all()


def test_images_come_in_argument_order_and_then_by_name(tmp_path):
    for name in ("b.PNG", "a.jpg", "._a.jpg", "notes.txt"):
        (tmp_path / name).touch()
    assert [path.name for path in find_images([tmp_path / "b.PNG", tmp_path])] == ["b.PNG", "a.jpg", "b.PNG"]


def test_sizes():
    assert [as_size(size) for size in (640, "1280X960", (3, 4))] == [(640, 640), (1280, 960), (3, 4)]
    with pytest.raises(EdgekitError, match="1280x960"):
        as_size("0")
