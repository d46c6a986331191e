"""A labelled dataset of generated boards."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import yaml
from PIL import Image

from edgekit.core.console import track
from edgekit.core.files import write_atomically
from edgekit.core.images import encode_image
from edgekit.synth.artwork import artwork_of
from edgekit.synth.boards import draw_copper, photograph
from edgekit.synth.defects import ETCHED, Style, plan_defects

CLASSES = list(ETCHED)
REGULAR = Style(trace=9, margin=7, jitter=0)
PIXELS_PER_DEFECT = 17_000


def generate_board(rng: np.random.Generator, side: int) -> tuple[np.ndarray, list[tuple[str, list[float]]]]:
    """Return a board's RGB pixels, and the kind and box of each defect."""
    copper = draw_copper(rng, side)
    kinds = rng.choice(CLASSES, max(2, side**2 // PIXELS_PER_DEFECT)).tolist()
    defects = plan_defects(artwork_of(copper.astype(np.uint8), "light"), kinds, REGULAR, rng)
    for defect in defects:
        copper[defect.mark.window][defect.mark.covered] = defect.material
    return photograph(copper, rng), [(defect.kind, defect.box.tolist()) for defect in defects]


def example_board() -> np.ndarray:
    return generate_board(np.random.default_rng(0), 320)[0]


def write_boards(folder: Path, counts: Mapping[str, int], side: int = 320, seed: int = 0) -> None:
    """Write so many boards per split, in YOLO format."""
    boards = [(split, number) for split, count in counts.items() for number in range(count)]
    for index, (split, number) in enumerate(track(boards, "drawing boards")):
        pixels, defects = generate_board(np.random.default_rng([seed, index]), side)
        jpeg = encode_image(Image.fromarray(pixels), "jpeg", quality=92)
        write_atomically(folder / split / "images" / f"{split}-{number:04}.jpg", jpeg)
        lines = []
        for kind, (x1, y1, x2, y2) in defects:
            fractions = np.array([(x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1]) / side
            lines.append(f"{CLASSES.index(kind)} {' '.join(f'{value:.6f}' for value in fractions)}\n")
        write_atomically(folder / split / "labels" / f"{split}-{number:04}.txt", "".join(lines))
    config = {split: f"{split}/images" for split in counts}
    write_atomically(folder / "data.yaml", yaml.safe_dump({**config, "names": CLASSES}, sort_keys=False))
