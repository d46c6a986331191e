"""`run`: teacher, student, pruning and quantization within one time budget."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from edgekit.checkpoint import Checkpoint, read_manifest, spec_named
from edgekit.core.console import ProgressCallback, reporting_to, say
from edgekit.core.errors import EdgekitError, GateError, reading
from edgekit.core.files import PathLike, as_paths, read_text
from edgekit.core.listing import find_images
from edgekit.data import DataLike
from edgekit.data.good import paired_where_possible
from edgekit.distill.recipe import Recipe, find_recipe
from edgekit.inspection.operating_point import OperatingPoint
from edgekit.pipeline.cycle_time import CyclePlan, cycle_plan
from edgekit.pipeline.inputs import load_input, load_onnx_teacher
from edgekit.pipeline.onnx_teacher import OnnxTeacher
from edgekit.pipeline.options import Options
from edgekit.pipeline.orchestrator import Pipeline
from edgekit.pipeline.plan import ALL_STAGES, teacher_for
from edgekit.pipeline.previous import PreviousRun
from edgekit.pipeline.pseudo_labels import PseudoLabeller, Unlabelled
from edgekit.pipeline.reviewed import with_reviewed, without_leaks
from edgekit.pipeline.select import BASELINE, TEACHER
from edgekit.pipeline.ship import CANDIDATE, PAGE
from edgekit.pipeline.stage import MODEL, REPORT
from edgekit.pipeline.training_set import TrainingSet, open_training_set
from edgekit.report.run_report import RunReport
from edgekit.teachers import TEACHERS
from edgekit.workflows._run_stages import RunSettings, RunStages, files_of

# The first stage that a setting affects. Any other setting affects all of them.
FIRST_AFFECTED = {
    "student": BASELINE,
    "unlabelled": BASELINE,
    "recipe": BASELINE,
    "speedup": "pruned",
    "target": "pruned",
    "tolerance": "quantized",
}
DEFAULT_STUDENT = "ghost-nano"
LIMIT_OPTIONS = {"--max-escape": "max_escape", "--max-false-rejects": "max_false_rejects", "--set": "fixed_thresholds"}


def run(
    data: DataLike,
    *,
    out: PathLike,
    teacher: PathLike | None = None,
    student: str = DEFAULT_STUDENT,
    losses: Sequence[str] | None = None,
    recipe: PathLike | None = None,
    target: str = "cpu",
    speedup: float | None = None,
    max_ms: float | None = None,
    tolerance: float = 0.01,
    max_escape: float | None = None,
    max_false_rejects: float | None = None,
    thresholds: Mapping[str, float] | None = None,
    good: PathLike | Sequence[PathLike] = (),
    unlabelled: Unlabelled = (),
    reviewed: PathLike | Sequence[PathLike] = (),
    from_run: PathLike | None = None,
    update: bool = False,
    minutes: float | None = None,
    steps: int | None = None,
    seed: int = 0,
    with_golden: bool = False,
    group: str | None = None,
    mirror: bool = True,
    turn: bool = True,
    pretrained: bool = True,
    overwrite: bool = False,
    bit_depth: int | None = None,
    progress: ProgressCallback | None = None,
) -> RunReport:
    """Go from labelled images to `out/model.onnx`, and return the contents of `out/report.json`.

    If the model has not learned, the files are still written and `GateError` is raised.

    teacher: the name of one to train, a checkpoint, or an ONNX detector. With the last, `data` needs no labels.
        By default, one is chosen to suit the data and the device.
    losses, recipe: as for `distill`. With either, the student is distilled whatever the teacher scores.
    speedup: for pruning; by default that of the job being resumed, or 1.45 if the student has accuracy to spare.
    max_ms: the time that `predict` may take on one thread of this machine. The input scale, the student, the
        pruning and a first look are chosen to fit it, and the most accurate model that does is shipped.
    tolerance: the AP and AP50 that a faster candidate may lose on validation and still be shipped.
    max_escape, max_false_rejects, thresholds: as for `threshold`.
    good: more boards without defects. Some are trained on, and the others help to fit the thresholds.
    unlabelled: one or more images or folders, for the teacher to label.
    reviewed: one or more records folders. The boards that an operator has reviewed there are added to the data.
    from_run: a finished run, whose student is trained further. If that makes it worse, no `model.onnx` is written,
        and `GateError` is raised.
    update: if the data or settings have changed, redo the stages that they affect, and keep the others.
    """
    options = Options.of(minutes, steps, seed, with_golden, group, mirror, turn, pretrained, overwrite, bit_depth)
    wanted = OperatingPoint(max_escape, max_false_rejects, thresholds)
    if max_ms is not None and (not 0 < max_ms < math.inf or speedup or from_run or target != "cpu"):
        raise EdgekitError(
            "--max-ms takes a time above 0, and chooses the model by timing it on this CPU. "
            "So it does not go with --speedup, --from or another --target"
        )
    with reporting_to(progress):
        pipeline = Pipeline("run", out, options)
        previous = PreviousRun(Path(from_run), pipeline.folder) if from_run else None
        if previous:
            student = _student_of(previous, student, teacher, losses, recipe, speedup, unlabelled)
            target = previous.target if target == "cpu" else target
            wanted = wanted if any(wanted) else previous.wanted
        speedup = pipeline.saved_job.get("speedup") if speedup is None else speedup
        settings = RunSettings.checked(student=student, target=target, speedup=speedup, tolerance=tolerance)
        spec_named(student, "student")  # A wrong name is refused before the images are read.
        # All this comes before the folder is opened, so that bad data or a failed download leaves nothing behind.
        good_images, name = find_images(good), _teacher_name(pipeline, teacher)
        resumed = pipeline.is_finished(TEACHER) and not (overwrite or update)
        training_set, given = _open_data(pipeline, data, previous or name, resumed)
        training_set = training_set.with_good_boards(good_images)
        _check_real_defects(training_set)
        cycle = _cycle_plan(pipeline, max_ms, student, training_set, may_shrink=not given) if max_ms else None
        if cycle:
            settings = settings.model_copy(update={"student": cycle.student, "speedup": cycle.speedup})
            if cycle.scale != training_set.preprocessing.scale:
                training_set = training_set.at_scale(cycle.scale, options)
        start = given or _new_teacher(training_set, name, pretrained, resumed)
        if reviewed:
            training_set = with_reviewed(training_set, as_paths(reviewed))
        if previous:
            training_set = without_leaks(training_set, previous.manifest)
        _check_good_boards(training_set, wanted)
        labeller = PseudoLabeller(training_set, start.manifest, unlabelled)
        family = spec_named(settings.student).family
        asked = find_recipe(start.manifest.architecture.family, family, recipe, losses) if recipe or losses else None
        job = settings.model_dump() | labeller.job | _job_of(training_set, start, asked, cycle, previous)
        downloads = isinstance(start, Checkpoint) and not start.is_trained and start.spec.has_pretrained_backbone
        stale = _stale if update else None
        with pipeline.open_folder(training_set, job, files_of(ALL_STAGES), downloads_weights=downloads, stale=stale):
            made = {file.name for file in pipeline.folder.iterdir()}
            if made >= {REPORT, PAGE} and made & {MODEL, CANDIDATE}:
                report = _finished_report(pipeline.folder, wanted)
            else:
                stages = RunStages(pipeline, training_set, settings, cycle)
                report = stages.run_from(previous, wanted) if previous else stages.run(start, labeller, wanted, asked)
    _check_outcome(report, out)
    return report


def _job_of(
    data: TrainingSet,
    start: Checkpoint | OnnxTeacher,
    recipe: Recipe | None,
    cycle: CyclePlan | None,
    previous: PreviousRun | None,
) -> dict[str, object]:
    """Return what decides a run's result, beyond its settings. What is not used is left out."""
    dataset = data.dataset
    job: dict[str, object] = {"data": dataset.fingerprint(dataset.splits)}
    job |= {key: each.model_dump() for key, each in (("recipe", recipe), ("max_ms", cycle)) if each}
    if previous:
        job["from"] = previous.sha256
    if data.added:
        job["good"] = replace(dataset, splits=dict(data.good)).fingerprint(data.good)
    if isinstance(start, OnnxTeacher) or start.is_trained:
        return job | {"teacher": start.manifest.weights_sha256}
    return job | {"teacher": start.manifest.architecture.name, **data.polygons_for(start)}


def _cycle_plan(pipeline: Pipeline, max_ms: float, student: str, data: TrainingSet, may_shrink: bool) -> CyclePlan:
    """A resumed job keeps its plan, since another timing could give another."""
    if (saved := pipeline.saved_job.get("max_ms")) and saved["max_ms"] == max_ms:
        return CyclePlan.checked(**saved)
    plan = cycle_plan(max_ms, (student, "ghost-pico") if student == DEFAULT_STUDENT else (student,), data, may_shrink)
    say(str(plan))
    return plan


def _student_of(previous: PreviousRun, student: str, *for_a_new_student: object) -> str:
    own = previous.student.manifest.architecture.name
    if any(for_a_new_student) or student not in (own, DEFAULT_STUDENT):
        raise EdgekitError(
            f"--from trains that run's {own} further, so it takes no --teacher, --student, --losses, --recipe, "
            "--speedup or --unlabelled. To use those, leave out --from. --reviewed works without it"
        )
    return own


def _check_outcome(report: RunReport, out: PathLike) -> None:
    if report["comparison"] and (worse := report["comparison"]["worse"]):
        raise GateError(
            f"the new model is worse, and was not shipped: {worse}. Keep using the previous one. {Path(out, PAGE)} "
            "shows the two side by side. Check the reviews, or repeat the command with more --minutes and --overwrite"
        )
    if report["not_learned"]:
        raise GateError(
            f"the model has not learned: {report['not_learned']}. It is saved in {out}, but will give no board a PASS. "
            f"Look at its mistakes in {Path(out, PAGE)}, and at the labels with edgekit check --out labels.html. "
            "Then repeat the command with more --minutes or more labelled images, and --overwrite"
        )


def _teacher_name(pipeline: Pipeline, teacher: PathLike | None) -> str | None:
    saved = pipeline.saved_job.get("teacher")
    return str(teacher) if teacher else saved if saved in TEACHERS else None


def _open_data(
    pipeline: Pipeline, data: DataLike, teacher: str | PreviousRun | None, resumed: bool
) -> tuple[TrainingSet, Checkpoint | OnnxTeacher | None]:
    """Return the data, and the trained model that it must suit if one was given."""
    options = pipeline.options
    given: Checkpoint | OnnxTeacher
    if isinstance(teacher, PreviousRun):
        given = teacher.student
    elif teacher and teacher not in TEACHERS and Path(teacher).is_file():
        given, data = load_onnx_teacher(Path(teacher), data, pipeline.folder, options.bit_depth)
    elif teacher and teacher not in TEACHERS and Path(teacher).exists():
        given = load_input(teacher, *(pipeline.folder / stage for stage in ALL_STAGES[1:]))
    else:
        if teacher:
            spec_named(teacher, "teacher")  # A wrong name is refused before the images are read.
        keep = read_manifest(pipeline.folder / TEACHER).preprocessing if resumed else None
        return open_training_set(data, options, keep=keep), None
    return open_training_set(data, options, given.manifest), given


def _new_teacher(data: TrainingSet, name: str | None, pretrained: bool, resumed: bool) -> Checkpoint:
    name = name or teacher_for(data, pretrained)
    return data.new_detector(name, TEACHERS[name], pretrained and not resumed)


def _check_real_defects(data: TrainingSet) -> None:
    if not data.validation:
        raise EdgekitError(
            f"{data.dataset.root} has only generated defects, and run needs real ones to choose a model and "
            "its thresholds. Label two or more real images, or use edgekit train --model ghost-nano"
        )


def _check_good_boards(data: TrainingSet, wanted: OperatingPoint) -> None:
    held_out = [*data.validation, *data.good["val"]]
    wanted.check(data.dataset.classes, defects=True, good_boards=any(not len(sample.labels) for sample in held_out))
    paired = paired_where_possible(data.dataset, data.dataset.samples)
    if not data.preprocessing.golden and all(sample.golden for sample in paired):
        say(
            "Every image has a golden board. If your line will have them too, add --with-golden: "
            "the model then looks only for differences, which gives fewer escapes and fewer false calls."
        )


def _finished_report(folder: Path, wanted: OperatingPoint) -> RunReport:
    say(f"{folder} is already finished.")
    with reading(folder / REPORT):
        report = {"not_learned": None, "comparison": None} | json.loads(read_text(folder / REPORT))
    for option, key, value in zip(LIMIT_OPTIONS, LIMIT_OPTIONS.values(), wanted, strict=True):
        if value and value != report.get(key):
            raise EdgekitError(
                f"{folder / MODEL} has thresholds for another {option}. Use edgekit threshold to fit new ones"
            )
    return report


def _stale(changed: Sequence[str]) -> list[str]:
    return files_of(ALL_STAGES[min(ALL_STAGES.index(FIRST_AFFECTED.get(key, TEACHER)) for key in changed) :])
