"""Mask pictures as labels, in folders of their own and in MVTec's layout."""

import numpy as np
import pytest
from PIL import Image, ImageFilter

from edgekit import EdgekitError, workflows
from edgekit.core.masks import grid_over
from edgekit.data import open_dataset
from edgekit.data.formats import NoLabels
from edgekit.data.splits import with_validation
from edgekit.data.tree import Tree
from tests.helpers import save_image, write

BOX, OTHER = [10, 20, 40, 60], [70, 5, 100, 9]


def save_mask(path, boxes, mode="L", size=(100, 80)):
    """boxes: the box to fill with each value."""
    mask = Image.new(mode, size)
    if mode == "P":
        mask.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0])
    for value, box in boxes.items():
        mask.paste(Image.new(mode, (box[2] - box[0], box[3] - box[1]), value), tuple(box[:2]))
    path.parent.mkdir(parents=True, exist_ok=True)
    mask.save(path)
    return path


def found(dataset):
    """Return the classes and boxes of each image, by its split and name."""
    return {
        f"{split}/{sample.image.stem}": sorted(
            zip([dataset.classes[label] for label in sample.labels], sample.boxes.tolist(), strict=True)
        )
        for split, samples in dataset.splits.items()
        for sample in samples
    }


@pytest.mark.parametrize(
    ("image", "mask", "split", "name"),
    [
        ("images/a.jpg", "masks/a.png", "train", "defect"),
        ("Images/Val/a.png", "Labels/Val/a.png", "val", "defect"),
        ("test/img/a.png", "test/gt/a_gt.png", "test", "defect"),
        ("val_images/a.png", "val_masks/a.png", "val", "defect"),
        ("a.png", "a_mask.png", "train", "defect"),
        ("lot 1/a.jpg", "lot 1/a_label.bmp", "train", "defect"),
        ("test/a.png", "test/a_GT.png", "test", "defect"),
        ("Train/a.PNG", "Train/Label/a_label.PNG", "train", "defect"),
        ("images/lot 1/a.png", "masks/lot 1/a.png", "train", "defect"),
        ("images/a.png", "masks/scratch/a.png", "train", "scratch"),
        ("images/val/a.png", "masks/scratch/val/a.png", "val", "scratch"),
    ],
)
def test_layouts(tmp_path, image, mask, split, name):
    save_image(tmp_path / image), save_mask(tmp_path / mask, {255: BOX})
    dataset = open_dataset(tmp_path)
    assert (dataset.format, found(dataset), dataset.warnings) == ("masks", {f"{split}/a": [(name, BOX)]}, ())
    assert Tree(tmp_path).images == [tmp_path / image]


@pytest.mark.parametrize(
    ("mode", "values", "class_list", "names"),
    [
        ("1", [1], {}, ["defect"]),
        ("L", [1], {"classes.txt": "crack"}, ["crack"]),
        ("L", [255], {"classes.txt": "background\ncrack"}, ["crack"]),
        ("I;16", [65535], {}, ["defect"]),
        ("RGB", [(255, 0, 0)], {}, ["defect"]),
        ("RGBA", [(0, 0, 0, 255)], {}, ["defect"]),
        ("L", [1, 2], {}, ["class 1", "class 2"]),
        ("L", [128, 255], {}, ["class 128", "class 255"]),
        ("L", [1, 2], {"classes.txt": "open\nshort"}, ["open", "short"]),
        ("P", [1, 2], {"class_names.txt": "_background_\nopen\nshort"}, ["open", "short"]),
        ("RGB", [(0, 0, 9), (255, 0, 0)], {}, ["class #000009", "class #ff0000"]),
        ("RGB", [(0, 0, 9), (9, 0, 0)], {"labelmap.txt": "# a\nbackground:0,0,0::\nb:9,0,0::\na:0,0,9::"}, ["a", "b"]),
        ("P", [1, 2], {"labelmap.txt": "a:128,0,0::\nbackground:0,0,0::\nb:0,128,0::"}, ["a", "b"]),
        ("L", [1, 255], {"classes.txt": "open\nshort"}, ["open"]),
    ],
)
def test_pixel_values_give_classes(tmp_path, mode, values, class_list, names):
    save_image(tmp_path / "images/a.png")
    save_mask(tmp_path / "masks/a.png", dict(zip(values, [BOX, OTHER], strict=False)), mode)
    for file, text in class_list.items():
        write(tmp_path / file, text)
    assert found(open_dataset(tmp_path)) == {"train/a": list(zip(names, [BOX, OTHER], strict=False))}


@pytest.mark.parametrize(("name", "blur"), [("a.jpg", 0), ("a.png", 0.7), ("a.png", 2)])
def test_soft_edges_are_not_classes(tmp_path, name, blur):
    save_image(tmp_path / "images/a.png")
    mask = save_mask(tmp_path / "masks" / name, {255: BOX})
    Image.open(mask).filter(ImageFilter.GaussianBlur(blur)).save(mask)
    assert found(open_dataset(tmp_path)) == {"train/a": [("defect", BOX)]}


def test_each_region_has_its_own_outline(tmp_path):
    pixels = np.zeros((80, 80), np.uint8)
    pixels[10:60, 10:20] = pixels[50:60, 10:60] = pixels[20, 40] = 255
    save_image(tmp_path / "a.png", (80, 80)), Image.fromarray(pixels).save(tmp_path / "a_mask.png")
    (sample,) = open_dataset(tmp_path).samples
    assert sample.boxes.tolist() == [[10, 10, 60, 60], [40, 20, 41, 21]]
    painted = sum(grid_over(outline, np.array([0, 0, 80, 80]), 80) for outline in sample.outlines)
    assert np.count_nonzero(painted != (pixels > 0)) <= 1  # The inner corner is cut.


def test_only_an_empty_mask_or_a_good_folder_makes_a_good_board(tmp_path):
    for name in ("bad", "empty", "forgotten", "ignored", "good/fine"):
        save_image(tmp_path / f"images/{name}.png")
    for name, boxes in {"bad": {1: BOX, 255: OTHER}, "empty": {}, "ignored": {255: BOX}, "orphan": {}}.items():
        save_mask(tmp_path / f"masks/{name}.png", boxes)
    dataset = open_dataset(tmp_path)
    assert found(dataset) == {"train/bad": [("defect", BOX)], "train/empty": [], "train/fine": []}
    assert all(f"{name}.png" in " ".join(dataset.warnings) for name in ("forgotten", "ignored", "orphan"))


def test_a_white_background_is_reported(tmp_path):
    save_image(tmp_path / "a.png"), save_mask(tmp_path / "a_mask.png", {255: (0, 0, 100, 80), 0: OTHER})
    assert "background is black" in open_dataset(tmp_path).warnings[0]


def test_bad_masks_name_the_file_and_the_cause(tmp_path):
    def refused(cause):
        with pytest.raises(EdgekitError, match=rf"masks.a\.png.*{cause}"):
            open_dataset(tmp_path)

    save_image(tmp_path / "images/a.png"), write(tmp_path / "classes.txt", "open\nshort")
    mask = save_mask(tmp_path / "masks/a.png", {3: BOX})
    refused("value 3")
    save_mask(mask, {1: BOX}, size=(50, 80))
    refused("50×80")
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (80, 100), np.uint8)).save(mask)
    refused("different colours")


def test_pictures_that_only_sound_like_masks_are_no_labels(tmp_path):
    for name in ("good/0.png", "label/0.png", "solder_mask/0.png", "green_mask.png", "test/good/0.png"):
        save_image(tmp_path / name)
    write(tmp_path / "backup.zip", ""), write(tmp_path / "green_mask.xml", "<camera/>")
    with pytest.raises(NoLabels):
        open_dataset(tmp_path)
    assert len(Tree(tmp_path).images) == 5


def test_mvtec(tmp_path):
    for name in ("train/good/0", "test/good/1", "test/label/0", "test/label/no mask", "test/label/empty"):
        save_image(tmp_path / f"{name}.png")
    save_mask(tmp_path / "ground_truth/label/0_mask.png", {255: BOX})
    save_mask(tmp_path / "ground_truth/label/empty_mask.png", {})
    dataset = open_dataset(tmp_path)
    assert (dataset.format, found(dataset)) == ("mvtec", {"train/0": [], "test/1": [], "test/0": [("label", BOX)]})
    assert ["empty.png and 1 more" in warning for warning in dataset.warnings] == [True]
    assert workflows.check(tmp_path, out=tmp_path / "check.html")["masks"] == 1
    with pytest.raises(EdgekitError, match="edgekit anomaly"):
        with_validation(dataset, "auto")


@pytest.mark.parametrize(("name", "counts"), [("transistor", (213, 100, 60)), ("fryum", (200, 150, 50))])
def test_public_data_in_mvtecs_layout(real_data, name, counts):
    train, test = open_dataset(real_data / name).splits.values()
    assert (len(train), len(test), sum(not len(sample.labels) for sample in test)) == counts
