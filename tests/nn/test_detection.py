import numpy as np
import pytest
import torch

from edgekit.nn.assign import IGNORE, Targets, assign, simota
from edgekit.nn.blocks import Patches
from edgekit.nn.head import Prediction, flatten, to_boxes, to_distances
from edgekit.nn.levels import levels_for
from edgekit.nn.losses import dense_loss
from edgekit.nn.render import rendered

MAPS = {8: torch.zeros(1, 1, 16, 16), 16: torch.zeros(1, 1, 8, 8)}


def assigned(*rows):
    table = torch.tensor([rows])
    return assign(MAPS, Targets(table[..., :4].float(), table[..., 4].long()))


def test_a_box_gets_the_cells_near_its_centre_on_the_level_for_its_size():
    small, large = assigned([12, 12, 44, 44, 1]), assigned([0, 0, 112, 112, 0])
    assert small.centres.tolist() == [[x, y] for y in (20, 28, 36) for x in (20, 28, 36)]
    assert (large.positive[0, :256].sum(), large.positive[0, 256:].sum()) == (0, 9)


def test_a_thin_box_is_learned_on_a_finer_level_than_its_length_suggests():
    crack = assigned([0, 20, 112, 36, 0])
    assert crack.positive[0, :256].any() and not crack.positive[0, 256:].any()


def test_a_box_smaller_than_a_cell_is_still_learned():
    assert assigned([7, 7, 9, 10, 0]).positive.any()


def test_the_smaller_box_wins_a_shared_cell():
    both = assigned([0, 0, 56, 56, 0], [24, 24, 32, 32, 1])
    assert both.centres[both.labels == 1].tolist() == [[28, 28]]


def test_a_cut_off_box_is_neither_defect_nor_background():
    cut = assigned([0, 0, 8, 16, IGNORE], [0, 0, 0, 0, IGNORE])
    assert not cut.positive.any()
    assert (~cut.counted)[0].nonzero().flatten().tolist() == [0, 16]


def test_boxes_are_distances_from_cell_centres_row_by_row():
    distances = torch.tensor([1.0, 2, 3, 4])[None, :, None, None].expand(1, 4, 2, 3)
    assert flatten(to_boxes({8: distances}))[0, [0, 5]].tolist() == [[3, 2, 7, 8], [19, 10, 23, 16]]


@pytest.mark.parametrize(("left", "free"), [(0, True), (1, False)])
def test_a_box_may_go_on_where_the_crop_cuts_its_label(left, free):
    label = assigned([left, 16, 48, 64, 0])
    boxes = {
        s: torch.tensor([-30.0, 16, 48, 64])[None, :, None, None].expand(1, 4, *m.shape[2:]) for s, m in MAPS.items()
    }
    assert (dense_loss(Prediction({}, MAPS, to_distances(boxes), {}), label)["box"] < 1e-4) == free


def test_simota_gives_a_box_the_cells_that_predict_it_best():
    logits = {stride: torch.zeros(1, 2, *level.shape[2:]) for stride, level in MAPS.items()}
    distances = {stride: torch.ones(1, 4, *level.shape[2:]) for stride, level in MAPS.items()}
    targets = Targets(torch.tensor([[[16.0, 16, 64, 64], [0, 0, 0, 0]]]), torch.tensor([[1, IGNORE]]))
    distances[16][0, :, 2, 2] = 24  # Exactly the box, on a level that its size would not give it.
    distances[8][0, :, 14, 14] = torch.tensor([100.0, 100, -52, -52])  # The same, from too far away.
    assert simota(Prediction({}, logits, distances, {}), targets).centres.tolist() == [[40, 40]]
    distances[8][0, :, 4, 4:6] = torch.tensor([[20.0, 20, 28, 28], [28, 20, 20, 28]]).T
    assert simota(Prediction({}, logits, distances, {}), targets).centres.tolist() == [[36, 36], [44, 36], [40, 40]]


def test_rendered_boxes_land_where_a_student_learns_them():
    boxes = torch.tensor([[[12.0, 12, 44, 44], [13, 12, 44, 44], [0, 0, 112, 112]]])
    knowledge = rendered(MAPS, (8, 16), boxes, torch.tensor([[[0.1, 0.9], [0, 0.4], [0.7, 0]]]))
    learned = assigned([12, 12, 44, 44, 1], [0, 0, 112, 112, 0])
    scores = flatten(knowledge.scores)
    assert torch.equal(scores.amax(dim=2) > 0.35, learned.positive)
    assert torch.equal(scores[learned.positive].argmax(dim=1), learned.labels)
    assert torch.allclose(flatten(to_boxes(knowledge.distances))[learned.positive], learned.boxes, atol=1e-4)
    assert torch.allclose(flatten(knowledge.logits).sigmoid(), scores, atol=0.006)


def test_patches_hold_each_square_of_pixels():
    pixels = torch.arange(2 * 4 * 6 * 3, dtype=torch.uint8).reshape(2, 4, 6, 3)
    assert Patches(2).arrange(pixels)[1, :, 1, 2].tolist() == pixels[1, 2:4, 4:6].flatten().tolist()


@pytest.mark.parametrize(
    ("sides", "levels"), [([30] * 19 + [170], (8,)), ([30, 100, 200], (8, 16, 32)), ([900], (32,))]
)
def test_levels_follow_the_boxes(sides, levels):
    assert levels_for(np.array([[0, 0, side, 10] for side in sides])) == levels
