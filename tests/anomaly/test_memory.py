import numpy as np
import pytest
import timm
import torch

from edgekit.anomaly import resnet
from edgekit.anomaly.fill import Clusters, Described, fill
from edgekit.anomaly.limit import steady_limit
from edgekit.anomaly.memory import COARSE, FINE, Bank, nearest_distances
from edgekit.inspection.anomaly_scores import auroc


@pytest.mark.parametrize("planes", [1, 3])
@torch.no_grad()
def test_the_backbone_computes_what_timms_does(planes, monkeypatch):
    torch.manual_seed(0)
    theirs = timm.create_model(resnet.WEIGHTS, zero_init_last=False).eval()
    pixels = torch.randint(256, (1, 256, 256, planes), dtype=torch.uint8)
    mean, std = (torch.tensor(theirs.pretrained_cfg[name]) for name in ("mean", "std"))
    wanted = theirs.forward_intermediates(((pixels / 255 - mean) / std).movedim(3, 1), [3], intermediates_only=True)[0]
    monkeypatch.setattr(resnet, "timm_network", lambda *_, **__: theirs)
    got = resnet.resnet18(planes, pretrained=True).eval()(pixels)[16]
    middle = np.s_[..., 7:9, 7:9]  # Ours pads with black, and theirs with the mean.
    assert wanted[middle].std() > 0 and torch.allclose(got[middle], wanted[middle], atol=1e-3)


def test_distances_are_those_to_the_nearest_entry():
    torch.manual_seed(0)
    points, entries = torch.randn(5, 8), torch.randn(20, 8)
    assert torch.allclose(nearest_distances(points, entries), torch.cdist(points, entries).amin(dim=1) ** 2, atol=1e-4)


def test_a_rare_patch_is_kept_and_is_forgotten_with_its_picture():
    torch.manual_seed(0)
    points, pictures = torch.randn(400, 40), torch.arange(400) % 4
    points[7] = 30
    clusters = Clusters(points, pictures, 10)
    gaps = [nearest_distances(points[7], clusters.means(without)).item() for without in (None, 0, 3)]
    assert gaps[0] < 1 and gaps[1] < 1 and gaps[2] > 10_000


@pytest.mark.parametrize(("stride", "noticed"), [(FINE, False), (COARSE, True)])
@torch.no_grad()
def test_only_the_coarse_bank_minds_where_a_patch_is(stride, noticed):
    torch.manual_seed(0)
    bank = Bank(stride, 40, 256)
    kinds = {each: torch.rand(2, resnet.WIDTHS[each], 1, 1) for each in (stride // 2, stride)}

    def maps(left, right):
        halves = {each: torch.cat([kind[left], kind[right]], dim=2)[None] for each, kind in kinds.items()}
        sized = {each: torch.nn.functional.interpolate(half, 16 * stride // each) for each, half in halves.items()}
        return {each: level + 0.1 * torch.randn_like(level) for each, level in sized.items()}

    usual, moved = (0, 1), (1, 1)
    left_out = fill(bank, [Described(picture, bank.describe(maps(*usual))[0]) for picture in range(12)])
    assert left_out.median() < -3 and bank(maps(*usual)).max() < 0
    assert (bank(maps(*moved)).max() > 0) == noticed


def test_one_odd_picture_hardly_moves_the_limit():
    scores = np.random.default_rng(0).normal(0, 0.1, 10).tolist()
    usual, with_odd = (steady_limit(each, len(each), 0.1).score for each in (scores, [*scores, 5]))
    assert max(scores) < usual < 0.4 and with_odd - usual < 0.1
    assert steady_limit([1, 1, 1, 1], 4, 0.1).score > 1.2


def test_auroc_counts_pairs_and_gives_half_for_a_tie():
    scores = np.array([0.1, 0.5, 0.5, 0.9])
    assert auroc(scores, np.array([0, 1, 0, 2]), np.array([3, 0, 1, 0])) == pytest.approx((3.5 + 8) / 12)
    assert auroc(scores, np.ones(4), np.zeros(4)) is None
