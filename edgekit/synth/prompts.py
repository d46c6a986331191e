"""A prompt for a set of images: the phrases that CLIP most often finds in them."""

import math
from collections import Counter
from collections.abc import Sequence

from PIL import Image
from transformers import pipeline

from edgekit.core.images import to_pixels
from edgekit.data import Sample

PHRASES = (
    *("a close up of a circuit board", "a bare printed circuit board", "motherboard", "electronic components"),
    *("copper traces", "solder pads", "solder joints", "solder paste", "surface mount technology", "drilled holes"),
    *("a computer chip", "resistors and capacitors", "connector pins", "wires", "white printed numbers"),
    *("green", "blue", "red", "black and white", "gold plating", "a metal surface", "clear outline"),
    *("automated optical inspection", "a macro photograph", "an x-ray image", "a high contrast scan"),
)
IMAGES, PER_IMAGE, KEPT = 32, 8, 10


def ranked_prompt(samples: Sequence[Sample], clip: str, device: str) -> str:
    rank = pipeline("zero-shot-image-classification", clip, device=device)
    votes = Counter[str]()
    for sample in samples[:: math.ceil(len(samples) / IMAGES)]:
        ranked = rank(Image.fromarray(to_pixels(sample.image, 3)), candidate_labels=PHRASES, hypothesis_template="{}")
        votes.update(each["label"] for each in ranked[:PER_IMAGE])
    return ", ".join(phrase for phrase, _ in votes.most_common(KEPT))
