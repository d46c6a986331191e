"""Several processes, several threads, and no network."""

import json
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import safetensors.torch
import timm
import torch

import edgekit
from edgekit import EdgekitError, workflows
from edgekit.checkpoint import MODELS, Checkpoint
from edgekit.train import fit
from edgekit.train.data import sampler
from tests.helpers import ONNX_RUNTIMES, write

# Both processes get the batches of one that is alone, so that their mean gradient must be its gradient.
WORKER = """
import atexit, datetime, pathlib, sys, time, torch
from types import SimpleNamespace
atexit.register(lambda: print("left:", *map(pathlib.Path.read_text, pathlib.Path("/proc/self/task").glob("*/comm"))))
from edgekit import workflows
from edgekit.train import fit
from edgekit.train.data import loader, sampler
from edgekit.train.distributed import process_group
data, teacher, out = sys.argv[1:]
sampler.BATCH_PIXELS, fit.SAVE_EVERY_SECONDS, fit.bfloat16_is_faster = 4 * 128**2, 0, lambda _: False
kept, train = [], fit.fit
def spying(objective, *arguments, **options):
    kept.append(objective)
    return train(objective, *arguments, **options)
import edgekit.pipeline.orchestrator
edgekit.pipeline.orchestrator.fit = spying
workflows.train(data, model="ghost-pico", steps=4, out=f"{out}/own")
# In one write, or the two processes' words could interleave.
sys.stdout.write(f"weights {sum(each.double().abs().sum().item() for each in kept[0].parameters())} ")
loader.process_group = lambda: SimpleNamespace(rank=0, world_size=1)
workflows.distill(data, teacher=teacher, student="ghost-pico", steps=4, out=f"{out}/same")
# Work on rank zero may take longer than the timeout of the group that carries the gradients.
torch.distributed.distributed_c10d._set_pg_timeout(datetime.timedelta(seconds=0.5))
assert process_group().on_rank_zero(lambda: time.sleep(2) or "labels") == "labels"
"""


def test_two_processes_agree_with_each_other_and_with_one(boards, student, tmp_path, monkeypatch):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"]
    script = write(tmp_path / "worker.py", WORKER)
    printed = subprocess.check_output(
        [*torchrun, "--nproc-per-node", "2", script, boards, student, tmp_path], text=True
    )
    first, second = (part.split()[0] for part in printed.split("weights")[1:])
    assert first == second
    assert printed.count("left:") == 2 and "gloo" not in printed.partition("left:")[2]

    monkeypatch.setattr(sampler, "BATCH_PIXELS", 4 * 128**2)
    monkeypatch.setattr(fit, "bfloat16_is_faster", lambda _: False)
    workflows.train(boards, model="ghost-pico", steps=4, out=tmp_path / "own-alone")
    workflows.distill(boards, teacher=student, student="ghost-pico", steps=4, out=tmp_path / "same-alone")
    own, own_alone, same, same_alone = (
        Checkpoint.load(tmp_path / name).manifest for name in ("own", "own-alone", "same", "same-alone")
    )
    assert same.weights_sha256 == same_alone.weights_sha256 and own.weights_sha256 != own_alone.weights_sha256
    assert own.lineage[0].details.processes == 2


def test_run_refuses_torchrun(boards, tmp_path, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(EdgekitError, match="Only train and distill can be started with torchrun"):
        workflows.run(boards, out=tmp_path)


@pytest.mark.parametrize("runtime", [*ONNX_RUNTIMES, "pytorch"])
def test_one_model_serves_several_threads(float_onnx, boards, runtime):
    judge = edgekit.Inspector(edgekit.load(float_onnx.parent if runtime == "pytorch" else float_onnx, runtime=runtime))
    images = sorted((boards / "test/images").iterdir()) * 5

    def answer(image):
        return json.dumps(judge.inspect(image).found.to_json())

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(answer, images)) == list(map(answer, images))


def test_a_folder_takes_the_place_of_the_only_download(boards, tmp_path, monkeypatch):
    def refuse(*arguments):
        pytest.fail(f"it reached for the network: {arguments}")

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.setenv("EDGEKIT_BACKBONES", str(tmp_path))
    spec = MODELS["effnetv2-fpn-s"].fitted((8,))
    with pytest.raises(EdgekitError, match=r"\.safetensors is missing"):
        workflows.train(boards, model="effnetv2-fpn-s", steps=1, out=tmp_path / "out")
    weights = timm.create_model(spec.backbone).state_dict()
    safetensors.torch.save_file(weights, tmp_path / f"{spec.backbone}.safetensors")
    stem = weights["conv_stem.weight"]
    assert any(
        each.shape == stem.shape and torch.equal(each, stem) for each in spec.build(3, 1, pretrained=True).parameters()
    )
