import os
from pathlib import Path
from types import SimpleNamespace

import pytest
from filelock import FileLock
from hypothesis import settings

os.environ.setdefault("OMP_NUM_THREADS", "1")  # The tests run in parallel, one to a core.
os.environ["HF_HUB_ETAG_TIMEOUT"] = "120"  # A download that stalls must fail its test, and not hang it.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Some tests import ONNX Runtime before edgekit can switch that off.

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Let one worker train the shared models while the others run the files that do not need them."""
    waiting = {item.path for item in items if "student" in item.fixturenames}
    first = next((item for item in items if "finished_run" in item.fixturenames), None)
    items.sort(key=lambda item: (item is not first, item.path in waiting))


@pytest.fixture(scope="session", autouse=True)
def small_batches():
    """The tests' pictures are so simple that a quarter of the usual crops teaches nearly as much in each step."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("edgekit.train.data.sampler.BATCH_PIXELS", 8 * 128**2)
        patch.setattr("edgekit.pipeline.train.SAMPLE_BATCHES", 8)
        yield


@pytest.fixture(scope="session")
def once(tmp_path_factory, worker_id):
    """Return `make(name, build)`: a folder that `build` fills once, whichever worker asks first."""
    root = tmp_path_factory.getbasetemp()
    root = root if worker_id == "master" else root.parent

    def make(name, build):
        with FileLock(root / f"{name}.lock"):
            if not (root / f"{name}.done").exists():
                build(root / name)
                (root / f"{name}.done").touch()
        return root / name

    return make


@pytest.fixture(scope="session")
def boards(once):
    from edgekit.synth.generate import write_boards

    return once("boards", lambda folder: write_boards(folder, {"train": 40, "val": 8, "test": 8}, side=128))


@pytest.fixture(scope="session")
def teacher(once, boards):
    """A teacher that has hardly been trained, with no download."""
    from edgekit import workflows

    return once(
        "teacher", lambda out: workflows.train(boards, model="effnetv2-fpn-s", out=out, steps=2, pretrained=False)
    )


@pytest.fixture(scope="session")
def student(once, boards):
    """A student that has learned the generated boards."""
    from edgekit import workflows

    return once("student", lambda out: workflows.train(boards, model="ghost-pico", out=out, steps=900))


@pytest.fixture(scope="session")
def finished_run(once, boards, student):
    from edgekit import workflows

    def run(out):
        with pytest.MonkeyPatch.context() as patch:  # So that the widths do not depend on the machine.
            patch.setattr("edgekit.pipeline.speedup._timer", lambda _, p, __: lambda plan: p.whole.flops / plan.flops)
            workflows.run(boards, out=out, teacher=student, student="ghost-pico", steps=400, speedup=1.3)

    return once("run", run)


@pytest.fixture(scope="session")
def float_onnx(finished_run):
    return finished_run / "student/model.onnx"


@pytest.fixture(scope="session")
def int8_onnx(finished_run):
    return finished_run / "calibrated/model.onnx"


@pytest.fixture
def board(boards):
    return boards / "test/images/test-0000.jpg"


@pytest.fixture
def real_data():
    folder = Path(os.environ.get("EDGEKIT_DATA", Path(__file__).parents[2] / "shared/data"))
    if not folder.is_dir():
        pytest.skip("the public datasets are not here; set EDGEKIT_DATA to their folder")
    return folder


@pytest.fixture
def cli(capsys):
    """Return `run(*arguments)`, which gives the exit status, standard output and standard error."""
    from edgekit.cli import main

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main(list(map(str, arguments)))
        return stopped.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def fake_time(monkeypatch):
    """The time as the training code sees it. It moves only when a test changes `now`."""
    time = SimpleNamespace(now=0.0, monotonic=lambda: time.now)
    for module in ("pipeline.clock", "pipeline.validation", "train.fit"):
        monkeypatch.setattr(f"edgekit.{module}.time", time)
    return time


@pytest.fixture
def trt(monkeypatch):
    from tests import doubles

    return doubles.install(monkeypatch)


@pytest.fixture
def engine(trt, float_onnx, tmp_path):
    from edgekit import workflows

    workflows.export(float_onnx, format="tensorrt", batch=2, max_size=256, out=tmp_path / "model.engine")
    trt.cuda.calls.clear()
    return tmp_path / "model.engine"
