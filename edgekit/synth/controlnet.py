"""`synth --method controlnet`: Stable Diffusion redraws an image lightly, so that its labels still hold."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import product

import numpy as np
import torch
from diffusers import ControlNetModel, DDIMScheduler, StableDiffusionControlNetImg2ImgPipeline
from PIL import Image
from pydantic import Field, PositiveInt, model_validator

from edgekit.core.errors import EdgekitError, GateError
from edgekit.core.images import is_grey, is_thresholded, pad, to_pixels
from edgekit.core.manifest import Record
from edgekit.data import Sample
from edgekit.runtime.tiles import spans
from edgekit.synth.conditions import ConditionName, condition_named
from edgekit.synth.generator import GeneratorSettings
from edgekit.synth.prompts import ranked_prompt

LATENT_STRIDE = 8
LARGEST_SIDE = 768  # Larger images are redrawn in tiles, since the model was trained on 512 pixels.


class ControlNetOptions(Record):
    count: PositiveInt | None = None
    condition: ConditionName = "canny"
    prompt: str | None = None
    negative_prompt: str = "blurry, low quality, distorted, watermark"
    steps: PositiveInt = 20
    guidance: float = Field(default=7, ge=0)
    strength: float = Field(default=0.3, gt=0, le=1)
    diffusion: str = "stable-diffusion-v1-5/stable-diffusion-v1-5"
    controlnet: str | None = None
    annotator: str | None = None
    clip: str = "openai/clip-vit-base-patch32"

    @model_validator(mode="after")
    def _takes_a_step(self) -> "ControlNetOptions":
        if self.steps * self.strength < 1:
            raise ValueError("--steps times --strength must be at least 1, or nothing is redrawn")
        return self


class ControlNetGenerator:
    keeps_labels = True

    def __init__(self, sources: Sequence[Sample], classes: Sequence[str], options: ControlNetOptions) -> None:
        self.classes, self.count, self._options = tuple(classes), options.count or len(sources), options
        device, dtype = ("cuda", torch.float16) if torch.cuda.is_available() else ("cpu", torch.float32)
        with _loading("--annotator", options.annotator or f"for {options.condition}"):
            self._condition = condition_named(options.condition, options.annotator, device)
        with _loading("--controlnet", name := options.controlnet or f"lllyasviel/sd-controlnet-{options.condition}"):
            control = ControlNetModel.from_pretrained(name)
        with _loading("--diffusion", options.diffusion):
            # The safety checker returns a black image for anything it flags, and that would keep the board's labels.
            self._pipeline = StableDiffusionControlNetImg2ImgPipeline.from_pretrained(
                options.diffusion,
                controlnet=control,
                safety_checker=None,
                requires_safety_checker=False,
            ).to(device, dtype)
        self._pipeline.scheduler = DDIMScheduler.from_config(self._pipeline.scheduler.config)
        self._pipeline.set_progress_bar_config(disable=True)
        with _loading("--clip", options.clip):
            self.settings: GeneratorSettings = {
                "prompt": options.prompt or ranked_prompt(sources, options.clip, device)
            }

    def __call__(self, source: Sample, rng: np.random.Generator) -> tuple[np.ndarray, Sample]:
        original = to_pixels(source.image, 3)
        pixels = pad(original, LATENT_STRIDE)
        result = np.empty_like(pixels)
        for down, across in product(*(spans(side, 0, LARGEST_SIDE, LATENT_STRIDE) for side in pixels.shape[:2])):
            tile = self._redrawn(pixels[down.start : down.stop, across.start : across.stop], rng)
            top, left = (int(max(span.first, 0)) for span in (down, across))  # Later tiles draw over the rest.
            result[top : down.stop, left : across.stop] = tile[top - down.start :, left - across.start :]
        result = to_pixels(result[: source.size[1], : source.size[0]], 1 if is_grey(original) else 3)
        return (result > 127) * np.uint8(255) if is_thresholded(original) else result, source

    def _redrawn(self, pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        (image,) = self._pipeline(
            self.settings["prompt"],
            negative_prompt=self._options.negative_prompt,
            image=Image.fromarray(pixels),
            control_image=Image.fromarray(self._condition(np.ascontiguousarray(pixels))).convert("RGB"),
            strength=self._options.strength,
            num_inference_steps=self._options.steps,
            guidance_scale=self._options.guidance,
            generator=torch.Generator().manual_seed(int(rng.integers(2**63))),
            output_type="np",
        ).images
        if not np.isfinite(image).all():
            raise GateError(f"{self._options.diffusion} produced invalid pixels (NaN); try another --diffusion model")
        return np.rint(255 * image).astype(np.uint8)


@contextmanager
def _loading(option: str, name: str) -> Iterator[None]:
    try:
        yield
    except EdgekitError:
        raise
    except Exception as error:  # The hub, diffusers and transformers share no base class.
        cause = str(error).strip().partition("\n")[0]
        raise EdgekitError(f"cannot load the model {name}; give {option} a folder or another name: {cause}") from error
