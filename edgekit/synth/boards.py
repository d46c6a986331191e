"""Drawing a good board: traces, pads and copper pours on a grid, so that nothing touches by accident."""

import numpy as np
from PIL import Image, ImageDraw

STEPS = [(1, 0), (1, 1), (0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1)]
COPPER, SUBSTRATE = np.array([214, 160, 84]), np.array([16, 74, 48])

Node = tuple[int, int]


def draw_copper(rng: np.random.Generator, side: int) -> np.ndarray:
    """Return a (side, side) mask that is true on copper."""
    pitch = int(rng.integers(24, 33))
    count = side // pitch + 2
    image = Image.new("1", (side, side))
    pen = ImageDraw.Draw(image)
    free = {(x, y) for x in range(count) for y in range(count)}

    def disc(node: Node, radius: float, fill: int = 1) -> None:
        x, y = np.multiply(node, pitch)
        pen.ellipse([x - radius, y - radius, x + radius, y + radius], fill=fill)

    for _ in range(max(1, side**2 // 60_000)):
        x, y, columns, rows = *rng.integers(count - 1, size=2), *rng.integers(1, 4, size=2)
        pour = {(x + i, y + j) for i in range(columns + 1) for j in range(rows + 1)}
        if pour <= free:
            free -= pour
            pen.rectangle((np.array([x - 0.2, y - 0.2, x + columns + 0.2, y + rows + 0.2]) * pitch).tolist(), 1)
    for _ in range(count**2 // 3):
        route = _route(rng, free, start=(int(rng.integers(count)), int(rng.integers(count))))
        if len(route) > 2:
            free -= set(route)
            pen.line((np.array(route) * pitch).ravel().tolist(), 1, int(rng.integers(7, 11)), joint="curve")
            for end in (route[0], route[-1]):
                disc(end, 0.36 * pitch)
                disc(end, 0.12 * pitch, fill=0)
    return np.array(image)


def photograph(copper: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the mask as a camera would see it: (H, W, 3) uint8 with uneven light and noise."""
    light = rng.uniform(0.85, 1.1) + np.linspace(-1, 1, copper.shape[1])[:, None] * rng.uniform(-0.08, 0.08)
    pixels = np.where(copper[..., None], COPPER, SUBSTRATE) * light + rng.normal(0, 3, (*copper.shape, 1))
    return pixels.clip(0, 255).astype(np.uint8)


def _route(rng: np.random.Generator, free: set[Node], start: Node) -> list[Node]:
    """Walk over free nodes, mostly straight on. A diagonal step also needs both nodes beside it."""
    route = [start] if start in free else []
    heading = 2 * int(rng.integers(4))
    while route and len(route) < 14:
        (x, y), (dx, dy) = route[-1], STEPS[heading % 8]
        if not {(x + dx, y + dy), (x + dx, y), (x, y + dy)} <= free or (x + dx, y + dy) in route:
            break
        route.append((x + dx, y + dy))
        if heading % 2 or rng.random() < 0.15:
            heading += int(rng.choice([-1, 1]))
    return route
