"""The page that `check` writes."""

from collections.abc import Mapping

import numpy as np

from edgekit.core.boxes import area
from edgekit.core.images import encode_image
from edgekit.data import Dataset
from edgekit.report.page import data_uri, render
from edgekit.report.pictures import close_up

PICTURES_PER_CLASS = 5


def check_page(dataset: Dataset, result: Mapping[str, object]) -> str:
    galleries = {name: _gallery(dataset, label) for label, name in enumerate(dataset.classes) if dataset.has_images}
    return render("check.html", **result, name=dataset.root.resolve().name, galleries=galleries)


def _gallery(dataset: Dataset, label: int) -> list[tuple[str, str]]:
    """Return file names and pictures from the smallest box to the largest. Labelling mistakes show at both ends."""
    boxes = [(sample, box) for sample in dataset.samples for box in sample.boxes[sample.labels == label]]
    boxes.sort(key=lambda each: area(each[1]))
    shown = [boxes[place] for place in np.linspace(0, len(boxes) - 1, min(PICTURES_PER_CLASS, len(boxes)), dtype=int)]
    pictures = (close_up(sample.image, box, box[None], np.zeros((0, 4))) for sample, box in shown)
    return [(s.image.name, data_uri(encode_image(picture))) for (s, _), picture in zip(shown, pictures, strict=True)]
