import io

import cv2
import numpy as np
import pytest
from PIL import Image, PngImagePlugin, TiffImagePlugin

from edgekit import EdgekitError
from edgekit.core.images import as_size, encode_image, image_size, pad, read_image, to_pixels
from edgekit.core.listing import find_images
from edgekit.runtime.preprocess import Preprocessor

GREY = np.random.default_rng(0).integers(0, 256, (6, 10), np.uint8)


@pytest.mark.parametrize("mode", ["L", "LA", "P", "RGB", "RGBA"])
def test_every_mode_of_one_picture_gives_the_same_pixels(tmp_path, mode):
    Image.fromarray(GREY).convert(mode).save(tmp_path / "плата.png")
    assert np.array_equal(to_pixels(tmp_path / "плата.png", 1)[..., 0], GREY)


@pytest.mark.parametrize(("bits", "suffix"), [(16, "png"), (12, "png"), (10, "png"), (14, "tif"), (10, "pgm")])
def test_a_deep_image_is_scaled_by_its_cameras_depth(tmp_path, bits, suffix):
    dim = np.tile(GREY // 8, (8, 8))
    values = dim.astype(np.uint16) << (bits - 8)
    values[0, 0], dim[0, 0] = 65535, 255  # A hot pixel.
    cv2.imwrite(str(path := tmp_path / f"deep.{suffix}"), values)
    for image in (path, values):
        assert np.array_equal(Preprocessor(1, bit_depth=bits).pixels(image)[..., 0], dim)
        with pytest.raises(EdgekitError, match=r"bit depth is ambiguous.*--bit-depth"):
            Preprocessor(1).pixels(image)


def test_a_depth_is_needed_only_where_the_file_leaves_it_open(tmp_path):
    full = GREY.astype(np.uint16) << 8
    assert np.array_equal(Preprocessor(1).pixels(full)[..., 0], GREY)
    (tmp_path / "ten.pgm").write_bytes(b"P5 10 6 1023\n" + (GREY.astype(">u2") // 8 * 4).astype(">u2").tobytes())
    assert np.array_equal(Preprocessor(1).pixels(tmp_path / "ten.pgm")[..., 0], GREY // 8)
    with pytest.raises(EdgekitError, match="do not fit a bit depth of 12"):
        Preprocessor(1, bit_depth=12).pixels(full)


@pytest.mark.parametrize("suffix", ["tif", "gif", "png", "webp"])
def test_no_page_of_a_file_is_skipped(tmp_path, suffix):
    pages = [Image.fromarray(GREY), Image.fromarray(255 - GREY)]
    pages[0].save(tmp_path / f"boards.{suffix}", save_all=True, append_images=pages[1:])
    with pytest.raises(EdgekitError, match="holds 2 pages"):
        read_image(tmp_path / f"boards.{suffix}")


def test_a_preview_is_not_a_page(tmp_path):
    board, preview = Image.fromarray(GREY), Image.fromarray(GREY[::2, ::2])
    board.save(tmp_path / "phone.jpg", "MPO", save_all=True, append_images=[preview])
    with TiffImagePlugin.AppendingTiffWriter(tmp_path / "scan.tif", new=True) as file:
        for page, kind in ((board, 0), (preview, 1)):
            page.save(file, "TIFF", tiffinfo={254: kind})
            file.newFrame()
    assert read_image(tmp_path / "phone.jpg").shape == (6, 10, 1)
    assert np.array_equal(read_image(tmp_path / "scan.tif")[..., 0], GREY)


@pytest.mark.parametrize("place", ["xmp", "after the pixels"])
def test_a_png_has_one_size_wherever_its_orientation_is_kept(tmp_path, place):
    exif, info = Image.Exif(), PngImagePlugin.PngInfo()
    exif[0x0112] = 6
    if place == "xmp":
        info.add_itxt("XML:com.adobe.xmp", '<rdf:Description tiff:Orientation="6"/>')
    content = encode_image(Image.fromarray(GREY), pnginfo=info)
    if place != "xmp":
        chunk = io.BytesIO()
        PngImagePlugin.putchunk(chunk, b"eXIf", exif.tobytes()[6:])
        content = content[:-12] + chunk.getvalue() + content[-12:]
    assert image_size(content) == read_image(content).shape[1::-1] == (6, 10)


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


@pytest.mark.parametrize(("shift", "suffix"), [(8, "png"), (4, "png"), (4, "tif"), (4, "ppm")])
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


def test_a_folder_is_listed_whole_and_by_name(tmp_path, capsys):
    (tmp_path / "tray/deep/er/still/more").mkdir(parents=True)
    (tmp_path / ".cache").mkdir()
    (tmp_path / "tray/loop").symlink_to(tmp_path)
    boards = ["a.jpg", "b.PNG", "c.jfif", "d.heic", "frame-0007", "tray/deep/er/still/more/e.png"]
    for name in (*boards, "._a.jpg", ".cache/x.png", "Thumbs.db", "notes.txt"):
        (tmp_path / name).touch()
    Image.fromarray(GREY).save(tmp_path / "frame-0007", "png")
    assert find_images([tmp_path / "b.PNG", tmp_path]) == [tmp_path / name for name in ("b.PNG", *boards)]
    assert capsys.readouterr().err.strip().endswith(f"left out: {tmp_path / 'notes.txt'}")


def test_sizes():
    assert [as_size(size) for size in (640, "1280X960", (3, 4))] == [(640, 640), (1280, 960), (3, 4)]
    with pytest.raises(EdgekitError, match="1280x960"):
        as_size("0")
