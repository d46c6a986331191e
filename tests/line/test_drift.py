import numpy as np
import pytest

from edgekit import workflows
from edgekit.core.manifest import GoodBoardFigures, PictureRange
from edgekit.core.picture_stats import measure
from edgekit.line import drift
from edgekit.line.drift import Drift
from tests.helpers import manifest_for
from tests.line.stand_in import BOARD, png

LEVELS = measure(BOARD).levels
PICTURES = PictureRange(
    lowest=LEVELS._asdict(), highest=LEVELS._asdict(), textures="0" * 1024, unfamiliar=0, boards=9, light=1.3
)
MANIFEST = manifest_for(pictures=PICTURES, on_good_boards=GoodBoardFigures(stopped=0.05, score=0.1))


def first_alarm(boards, light=lambda _: 1, stops=lambda _: 0.2, score=lambda _: 0.1, sharpness=lambda _: 1):
    """The light flickers by 3%, and one picture in fifty is nearly black."""
    monitor, rng = Drift(MANIFEST), np.random.default_rng(0)
    for number in range(boards):
        gain = light(number) * rng.normal(1, 0.03) * (0.2 if number % 50 == 7 else 1)
        row = {"verdict": "FAIL" if rng.random() < stops(number) else "PASS", "score": rng.exponential(score(number))}
        monitor.add(row, LEVELS._replace(white=LEVELS.white * gain, sharpness=LEVELS.sharpness * sharpness(number)))
        if alarms := monitor.alarms():
            assert any(reading["alarm"] for reading in monitor.readings())
            return number, alarms
    return None


def test_a_steady_line_raises_no_alarm_though_it_has_defects_and_bad_pictures():
    assert first_alarm(5000) is None


@pytest.mark.parametrize(
    ("change", "alarm", "by"),
    [
        ({"light": lambda number: 1 - 0.3 * number / 500}, "the pictures are becoming too dark", 120),
        ({"sharpness": lambda number: 1 - number / 500}, "the pictures are becoming out of focus or smeared", 80),
        ({"stops": lambda number: 0.2 if number < 300 else 0.5}, "the stop rate has changed", 500),
        ({"score": lambda number: 0.1 if number < 300 else 0.2}, "the score of passed boards has changed", 550),
    ],
)
def test_each_kind_of_drift_is_named_in_time(change, alarm, by):
    number, alarms = first_alarm(600, **change)
    assert alarms == [alarm] and 25 < number < by


def test_a_fading_lamp_is_noticed_within_a_wide_range_of_training_pictures():
    monitor = Drift(manifest_for(pictures=PICTURES.model_copy(update={"lowest": LEVELS._asdict() | {"white": 40}})))
    for number, white in enumerate(np.random.default_rng(0).uniform(120, 220, 500)):
        light = white * (1 - 0.3 * number / 500)
        monitor.add({"verdict": "PASS", "light": light}, LEVELS._replace(white=light))
    assert monitor.alarms() == ["the light has changed"] and monitor.readings()[0]["alarm"]


def test_a_line_that_gets_as_good_as_training_raises_no_alarm():
    assert first_alarm(800, stops=lambda number: 0.5 if number < 300 else 0.05) is None


def test_a_restart_does_not_make_a_drifted_line_the_standard(model, tmp_path, monkeypatch):
    monkeypatch.setattr(drift, "BOARDS", 20)
    for broken in (False, True):
        rows = workflows.inspect(model, (png(broken, serial=n) for n in range(20)), out=tmp_path / "out")
    assert rows[-1]["drift"] == ["the stop rate has changed"]
