"""The real pipelines, on tiny components with random weights."""

import json
import string

import numpy as np
import pytest
import torch

from edgekit import EdgekitError, GateError, workflows
from edgekit.core.images import read_image
from edgekit.data import open_dataset
from tests.helpers import RELEASED, write


def save_components(folder):
    import diffusers
    import transformers

    from edgekit.synth.conditions import HED_DEPTHS, HED_FILE

    torch.manual_seed(0)
    tokens = ["<|startoftext|>", "<|endoftext|>", *(c + end for c in string.printable[:94] for end in ("", "</w>"))]
    write(folder / "words/vocab.json", json.dumps({token: number for number, token in enumerate(tokens)}))
    write(folder / "words/merges.txt", "#version: 0.2\n")
    tokenizer = transformers.CLIPTokenizer.from_pretrained(folder / "words", model_max_length=77)
    small = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1, "num_hidden_layers": 1}
    text = small | {"vocab_size": len(tokens), "bos_token_id": 0, "eos_token_id": 1}
    seeing = small | {"image_size": 32, "patch_size": 16}
    clip = transformers.CLIPModel(transformers.CLIPConfig(text_config=text, vision_config=seeing, projection_dim=8))
    depth = transformers.DPTConfig(
        **seeing | {"num_hidden_layers": 4},
        backbone_out_indices=[0, 1, 2, 3],
        neck_hidden_sizes=[4] * 4,
        fusion_hidden_size=8,
    )
    for part in (clip, tokenizer, transformers.CLIPImageProcessor(size=32, crop_size=32)):
        part.save_pretrained(folder / "clip")
    for part in (transformers.DPTForDepthEstimation(depth), transformers.DPTImageProcessor(size=32)):
        part.save_pretrained(folder / "depth")

    hed = {"norm": torch.zeros(1, 3, 1, 1)}
    for block, count in enumerate(HED_DEPTHS, start=1):
        for name in [*(f"convs.{layer}" for layer in range(count)), "projection"]:
            layer = torch.nn.Conv2d(3, 1, 1) if name == "projection" else torch.nn.Conv2d(3, 3, 3)
            hed |= layer.state_dict(prefix=f"block{block}.{name}.")
    (folder / "hed").mkdir()
    torch.save(hed, folder / "hed" / HED_FILE)

    unet = diffusers.UNet2DConditionModel(
        block_out_channels=(4, 4),
        down_block_types=("DownBlock2D", "CrossAttnDownBlock2D"),
        up_block_types=("CrossAttnUpBlock2D", "UpBlock2D"),
        layers_per_block=1,
        norm_num_groups=2,
        cross_attention_dim=8,
        attention_head_dim=2,
    )
    control = diffusers.ControlNetModel.from_unet(unet, conditioning_embedding_out_channels=(4, 4, 4, 4))
    for parameter in control.parameters():  # Its last layers start at zero, which would hide the condition.
        torch.nn.init.normal_(parameter, std=0.3)
    control.save_pretrained(folder / "controlnet")
    vae = diffusers.AutoencoderKL(
        block_out_channels=(4,) * 4,
        down_block_types=("DownEncoderBlock2D",) * 4,
        up_block_types=("UpDecoderBlock2D",) * 4,
        norm_num_groups=2,
    )
    encoder = transformers.CLIPTextModel(transformers.CLIPTextConfig(**text))
    scheduler = diffusers.PNDMScheduler(steps_offset=1)
    pipeline = diffusers.StableDiffusionPipeline(vae, encoder, tokenizer, unet, scheduler, None, None, None, False)
    pipeline.save_pretrained(folder / "diffusion")


@pytest.fixture
def redraw(once, boards, tmp_path):
    parts = once("diffusion", save_components)

    def run(name="out", condition="canny", **options):
        models = {each: str(parts / each) for each in ("diffusion", "controlnet", "clip")}
        options = (
            models | {"annotator": str(parts / condition), "condition": condition, "count": 2, "steps": 4} | options
        )
        done = workflows.synth(boards, method="controlnet", out=tmp_path / name, **options)
        return done, [sample for sample in open_dataset(tmp_path / name).samples if sample.source]

    return run


def test_variants_keep_their_labels_and_follow_their_condition(redraw, boards):
    from edgekit.synth.prompts import PHRASES

    sources, pictures = {sample.image.name: sample for sample in open_dataset(boards).split("train")}, []
    for condition in ("canny", "depth", "hed"):
        done, variants = redraw(condition, condition)
        assert len(variants) == 2 and len(set(done["prompt"].split(", ")) & set(PHRASES)) >= 8
        for variant in variants:
            assert variant.size == (128, 128) and np.allclose(variant.boxes, sources[variant.source].boxes, atol=1e-3)
        pictures.append(read_image(variants[0].image).tobytes())
    assert len(set(pictures)) == 3


def test_tiles_cover_a_large_image(redraw, monkeypatch):
    from edgekit.synth import controlnet

    monkeypatch.setattr(controlnet, "LARGEST_SIDE", 64)
    monkeypatch.setattr(controlnet.ControlNetGenerator, "_redrawn", lambda _, pixels, __: 255 - pixels)
    done, (variant, _) = redraw(prompt="a board")
    assert done["prompt"] == "a board"
    assert (read_image(variant.image) == 255 - read_image(variant.image.with_name(variant.source))).all()


def test_a_teacher_drops_the_variants_that_lost_a_defect(redraw, monkeypatch):
    from edgekit.synth.controlnet import ControlNetGenerator

    with pytest.raises(GateError, match="kept its defects"):  # Random weights draw only noise.
        redraw("noise", teacher=RELEASED / "model.onnx", prompt="a board")
    monkeypatch.setattr(ControlNetGenerator, "_redrawn", lambda _, pixels, __: pixels)
    assert redraw("same", teacher=RELEASED / "model.onnx", prompt="a board")[0]["dropped"] == 0


def test_a_model_that_cannot_be_loaded_is_named(redraw, tmp_path):
    with pytest.raises(EdgekitError, match="give --controlnet a folder"):
        redraw(controlnet=str(tmp_path))
    assert not (tmp_path / "out").exists()
