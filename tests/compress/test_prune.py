import subprocess
import sys

import pytest
import torch
from torch import nn

from edgekit import GateError, workflows
from edgekit.compress.groups import find_groups, remove_channels
from edgekit.compress.prune import VECTOR, prune
from edgekit.nn.detector import Decoded, count_parameters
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


def test_the_asked_speedup_is_reached_with_aligned_widths():
    checkpoint = untrained("ghost-small", (8, 16, 32))
    assert 2 <= prune(checkpoint.model, [random_batch()], 2, checkpoint.blank_input()) < 2.3
    norms = (layer for layer in checkpoint.model.modules() if isinstance(layer, nn.BatchNorm2d))
    assert all(norm.num_features % VECTOR == 0 for norm in norms)


def test_channels_that_do_not_matter_go_first():
    checkpoint = untrained("ghost-nano")
    norm = checkpoint.model.head.levels["8"].trunk[0].norm
    norm.weight.data[::4] = 0
    prune(checkpoint.model, [random_batch()], 1.01, checkpoint.blank_input())
    assert norm.weight.tolist() == [1] * 48


def test_an_impossible_speedup_says_what_is_possible():
    checkpoint = untrained("ghost-pico")
    with pytest.raises(GateError, match="at most"):
        prune(checkpoint.model, [random_batch()], 50, checkpoint.blank_input())


def test_a_twice_pruned_checkpoint_loads_in_a_new_process(boards, tmp_path):
    workflows.train(boards, model="ghost-nano", out=tmp_path / "whole", steps=1)
    once = workflows.prune(tmp_path / "whole", boards, speedup=1.2, out=tmp_path / "once", steps=1)
    twice = workflows.prune(tmp_path / "once", boards, speedup=1.2, out=tmp_path / "twice", steps=1)
    script = (
        "import sys; from edgekit.checkpoint import Checkpoint, count_parameters;"
        "print(count_parameters(Checkpoint.load(sys.argv[1]).model))"
    )
    assert (
        int(subprocess.check_output([sys.executable, "-c", script, twice["out"]])) == twice["params"] < once["params"]
    )
