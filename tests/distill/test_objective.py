import pytest
import torch

from edgekit import EdgekitError
from edgekit.checkpoint import CheckpointTeacher
from edgekit.distill.balance import Balance
from edgekit.distill.losses import feature_centre, feature_difference
from edgekit.distill.objective import Distillation
from edgekit.distill.pairing import on_levels
from edgekit.distill.recipe import SHIPPED, find_recipe
from edgekit.nn.detector import Knowledge
from edgekit.nn.head import to_boxes
from edgekit.teachers import TEACHERS
from edgekit.train.data.views import View
from tests.helpers import random_batch, untrained

EVERY_LOSS = ["fcd", "fdd", "cd", "mimic", "score", "box"]


def distillation(student, teacher, losses):
    return Distillation(
        student.model, CheckpointTeacher(teacher), find_recipe("", "", losses=losses), student.blank_input(128)
    )


@pytest.mark.parametrize("loss", EVERY_LOSS)
def test_each_loss_can_be_chosen_alone_and_trains_only_the_student(loss):
    student, teacher = untrained("ghost-pico"), untrained("effnetv2-fpn-s")
    teacher.model.head.levels["8"].classify.bias.data.fill_(0)
    objective = distillation(student, teacher, [loss]).train()
    terms = objective(batch := objective.prepare(random_batch()))
    assert set(terms) == {"class", "box", f"kd-{loss}"}
    terms[f"kd-{loss}"].backward()
    assert student.model.backbone.stem[1].conv.weight.grad.any()
    assert all(name.startswith(("model.", "adapters.", "mimics.")) for name, _ in objective.named_parameters())
    assert not any(level.requires_grad for maps in batch.knowledge for level in maps.values())


@pytest.mark.parametrize(
    ("teacher", "student"),
    [
        ("effnetv2-fpn", "ghost-pico"),
        ("sshp-yolo", "ghost-pico"),
        *((name, "ghost-paper") for name in TEACHERS if name.endswith("-s")),
    ],
)
def test_pairs_with_different_levels(teacher, student):
    objective = distillation(untrained(student), untrained(teacher), EVERY_LOSS).train()
    assert all(term.isfinite() for term in objective(objective.prepare(random_batch())).values())


def test_a_balanced_loss_pulls_by_its_weight_whatever_its_scale():
    balance, features = Balance(3), torch.randn(50, requires_grad=True)
    detection, terms = features.square().sum(), [1e4 * features.sum(), 1e-4 * features.abs().sum(), 0 * features.sum()]
    factors = balance(detection, terms, [features])
    pulls = [torch.autograd.grad(loss, features, retain_graph=True)[0].norm() for loss in (detection, *terms)]
    assert (factors * torch.stack(pulls[1:]) / pulls[0]).tolist() == pytest.approx([1, 1, 0])


def test_each_view_has_its_own_adapter_to_the_teachers_features():
    objective = distillation(untrained("ghost-pico"), untrained("ghost-nano"), ["mimic"]).train()
    batch, taught = objective.prepare(random_batch()), []
    for view in (View(), View(flip_x=True)):
        objective.zero_grad()
        objective(batch.transformed(view))["kd-mimic"].backward()
        taught.append({name for name, adapter in objective.mimics.items() if adapter.weight.grad is not None})
    assert all(taught) and taught[0].isdisjoint(taught[1])


@pytest.mark.parametrize("loss", ["fcd", "fdd"])
def test_standardising_keeps_the_centre_that_the_papers_losses_use(loss):
    """In a batch of one, subtracting each channel's mean would leave no centre at all."""
    student, teacher = untrained("ghost-pico"), untrained("ghost-nano")
    objective = distillation(student, teacher, [loss])
    objective.balance, objective.recipe = None, objective.recipe.model_copy(update={"weights": {loss: 1}})
    batch = objective.prepare(random_batch(count=1))
    ours, theirs = student.model(batch.pixels).features, batch.knowledge.features
    if loss == "fcd":
        unit = [{s: f / f.square().mean().sqrt() for s, f in side.items()} for side in (ours, theirs)]
        terms = [feature_centre(objective.adapters[str(s)](unit[0][s]), unit[1][s]) for s in theirs]
    else:
        terms = [feature_difference(ours[s], theirs[s]) for s in theirs]
    assert objective.recipe.standardise
    assert objective(batch)[f"kd-{loss}"].item() == pytest.approx(torch.stack(terms).mean().item(), rel=1e-4)


def test_feature_losses_need_a_stride_in_common():
    with pytest.raises(EdgekitError, match="stride in common"):
        distillation(untrained("ghost-pico", (8,)), untrained("ghost-pico", (32,)), ["fdd"])


@pytest.mark.parametrize(
    ("theirs", "ours", "lands_on"), [((8, 16), (8,), 8), ((16,), (8, 16, 32), 16), ((16,), (32,), 32)]
)
def test_a_detection_moves_to_the_students_level_for_its_size(theirs, ours, lands_on):
    scores = {stride: torch.zeros(1, 2, 128 // stride, 128 // stride) for stride in theirs}
    scores[16][0, 1, 3, 4] = 0.9
    distances = {stride: torch.full((1, 4, *level.shape[2:]), 50.0) for stride, level in scores.items()}
    moved = on_levels(Knowledge({}, scores, scores, distances), ours)
    assert [stride for stride, level in moved.scores.items() if level.any()] == [lands_on]
    boxes = to_boxes(moved.distances)[lands_on][0][:, moved.scores[lands_on][0, 1] == 0.9]
    assert boxes.T.unique(dim=0).tolist() == [[22, 6, 122, 106]]


def test_recipes(tmp_path):
    assert all(find_recipe("", "", path.stem).losses for path in SHIPPED.glob("*.yaml"))
    assert find_recipe("effnetv2-fpn", "ghost-paper").losses == ("fcd", "fdd", "cd")
    paper = find_recipe("", "", "paper")
    assert (paper.weights, paper.reuse) == ({"fcd": 0.01, "fdd": 200, "cd": 5}, 1)
    with pytest.raises(EdgekitError, match="box loss has no weight"):
        find_recipe("", "", "paper", ["box"])
    with pytest.raises(EdgekitError, match="Did you mean 'fcd'"):
        find_recipe("", "", None, ["fcd2"])
    (tmp_path / "mine.yaml").write_text("{losses: [cd], weights: {cd: 1}, schedule: {rate: 1}}")
    with pytest.raises(EdgekitError, match=r"mine\.yaml.*rate"):
        find_recipe("", "", tmp_path / "mine.yaml")
