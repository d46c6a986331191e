"""A dataset's test boards as a real camera would take them, and as many good ones made from its golden boards.

    python benchmarks/jitter.py PKU runs/data/pku-jitter

Each is shifted by up to 8 pixels, turned by up to 1°, lit by ±10% and given Gaussian noise of 3 grey levels.
"""

import shutil
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import typer
from PIL import Image

from edgekit.core.coco import box_rows, document
from edgekit.core.files import write_atomically, write_json
from edgekit.core.images import encode_image, read_image
from edgekit.data import open_dataset
from edgekit.data.golden import with_golden
from edgekit.runtime.align import moved


def jittered(pixels: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return the new pixels, and the transform that moved them."""
    size = pixels.shape[1::-1]
    matrix = cv2.getRotationMatrix2D((size[0] / 2, size[1] / 2), rng.uniform(-1, 1), 1)
    matrix[:, 2] += rng.uniform(-8, 8, 2)
    turned = cv2.warpAffine(pixels, matrix, size, borderMode=cv2.BORDER_REPLICATE)
    noisy = turned * np.float32(rng.uniform(0.9, 1.1)) + 3 * rng.standard_normal(turned.shape, np.float32)
    return noisy.round().clip(0, 255).astype(np.uint8), matrix


def moved_boxes(boxes: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    corners = moved(boxes[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 2), matrix).reshape(-1, 4, 2)
    return np.hstack([corners.min(axis=1), corners.max(axis=1)])


def main(data: Path, out: Path, split: str = "test") -> None:
    dataset, rng, boards = with_golden(open_dataset(data)), np.random.default_rng(0), []
    shutil.copytree(dataset.root / "golden", out / "golden")
    for sample in dataset.split(split):
        name = f"{sample.image.stem}.png"
        for folder, source in (("good", sample.golden), ("test", sample.image)):
            pixels, matrix = jittered(read_image(source), rng)
            write_atomically(out / folder / name, encode_image(Image.fromarray(pixels), compress_level=1))
        boards.append((name, sample.size, box_rows(replace(sample, boxes=moved_boxes(sample.boxes, matrix)))))
    write_json(out / "test" / "labels.json", document(boards, dataset.classes))


if __name__ == "__main__":
    typer.run(main)
