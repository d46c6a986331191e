import pytest

from edgekit import workflows
from edgekit.checkpoint import MODELS
from tests.workflows.shapes import STEPS, TINY, draw_shapes


@pytest.fixture
def tiny(monkeypatch):
    for name, changes in TINY.items():
        monkeypatch.setitem(MODELS, name, MODELS[name].model_copy(update=changes))


@pytest.fixture
def shapes(once):
    return once("shapes", draw_shapes)


@pytest.fixture
def trained(once, shapes, tiny):
    def train(name):
        return once(name, lambda out: workflows.train(shapes, model=name, out=out, steps=STEPS[name], pretrained=False))

    return train
