"""`run` and `demo`: teacher, student, pruning and quantization within one time budget."""

import json
import math
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from pydantic import Field

from edgekit.checkpoint import MANIFEST, Checkpoint, spec_named
from edgekit.core.console import say
from edgekit.core.errors import EdgekitError, GateError, reading
from edgekit.core.files import PathLike, read_text
from edgekit.core.folders import output_folder, refuse_foreign, remove
from edgekit.core.manifest import Record
from edgekit.data import DataLike, Sample
from edgekit.inspection.thresholds import check_escape_rate
from edgekit.loading import load_for_many
from edgekit.runtime.scoring import score
from edgekit.stages.labelling import Labelling, Unlabelled
from edgekit.stages.options import Clock, Options
from edgekit.stages.pruning import Goal, Target
from edgekit.stages.stage import PRODUCTS, Stage, recipe_for
from edgekit.stages.training_set import TrainingSet
from edgekit.synth.generate import write_boards
from edgekit.teachers import TEACHERS
from edgekit.train.schedule import Budget
from edgekit.train.team import require_one_process
from edgekit.workflows import shipping
from edgekit.workflows._export import export
from edgekit.workflows.shipping import MODEL, TEACHER, Candidate, compare, ship, within_tolerance

# Each stage's share of the training time, and of --steps.
SHARES = {
    TEACHER: (0.22, 1.0),
    "student": (0.33, 1.0),
    "calibrated": (0.0, 0.0),
    "pruned": (0.41, 0.25),
    "quantized": (0.04, 0.1),
}
STAGES = tuple(SHARES)
# The first stage that a setting bears on. Any other bears on all.
FIRST_AFFECTED = {
    "student": "student",
    "unlabelled": "student",
    "speedup": "pruned",
    "target": "pruned",
    "tolerance": "quantized",
}
SPEEDUP = 1.45
REPORTING_SECONDS = 12
FIRST_GUESS_SECONDS = 12  # To export and score one candidate, until one has been.
FIRST_GUESS_PER_PIXEL = 5e-8  # Seconds to score the test split, likewise.
MARGIN = 1.5  # On those two, once they are measured.

DEMO_BOARDS = {"train": 300, "val": 40, "test": 60}
DEMO_MINUTES = 4
DEMO_SPEEDUP = 1.15  # On some CPUs, so small a student cannot be pruned much further.


class Choices(Record):
    student: str
    target: Target
    speedup: float = Field(gt=1)
    tolerance: float = Field(ge=0, le=1)


def run(
    data: DataLike,
    *,
    out: PathLike,
    teacher: PathLike = "effnetv2-fpn-s",
    student: str = "ghost-nano",
    target: str = "cpu",
    speedup: float | None = None,
    tolerance: float = 0.01,
    max_escape: float = 0.01,
    unlabelled: Unlabelled = (),
    update: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Go from labelled images to `out/model.onnx`, and return the contents of `out/report.json`.

    teacher: a name to train, or a checkpoint.
    speedup: for pruning; by default 1.45, or that of the job being resumed.
    tolerance: the AP and AP50 that a faster candidate may lose on validation and still be shipped.
    max_escape: as for `threshold`.
    update: if the data or settings have changed, redo the stages that are stale, and keep the others.
    unlabelled, options: as for `distill`.
    """
    settings = Options.given(options, default_minutes=30).resuming(Path(out))
    check_escape_rate(max_escape)
    require_one_process("run")
    clock, folder = Clock(settings.minutes), Path(out)
    speedup = settings.saved_in(folder).get("speedup", SPEEDUP) if speedup is None else speedup
    choices = Choices.checked(student=student, target=target, speedup=speedup, tolerance=tolerance)
    spec_named(student, "student")
    given = Checkpoint.load_detector(teacher) if str(teacher) not in TEACHERS and Path(teacher).exists() else None
    if given is None:
        spec_named(str(teacher), "teacher")
    resumed = not (settings.overwrite or update) and (folder / TEACHER / MANIFEST).exists()
    framed = Checkpoint.load(folder / TEACHER).manifest.preprocessing if resumed else None
    training_set = TrainingSet(data, settings, given.manifest if given else None, framed=framed)
    if not training_set.validation:
        raise EdgekitError(
            f"{training_set.dataset.root} has only generated defects, and run needs real ones to choose a model and "
            "its thresholds. Label two or more real images, or use edgekit train --model ghost-nano"
        )
    # Built before the folder is claimed, so that a failed download leaves nothing behind.
    tutor = given or training_set.new_model(str(teacher), pretrained=not resumed)
    labelling = Labelling(training_set, tutor.manifest, unlabelled)
    job = {
        "command": "run",
        "data": training_set.dataset.fingerprint(training_set.dataset.splits),
        "group": training_set.group,
        "teacher": given.manifest.weights_sha256 if given else str(teacher),
        **choices.model_dump(),
        **settings.job,
        **labelling.job,
        **({} if given else training_set.job_for(tutor)),
    }
    stale, root = _stale_after if update else None, training_set.dataset.root
    with output_folder(folder, job, _products_of(STAGES), data=root, overwrite=settings.overwrite, stale=stale):
        if not all((folder / name).exists() for name in (shipping.REPORT, shipping.PAGE, MODEL)):
            return _Chain(folder, training_set, choices, clock).follow(tutor, labelling, given is not None, max_escape)
    say(f"{folder} is already finished")
    with reading(folder / shipping.REPORT):
        report = json.loads(read_text(folder / shipping.REPORT))
    if report.get("max_escape", max_escape) != max_escape:
        raise EdgekitError(f"{folder / MODEL} is fitted to another --max-escape; use edgekit threshold on it")
    return report


def demo(*, out: PathLike = "runs/demo", **options: Any) -> dict[str, Any]:
    """Draw boards with defects into `out/.boards`, and `run` on them."""
    settings = Options.given(options, default_minutes=DEMO_MINUTES)
    refuse_foreign(Path(out), settings.overwrite)
    boards = Path(out) / ".boards"
    if not (boards / "data.yaml").exists():
        write_boards(boards, DEMO_BOARDS)
    speedup = settings.saved_in(Path(out)).get("speedup", DEMO_SPEEDUP)
    return run(boards, out=out, student="ghost-pico", speedup=speedup, **settings.model_dump())


def _products_of(stages: Sequence[str]) -> list[str]:
    """Return the files of some stages and the report, in an order in which no remnant is taken for finished."""
    in_stages = (f"{stage}/{name}" for stage in reversed(stages) for name in (MODEL, *PRODUCTS))
    return [shipping.REPORT, shipping.PAGE, shipping.EXAMPLES, MODEL, *in_stages]


def _stale_after(changed: Sequence[str]) -> list[str]:
    return _products_of(STAGES[min(STAGES.index(FIRST_AFFECTED.get(key, TEACHER)) for key in changed) :])


class _Chain:
    def __init__(self, folder: Path, data: TrainingSet, choices: Choices, clock: Clock) -> None:
        self.folder, self.data, self.choices, self.clock = folder, data, choices, clock
        self.candidates: dict[str, Candidate] = {}
        self.skipped: dict[str, str] = {}
        self.judging_seconds: float = FIRST_GUESS_SECONDS
        self.seconds_per_pixel = FIRST_GUESS_PER_PIXEL

    def follow(self, teacher: Checkpoint, labelling: Labelling, trained: bool, max_escape: float) -> dict[str, Any]:
        if trained:
            self._judge(TEACHER, teacher.save(self.folder / TEACHER))
        else:
            teacher = self._stage(TEACHER, lambda stage: stage.train(teacher))
        fresh = self.data.new_model(self.choices.student)
        labelling.apply(teacher, self.folder / "student", self.clock)
        student = self._stage("student", lambda stage: stage.distill(fresh, teacher, recipe_for(teacher, fresh)))
        self._optional("calibrated", lambda stage: stage.quantize(student, None))
        goal = Goal(speedup=self.choices.speedup, target=self.choices.target)
        pruned = self._optional("pruned", lambda stage: stage.prune(student, teacher, goal))
        # Quantizing a pruned model that is already out of tolerance would waste the stage.
        floats = {name: each.accuracy for name, each in self.candidates.items() if name in ("student", "pruned")}
        base = pruned if pruned and "pruned" in within_tolerance(floats, self.choices.tolerance) else student
        self._optional("quantized", lambda stage: stage.quantize(base, teacher))

        dataset, size = self.data.dataset, student.manifest.preprocessing.usual_size
        report = compare(self.candidates, dataset, size, self.choices.target, self.choices.tolerance)
        report |= self.choices.model_dump() | {
            "teacher": teacher.manifest.architecture.name,
            "quantized_from": "student" if base is student else "pruned",
            "max_escape": max_escape,
            "golden": self.data.golden,
            "skipped": self.skipped,
            "minutes": self.clock.spent / 60,
            "data": {
                "name": dataset.root.resolve().name.lstrip("."),
                "format": dataset.format,
                "images": {name: len(split) for name, split in dataset.splits.items()},
                "warnings": self.data.warnings,
            },
        }
        return ship(self.folder, self.candidates[report["shipped"]["stage"]], dataset, report)

    def _stage(self, name: str, work: Callable[[Stage], Checkpoint]) -> Checkpoint:
        stage = Stage(self.folder / name, self.data, lambda: self._budget(name))
        self.clock.charge(stage.seconds_spent())
        if not (checkpoint := stage.finished()):
            if name != "calibrated":  # Nothing is made from that.
                remove(self.folder, _products_of(STAGES[STAGES.index(name) + 1 :]))
            remove(stage.folder, [MODEL])
            checkpoint = work(stage)
        return self._judge(name, checkpoint)

    def _optional(self, name: str, work: Callable[[Stage], Checkpoint]) -> Checkpoint | None:
        """A compression that fails its gate costs the run one candidate, not its result."""
        try:
            return self._stage(name, work)
        except GateError as error:
            self.skipped[name] = str(error)
            say(f"warning: no {name} candidate: {error}")
            return None

    def _budget(self, name: str) -> Budget:
        """Share out what is left, so that time lost or gained in one stage is made up by the later ones."""
        ahead = STAGES[STAGES.index(name) :]
        testing_seconds = self.seconds_per_pixel * _pixels(self.data.dataset.splits.get("test", []))
        reserve = len(ahead) * self.judging_seconds + REPORTING_SECONDS + testing_seconds
        seconds = self.clock.share(SHARES[name][0] / sum(SHARES[stage][0] for stage in ahead), reserve)
        steps = self.data.options.steps
        return Budget(seconds=seconds, steps=steps and max(1, round(steps * SHARES[name][1])))

    def _judge(self, name: str, checkpoint: Checkpoint) -> Checkpoint:
        """Score a stage on validation: a student as the exported file that would be shipped."""
        started, path = time.monotonic(), self.folder / name
        if name != TEACHER:
            path = path / MODEL
            if not path.exists():
                export(path.parent, out=path, images=[sample.image for sample in self.data.validation[:2]])
        exported = time.monotonic()
        with load_for_many(path) as predictor:
            accuracy, found = score(predictor, self.data.validation)
        self.candidates[name] = Candidate(path, accuracy, found)
        if name != TEACHER:
            self.judging_seconds = MARGIN * (time.monotonic() - started)
            self.seconds_per_pixel = MARGIN * (time.monotonic() - exported) / _pixels(self.data.validation)
        say(f"{name}: AP50 {accuracy.ap50:.3f}, AP {accuracy.ap:.3f} on validation")
        return checkpoint


def _pixels(samples: Sequence[Sample]) -> int:
    return sum(math.prod(sample.size) for sample in samples)
