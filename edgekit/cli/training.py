"""The commands that train. Their options are named as the keywords of the functions in `edgekit.workflows`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Context, Option

from edgekit import workflows
from edgekit.cli.common import (
    BitDepth,
    Data,
    Good,
    Group,
    Json,
    MaxEscape,
    MaxFalseRejects,
    Out,
    Overwrite,
    Region,
    Set,
    names_in,
    show,
    suggest,
    table,
    thresholds_in,
)
from edgekit.core.files import printable

if TYPE_CHECKING:
    from edgekit.inspection.comparison import Comparison
    from edgekit.pipeline.results import AnomalyResult, StageResult
    from edgekit.report.run_report import RunReport

TEACHERS = (
    "The teachers for a CPU are dinov2-s, effnetv2-fpn-s, sshp-yolo-s, sm-fsod-s and swin-cascade-s. "
    "All but the first have a full size, without the -s."
)

Minutes = Annotated[float | None, Option(help="How long the whole command may take.")]
Steps = Annotated[int | None, Option(help="Train for this many steps, in place of a time.")]
Seed = Annotated[int, Option(help="The seed for random numbers.")]
WithGolden = Annotated[bool, Option("--with-golden", help="Also show the model each image's golden board.")]
Mirror = Annotated[bool, Option(help="Also train on mirrored images.")]
Turn = Annotated[bool, Option(help="Also train on images turned by 90, 180 and 270 degrees.")]
Pretrained = Annotated[bool, Option(help="Start a new teacher from downloaded weights. Other models ignore this.")]
Student = Annotated[str, Option(metavar="NAME", help="Choose ghost-pico, ghost-nano, ghost-small or ghost-paper.")]
Losses = Annotated[str | None, Option(help="Distil with these of the losses fcd,fdd,cd,mimic,score,box.")]
Recipe = Annotated[str | None, Option(metavar="NAME|FILE", help="The distillation losses and their weights.")]
Start = Annotated[Path, Argument(metavar="CKPT", help="A student's checkpoint folder.")]
Tutor = Annotated[
    Path | None,
    Option(metavar="MODEL", help="The teacher for the further training. By default, the student as it was before."),
]
Target = Annotated[str, Option(metavar="cpu|arm|gpu|jetson", help="Where the model will run.")]
Unlabelled = Annotated[
    list[Path] | None, Option(metavar="DIR", help="Images for the teacher to label. It can be repeated.")
]
SHARED = ("minutes", "steps", "seed", "with_golden", "group", "mirror", "turn", "pretrained", "overwrite", "bit_depth")


def demo(
    context: Context,
    out: Out = Path("runs/demo"),
    minutes: Minutes = None,
    steps: Steps = None,
    seed: Seed = 0,
    with_golden: WithGolden = False,
    group: Group = None,
    mirror: Mirror = True,
    turn: Turn = True,
    pretrained: Pretrained = True,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Try every stage on generated boards, in under 5 minutes."""
    show(workflows.demo(out=out, **_keywords(context)), json, lambda report: _describe_run(report, out))


def run(
    context: Context,
    data: Data,
    out: Out,
    teacher: Annotated[
        str | None,
        Option(
            metavar="NAME|MODEL",
            help=f"A teacher, its checkpoint, or your own ONNX detector. By default, one is chosen for you. {TEACHERS}",
        ),
    ] = None,
    student: Student = "ghost-nano",
    losses: Losses = None,
    recipe: Recipe = None,
    target: Target = "cpu",
    speedup: Annotated[
        float | None,
        Option(help="How many times as fast pruning should make the student. By default 1.45, if accuracy allows."),
    ] = None,
    max_ms: Annotated[
        float | None, Option(metavar="MS", help="Ship the most accurate model that takes this long on one thread here.")
    ] = None,
    tolerance: Annotated[
        float, Option(help="How much accuracy (AP and AP50) a faster model may lose and still be chosen.")
    ] = 0.01,
    max_escape: MaxEscape = None,
    max_false_rejects: MaxFalseRejects = None,
    thresholds: Set = None,
    good: Good = None,
    reviewed: Annotated[
        list[Path] | None,
        Option(metavar="RECORDS", help="Add the boards that were reviewed there. It can be repeated."),
    ] = None,
    from_run: Annotated[
        Path | None,
        Option("--from", metavar="RUN", help="Train that run's model further, and ship it unless it is worse."),
    ] = None,
    update: Annotated[bool, Option("--update", help="After a change, redo only the stages that it affects.")] = False,
    unlabelled: Unlabelled = None,
    minutes: Minutes = None,
    steps: Steps = None,
    seed: Seed = 0,
    with_golden: WithGolden = False,
    group: Group = None,
    mirror: Mirror = True,
    turn: Turn = True,
    pretrained: Pretrained = True,
    bit_depth: BitDepth = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Turn labelled images into a small, fast model and a report on it. This takes 30 minutes by default."""
    limits = {"max_escape": max_escape, "max_false_rejects": max_false_rejects, "thresholds": thresholds_in(thresholds)}
    options = _keywords(
        context,
        speedup=speedup,
        max_ms=max_ms,
        tolerance=tolerance,
        good=good or (),
        unlabelled=unlabelled or (),
        **limits,
    )
    options |= {"teacher": teacher, "student": student, "losses": names_in(losses), "recipe": recipe}
    report = workflows.run(
        data, out=out, target=target, reviewed=reviewed or (), from_run=from_run, update=update, **options
    )
    show(report, json, lambda report: _describe_run(report, out))


def train(
    context: Context,
    data: Data,
    model: Annotated[str, Option(metavar="NAME", help=f"A teacher or a student. {TEACHERS}")],
    out: Out,
    without: Annotated[str | None, Option(help="Parts to switch off: elan-c,asppcspc,siou or momp,dpgt.")] = None,
    minutes: Minutes = None,
    steps: Steps = None,
    seed: Seed = 0,
    with_golden: WithGolden = False,
    group: Group = None,
    mirror: Mirror = True,
    turn: Turn = True,
    pretrained: Pretrained = True,
    bit_depth: BitDepth = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Train a teacher, or a student on its own. This takes 10 minutes by default."""
    done = workflows.train(data, model=model, out=out, without=names_in(without) or (), **_keywords(context))
    show(done, json, lambda done: _describe_stage(done, data))


def fewshot(
    context: Context,
    checkpoint: Annotated[Path, Argument(metavar="CKPT", help="An sm-fsod teacher's checkpoint folder.")],
    data: Data,
    out: Out,
    shots: Annotated[
        int | None, Option(metavar="K", help="How many boxes of each class to use. All by default.")
    ] = None,
    minutes: Minutes = None,
    steps: Steps = None,
    seed: Seed = 0,
    with_golden: WithGolden = False,
    group: Group = None,
    mirror: Mirror = True,
    turn: Turn = True,
    pretrained: Pretrained = True,
    bit_depth: BitDepth = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Add new classes to a teacher from a few labelled examples of each. This takes 2 minutes by default."""

    def describe(done: "StageResult") -> Iterator[str]:
        yield from (f"Added {name}, from {count} boxes." for name, count in done["few_shot"].items())
        yield from _describe_stage(done, "OLD_DATA", "--unlabelled", data if data.is_dir() else data.parent)

    show(workflows.fewshot(checkpoint, data, out=out, shots=shots, **_keywords(context)), json, describe)


def distill(
    context: Context,
    data: Data,
    teacher: Annotated[Path, Option(metavar="MODEL", help="A teacher's checkpoint folder, or an ONNX detector.")],
    student: Student,
    out: Out,
    losses: Losses = None,
    recipe: Recipe = None,
    unlabelled: Unlabelled = None,
    minutes: Minutes = None,
    steps: Steps = None,
    seed: Seed = 0,
    with_golden: WithGolden = False,
    group: Group = None,
    mirror: Mirror = True,
    turn: Turn = True,
    pretrained: Pretrained = True,
    bit_depth: BitDepth = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Train a small student with the help of a teacher. This takes 10 minutes by default."""
    options = _keywords(context, losses=names_in(losses), recipe=recipe, unlabelled=unlabelled or ())
    done = workflows.distill(data, teacher=teacher, student=student, out=out, **options)
    show(done, json, lambda done: _describe_stage(done, data))


def prune(
    context: Context,
    checkpoint: Start,
    data: Data,
    speedup: Annotated[
        float, Option(help="How many times as fast to make it. For a GPU, this is judged by FLOPs, not by timing.")
    ],
    out: Out,
    target: Target = "cpu",
    runtime: Annotated[str, Option(metavar="onnxruntime|openvino", help="The runtime to time it in.")] = "onnxruntime",
    retrain: Annotated[
        bool | None, Option(help="Retrain it, or only fine-tune it. By default it is retrained if there is time.")
    ] = None,
    teacher: Tutor = None,
    unlabelled: Unlabelled = None,
    minutes: Minutes = None,
    steps: Steps = None,
    seed: Seed = 0,
    with_golden: WithGolden = False,
    group: Group = None,
    mirror: Mirror = True,
    turn: Turn = True,
    pretrained: Pretrained = True,
    bit_depth: BitDepth = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Make a student faster by removing its least useful channels. This takes 3 minutes by default."""
    options = _keywords(context, retrain=retrain, teacher=teacher, unlabelled=unlabelled or ())
    done = workflows.prune(checkpoint, data, speedup=speedup, out=out, target=target, runtime=runtime, **options)
    show(done, json, lambda done: _describe_stage(done, data))


def quantize(
    context: Context,
    checkpoint: Start,
    data: Data,
    out: Out,
    qat: Annotated[bool, Option("--qat", help="Also fine-tune it in INT8, for 2 minutes by default.")] = False,
    teacher: Tutor = None,
    unlabelled: Unlabelled = None,
    minutes: Minutes = None,
    steps: Steps = None,
    seed: Seed = 0,
    with_golden: WithGolden = False,
    group: Group = None,
    mirror: Mirror = True,
    turn: Turn = True,
    pretrained: Pretrained = True,
    bit_depth: BitDepth = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Convert a student to INT8, which is smaller and usually faster."""
    options = _keywords(context, qat=qat, teacher=teacher, unlabelled=unlabelled or ())
    show(workflows.quantize(checkpoint, data, out=out, **options), json, lambda done: _describe_stage(done, data))


def anomaly(
    context: Context,
    good: Annotated[Path, Argument(metavar="GOOD_DIR", help="Pictures of good boards, or a dataset that has some.")],
    out: Out,
    method: Annotated[
        str | None,
        Option(
            metavar="memory|compare|tinynomaly",
            help="By default memory, or compare if the pictures show nearly exact copies of a few boards.",
        ),
    ] = None,
    region: Region = None,
    shrink: Annotated[
        int | None, Option(metavar="N", help="Divide each side of the pictures by this. With 1, no detail is lost.")
    ] = None,
    pixel_loss: Annotated[float, Option(help="The weight of Tinynomaly's pixel loss.")] = 0,
    without: Annotated[str | None, Option(metavar="blemishes", help="Train Tinynomaly on good patches only.")] = None,
    minutes: Minutes = None,
    steps: Steps = None,
    seed: Seed = 0,
    mirror: Mirror = False,
    turn: Turn = False,
    bit_depth: BitDepth = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Learn what good boards look like, to catch defects that nobody labelled. This takes up to 10 minutes."""

    def describe(done: "AnomalyResult") -> Iterator[str]:
        yield f"The {done['model']} model learned from {done['trained_on']} images, and is saved in {out}."
        if done["shrink"] > 1:
            yield f"It sees them with each side divided by {done['shrink']}. For finer defects, give a lower --shrink."
        scores, threshold = done["held_out"], done["threshold"]
        stopped = [
            printable(name) for name in sorted(scores, key=lambda name: -scores[name]) if scores[name] >= threshold
        ]
        yield f"At its threshold of {threshold:.3g}, it would stop {len(stopped)} of {len(scores)} good images as new."
        if stopped:
            yield f"Check that these are really good: {', '.join(stopped[:5])}."
        yield f"It finds {done['caught']:.0%} of the test blemishes that were painted on good images."
        yield suggest("inspect", out / "model.onnx", "IMAGE")

    options = _keywords(
        context, method=method, region=region, shrink=shrink, pixel_loss=pixel_loss, without=names_in(without) or ()
    )
    show(workflows.anomaly(good, out=out, **options), json, describe)


def _keywords(context: Context, **own: object) -> dict[str, Any]:
    """Return the values of the options that the training commands have in common, and some of a command's own."""
    return {name: value for name, value in context.params.items() if name in SHARED} | own


def _describe_stage(done: "StageResult", *data: object) -> Iterator[str]:
    out, accuracy = done["out"], done["validation"]
    yield f"{done['model']} has {done['params']:,} parameters, and is saved in {out}."
    if "speedup" in done:
        yield f"It is {done['speedup']:.2f} times as fast as before, measured in {done['measure']}."
    if done.get("floats"):
        yield f"These layers stay in floating point, because INT8 would harm them: {', '.join(done['floats'])}."
    if accuracy:
        of_masks = f" Its mask AP is {accuracy['mask_ap']:.3f}." if "mask_ap" in accuracy else ""
        yield f"It scores AP50 {accuracy['ap50']:.3f} and AP {accuracy['ap']:.3f} on validation.{of_masks}"
    if done["is_student"]:
        yield suggest("export", out, "--format", "onnx", "--out", f"{out}.onnx")
    else:
        yield suggest("distill", *data, "--teacher", out, "--student", "ghost-nano", "--out", f"{out}-student")


def _describe_run(report: "RunReport", out: Path) -> Iterator[str]:
    lines: list[list[object]] = [["On validation", "AP50", "AP", "Params", "GFLOPs", "ms", ""]]
    for row in report["stages"]:
        ap50, ap = row["validation"]["ap50"], row["validation"]["ap"]
        lines.append([row["name"], ap50, ap, f"{row['params']:,}", row["gflops"], row["p50_ms"], row["outcome"]])
    yield from table(lines)
    shipped, model = report["shipped"], out / "model.onnx"
    accuracy = shipped["accuracy"]
    yield f"\n{model} scores AP50 {accuracy['ap50']:.3f} and AP {accuracy['ap']:.3f} on the {shipped['split']} images."
    if shipped["stage"] == "first-look":
        row = report["stages"][-1]
        yield (
            f"It takes {row['p50_ms']:.1f} ms for a typical board, and longer for one with more suspicious places. "
            f"One board in a hundred takes over {row['p99_ms']:.1f} ms."
        )
    if given := report.get("given_accuracy"):
        yield f"Your model scores AP50 {given['ap50']:.3f} and AP {given['ap']:.3f} on the same images."
    if comparison := report.get("comparison"):
        yield from ("", *table(list(_comparison_lines(comparison))))
    if decision := report.get("decision"):
        yield f"\n{decision['headline']}"
        yield from (f"- {line}" for line in (*decision["reasons"], *decision["advice"]))
    yield f"\nThe report is in {out / 'report.html'}."
    if report["target"] == "cpu":
        yield suggest("inspect", model, "IMAGE", *(["--golden", "GOLDEN"] if report.get("golden") else []))
    elif report["target"] == "arm":
        yield suggest("export", model, "--format", "ncnn", "--out", "model.ncnn")
    else:
        yield suggest("export", model, "--format", "tensorrt", "--out", "model.engine") + "  (on the target device)"


def _comparison_lines(comparison: "Comparison") -> Iterator[list[object]]:
    yield ["On unseen boards", "Defective passed", "Defects escaped", "Good stopped"]
    for boards, beside in comparison["boards"].items():
        for model, each in (("previous", beside["previous"]), ("new", beside["new"])):
            yield [
                f"{boards}, {model} model",
                f"{each['defective_boards_passed']} of {each['boards'] - each['good_boards']}",
                f"{each['escaped']} of {each['defects']}",
                f"{each['good_boards_stopped']} of {each['good_boards']}",
            ]


COMMANDS = (demo, run, train, fewshot, distill, prune, quantize, anomaly)
