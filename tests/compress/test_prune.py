import subprocess
import sys

import pytest
import torch
from torch import nn

from edgekit import GateError, workflows
from edgekit.checkpoint import Checkpoint
from edgekit.compress.groups import find_groups, remove_channels
from edgekit.compress.prune import TENSOR_CORES, VECTOR, Pruner
from edgekit.export.size import count_gflops
from edgekit.export.to_onnx import to_onnx
from edgekit.export.weights import with_kernels
from edgekit.nn.detector import Decoded, count_parameters
from edgekit.nn.flops import count_flops
from edgekit.pipeline import speedup
from edgekit.pipeline.speedup import Goal, depth_for
from tests.helpers import random_batch, untrained


@pytest.mark.parametrize(("name", "levels"), [("ghost-pico", (8,)), ("ghost-nano", (8, 16, 32)), ("ghost-paper", ())])
def test_removing_silent_channels_changes_nothing(name, levels):
    checkpoint = untrained(name, levels)
    model, blank, pixels = checkpoint.model, checkpoint.blank_input(), random_batch().pixels
    groups = find_groups(model, blank)
    doomed = {group: torch.randperm(group.root.out_channels)[:3] for group in groups}
    with torch.no_grad():
        for group, chosen in doomed.items():
            for norm, channels, roots in group.norms:
                silent = channels[torch.isin(roots, chosen)]
                norm.weight[silent] = norm.bias[silent] = 0
        before, size = Decoded(model)(pixels), count_parameters(model)
    for group, chosen in doomed.items():
        remove_channels(model, blank, group, chosen.tolist())
    assert count_parameters(model) < size
    assert {layer for group in groups for layer, *_ in group.norms} == {
        layer for layer in model.modules() if isinstance(layer, nn.BatchNorm2d)
    }
    for old, new in zip(before, Decoded(model)(pixels), strict=True):
        assert torch.allclose(old, new, rtol=1e-3, atol=0.02 * old.std().item())


def pruner_for(checkpoint):
    return Pruner(checkpoint.model, [random_batch()], checkpoint.blank_input())


@pytest.mark.parametrize("form", [Checkpoint.copy, speedup.int8_form])
def test_what_is_timed_is_what_is_then_cut_and_its_widths_are_aligned(form):
    checkpoint = untrained("ghost-nano", (8, 16))
    graph, pruner, blank = to_onnx(form(checkpoint)), pruner_for(checkpoint), checkpoint.blank_input()
    plan = pruner.plan(1.5)
    pruner.cut(plan)
    flops = count_flops(checkpoint.model, blank)[""]
    assert plan.flops == pytest.approx(flops) == pytest.approx(pruner.whole.flops / 1.5, rel=0.1)
    assert count_gflops(with_kernels(graph, plan.kernels), blank.numpy(), "") == pytest.approx(flops / 2e9)
    norms = (layer for layer in checkpoint.model.modules() if isinstance(layer, nn.BatchNorm2d))
    assert all(norm.num_features % VECTOR == 0 for norm in norms)


def test_channels_that_do_not_matter_go_first():
    checkpoint = untrained("ghost-nano")
    norm = checkpoint.model.head.levels["8"].trunk[0].norm
    width = norm.num_features
    norm.weight.data[:VECTOR] = 0
    pruner = pruner_for(checkpoint)
    pruner.cut(pruner.plan(1.08))
    assert norm.weight.tolist() == [1] * (width - VECTOR)


def clock_gaining(share):
    """Return a clock on which latency falls by that share of what FLOPs do."""
    return lambda _, pruner, __: lambda plan: 1 + share * (pruner.whole.flops / plan.flops - 1)


def test_the_clock_decides_on_a_cpu_and_flops_elsewhere(monkeypatch):
    checkpoint = untrained("ghost-nano")
    pruner = pruner_for(checkpoint)
    monkeypatch.setattr(speedup, "_timer", clock_gaining(0.5))
    for target, fewer_flops in (("cpu", 1.8), ("jetson", 1.4)):
        depth = depth_for(Goal(speedup=1.4, target=target), checkpoint, pruner)
        assert depth.speedup == pytest.approx(1.4, rel=0.1)
        assert pruner.whole.flops / pruner.plan(depth.factor).flops == pytest.approx(fewer_flops, rel=0.1)
    with pytest.raises(GateError, match="times as fast in onnxruntime, not 50"):
        depth_for(Goal(speedup=50), checkpoint, pruner)
    assert 1.5 < depth_for(Goal(speedup=50, for_cycle_time=True), checkpoint, pruner).speedup < 50


def test_a_resumed_job_keeps_the_widths_that_it_timed(boards, student, tmp_path, monkeypatch):
    monkeypatch.setattr(speedup, "_timer", clock_gaining(1))
    first = workflows.prune(student, boards, speedup=1.1, out=tmp_path, steps=1)
    (tmp_path / "manifest.json").unlink()
    monkeypatch.setattr(speedup, "_timer", clock_gaining(0.2))
    assert workflows.prune(student, boards, speedup=1.1, out=tmp_path, steps=1)["params"] == first["params"]


def test_a_twice_pruned_checkpoint_loads_in_a_new_process(boards, tmp_path):
    workflows.train(boards, model="ghost-nano", out=tmp_path / "whole", steps=1)
    once = workflows.prune(tmp_path / "whole", boards, speedup=1.2, target="gpu", out=tmp_path / "once", steps=1)
    twice = workflows.prune(tmp_path / "once", boards, speedup=1.2, target="gpu", out=tmp_path / "twice", steps=1)
    script = (
        "import sys; from edgekit.checkpoint import Checkpoint, count_parameters;"
        "print(count_parameters(Checkpoint.load(sys.argv[1]).model))"
    )
    assert (
        int(subprocess.check_output([sys.executable, "-c", script, twice["out"]])) == twice["params"] < once["params"]
    )


def test_for_a_gpu_the_widths_that_are_cut_suit_tensor_cores():
    checkpoint = untrained("ghost-small")
    pruner = Pruner(checkpoint.model, [random_batch()], checkpoint.blank_input(), TENSOR_CORES)
    left = [group.root.out_channels - count for group, count in pruner.plan(1.4).removed.items() if count]
    assert left and all(width % TENSOR_CORES == 0 for width in left)
