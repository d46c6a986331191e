import torch

from edgekit.nn.assign import IGNORE, Targets
from edgekit.train.objective import Objective
from edgekit.train.partial_labels import TOP_K, PartlyLabelled, ignore_suspects
from tests.helpers import random_batch, untrained

BOXES = torch.tensor([[[x, 0.0, x + 10, 10] for x in range(0, 240, 20)]])
SHOT = Targets(BOXES[:, :1], torch.zeros(1, 1, dtype=torch.long))


def spared(scores):
    boxes, labels, _ = ignore_suspects(SHOT, BOXES, scores[None, :, None])
    assert labels[0, 0] == 0
    return (boxes[(labels == IGNORE) & boxes.any(dim=2)][:, 0] / 20).tolist()


def test_the_best_few_unlabelled_detections_are_ignored_however_faint():
    assert spared(torch.linspace(0.02, 0.01, 12)) == list(range(1, 1 + TOP_K))


def test_any_number_of_sure_ones_are_ignored():
    assert spared(torch.tensor([0.9] * 9 + [0.6, 0.4, 0.1])) == list(range(1, 10))


def test_every_other_image_teaches_them_as_background():
    twice = Targets(*(torch.cat([each, each]) for each in SHOT[:2]))
    boxes, _, _ = ignore_suspects(twice, torch.cat([BOXES, BOXES]), torch.full((2, 12, 1), 0.9))
    assert boxes.any(dim=2).sum(dim=1).tolist() == [12, 1]


def test_a_model_is_not_punished_for_what_it_suspects():
    model, batch = untrained("ghost-pico").model, random_batch(count=1, boxes=[(20, 30, 50, 56)])
    model.head.levels["8"].classify.bias.data[1] = 2
    assert PartlyLabelled(model, [1])(batch)["class"] < 0.1 * Objective(model)(batch)["class"]
