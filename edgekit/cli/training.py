"""The commands that train."""

import inspect
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from edgekit import workflows
from edgekit.cli.common import Data, Group, Json, MaxEscape, Out, Overwrite, names_in, show, suggest, table

TEACHERS = "effnetv2-fpn, sshp-yolo, sm-fsod or swin-cascade, with -s for a CPU"

Minutes = Annotated[float | None, Option(help="Wall-clock time for the whole command.")]
Steps = Annotated[int | None, Option(help="Training steps, in place of a time.")]
Mirror = Annotated[bool, Option(help="Train on mirrored views too.")]
Turn = Annotated[bool, Option(help="Train on quarter turns too.")]
Student = Annotated[str, Option(metavar="NAME", help="ghost-pico, ghost-nano, ghost-small or ghost-paper.")]
Start = Annotated[Path, Argument(metavar="CKPT", help="A student's checkpoint.")]
Tutor = Annotated[Path | None, Option(metavar="CKPT", help="Fine-tune under this; by default under CKPT itself.")]
Target = Annotated[str, Option(metavar="cpu|gpu|jetson", help="Where the model will run.")]
Unlabelled = Annotated[list[Path] | None, Option(metavar="DIR", help="Images for the teacher to label; repeatable.")]


def _shared(
    minutes: Minutes = None,
    steps: Steps = None,
    seed: int = 0,
    with_golden: Annotated[bool, Option("--with-golden", help="Also feed each image's golden board.")] = False,
    group: Group = None,
    mirror: Mirror = True,
    turn: Turn = True,
    pretrained: Annotated[bool, Option(help="Download a teacher's backbone weights.")] = True,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Only a signature: the options of every command here."""


def _trains(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the shared options where a command has `**options`."""
    own = inspect.signature(command).parameters.values()
    shared = inspect.signature(_shared).parameters
    named = [each for each in own if each.kind is not each.VAR_KEYWORD and each.name not in shared]
    parameters = [*named, *shared.values()]
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {each.name: each.annotation for each in parameters}
    return command


@_trains
def demo(out: Out = Path("runs/demo"), *, json: bool, **options: Any) -> None:
    """Run the whole chain on generated boards, in under 5 minutes."""
    show(workflows.demo(out=out, **options), json, lambda report: _describe_run(report, out))


@_trains
def run(
    data: Data,
    out: Out,
    teacher: Annotated[str, Option(metavar="NAME|CKPT", help=f"{TEACHERS}; or a checkpoint.")] = "effnetv2-fpn-s",
    student: Student = "ghost-nano",
    target: Target = "cpu",
    speedup: Annotated[
        float | None, Option(help="How many times as fast pruning is to make it; by default 1.45.")
    ] = None,
    tolerance: Annotated[float, Option(help="The AP and AP50 that a faster candidate may lose.")] = 0.01,
    max_escape: MaxEscape = 0.01,
    update: Annotated[bool, Option("--update", help="After a change, redo only the stages that are stale.")] = False,
    unlabelled: Unlabelled = None,
    *,
    json: bool,
    **options: Any,
) -> None:
    """Train, distil, prune, quantize and export; ship the best and report. 30 minutes by default."""
    options |= {"target": target, "speedup": speedup, "tolerance": tolerance, "unlabelled": unlabelled or ()}
    options |= {"teacher": teacher, "student": student, "max_escape": max_escape, "update": update}
    report = workflows.run(data, out=out, **options)
    show(report, json, lambda report: _describe_run(report, out))


@_trains
def train(
    data: Data,
    model: Annotated[str, Option(metavar="NAME", help=f"{TEACHERS}; or a student.")],
    out: Out,
    without: Annotated[str | None, Option(help="Parts to switch off: elan-c,asppcspc,siou or momp,dpgt.")] = None,
    *,
    json: bool,
    **options: Any,
) -> None:
    """Train a teacher, or a student on its own. 10 minutes by default."""
    done = workflows.train(data, model=model, out=out, without=names_in(without) or (), **options)
    show(done, json, lambda done: _describe_stage(done, data))


@_trains
def fewshot(
    checkpoint: Annotated[Path, Argument(metavar="CKPT", help="An sm-fsod teacher's checkpoint.")],
    data: Data,
    out: Out,
    shots: Annotated[int | None, Option(metavar="K", help="Boxes to draw of each class; by default all.")] = None,
    *,
    json: bool,
    **options: Any,
) -> None:
    """Add the data's new classes to a teacher from a few boxes of each, and keep the old. 2 minutes by default."""

    def describe(done: dict[str, Any]) -> Iterator[str]:
        yield from (f"Added {name}, from {count} boxes" for name, count in done["few_shot"].items())
        yield from _describe_stage(done, "OLD_DATA", "--unlabelled", data if data.is_dir() else data.parent)

    show(workflows.fewshot(checkpoint, data, out=out, shots=shots, **options), json, describe)


@_trains
def distill(
    data: Data,
    teacher: Annotated[Path, Option(metavar="CKPT", help="The teacher's checkpoint.")],
    student: Student,
    out: Out,
    losses: Annotated[str | None, Option(help="Some of fcd,fdd,cd,mimic,score,box; else the recipe's.")] = None,
    recipe: Annotated[str | None, Option(metavar="NAME|FILE", help="By default the one for this pair.")] = None,
    unlabelled: Unlabelled = None,
    *,
    json: bool,
    **options: Any,
) -> None:
    """Train a student under a teacher. 10 minutes by default."""
    options |= {"losses": names_in(losses), "recipe": recipe, "unlabelled": unlabelled or ()}
    done = workflows.distill(data, teacher=teacher, student=student, out=out, **options)
    show(done, json, lambda done: _describe_stage(done, data))


@_trains
def prune(
    checkpoint: Start,
    data: Data,
    speedup: Annotated[float, Option(help="How many times as fast to make it: timed on a CPU, else in FLOPs.")],
    out: Out,
    target: Target = "cpu",
    runtime: Annotated[str, Option(metavar="onnxruntime|openvino", help="What to time it in.")] = "onnxruntime",
    teacher: Tutor = None,
    unlabelled: Unlabelled = None,
    *,
    json: bool,
    **options: Any,
) -> None:
    """Remove a student's least useful channels, then fine-tune it. 3 minutes by default."""
    options |= {"target": target, "runtime": runtime, "teacher": teacher, "unlabelled": unlabelled or ()}
    done = workflows.prune(checkpoint, data, speedup=speedup, out=out, **options)
    show(done, json, lambda done: _describe_stage(done, data))


@_trains
def quantize(
    checkpoint: Start,
    data: Data,
    out: Out,
    qat: Annotated[bool, Option("--qat", help="Also fine-tune in INT8, for 2 minutes by default.")] = False,
    teacher: Tutor = None,
    unlabelled: Unlabelled = None,
    *,
    json: bool,
    **options: Any,
) -> None:
    """Calibrate a student for INT8."""
    done = workflows.quantize(
        checkpoint, data, out=out, qat=qat, teacher=teacher, unlabelled=unlabelled or (), **options
    )
    show(done, json, lambda done: _describe_stage(done, data))


def anomaly(
    good: Annotated[Path, Argument(metavar="GOOD_DIR", help="Pictures of boards without defects.")],
    out: Out,
    method: Annotated[
        str | None, Option(metavar="compare|spotter|tinynomaly", help="By default the first that suits.")
    ] = None,
    pixel_loss: Annotated[float, Option(help="Its weight, for Tinynomaly.")] = 0,
    without: Annotated[str | None, Option(metavar="blemishes", help="Train Tinynomaly as its paper does.")] = None,
    minutes: Minutes = None,
    steps: Steps = None,
    seed: int = 0,
    mirror: Mirror = False,
    turn: Turn = False,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Learn what good boards look like, to catch defects that nobody labelled. 10 minutes by default."""
    options: dict[str, Any] = {"method": method, "pixel_loss": pixel_loss, "without": names_in(without) or ()}
    options |= {"minutes": minutes, "steps": steps, "seed": seed, "mirror": mirror, "turn": turn}

    def describe(done: dict[str, Any]) -> Iterator[str]:
        yield f"{done['model']}, trained on {done['trained_on']} images, saved in {out}"
        yield f"Threshold {done['threshold']:.3g}, from {len(done['held_out'])} held-out images"
        yield f"It finds {done['caught']:.0%} of the blemishes painted on those."
        yield suggest("inspect", "MODEL", "IMAGE", "--anomaly", out / "model.onnx")

    show(workflows.anomaly(good, out=out, overwrite=overwrite, **options), json, describe)


def _describe_stage(done: dict[str, Any], *data: object) -> Iterator[str]:
    out, accuracy = done["out"], done["validation"]
    yield f"{done['model']}, {done['params']:,} parameters, saved in {out}"
    if "speedup" in done:
        yield f"{done['speedup']:.2f}× as fast in {done['measure']}"
    if done.get("floats"):
        yield f"Kept in float, being too sensitive: {', '.join(done['floats'])}"
    if accuracy:
        of_masks = f", mask AP {accuracy['mask_ap']:.3f}" if "mask_ap" in accuracy else ""
        yield f"AP50 {accuracy['ap50']:.3f}, AP {accuracy['ap']:.3f}{of_masks} on validation"
    if done["is_student"]:
        yield suggest("export", out, "--format", "onnx", "--out", f"{out}.onnx")
    else:
        yield suggest("distill", *data, "--teacher", out, "--student", "ghost-nano", "--out", f"{out}-student")


def _describe_run(report: dict[str, Any], out: Path) -> Iterator[str]:
    lines = [
        [
            s["name"],
            s["validation"]["ap50"],
            s["validation"]["ap"],
            f"{s['params']:,}",
            s["gflops"],
            s["p50_ms"],
            s["outcome"],
        ]
        for s in report["stages"]
    ]
    yield from table([["On validation", "AP50", "AP", "Params", "GFLOPs", "ms", ""], *lines])
    shipped, model = report["shipped"], out / "model.onnx"
    yield f"\n{model}: AP50 {shipped['accuracy']['ap50']:.3f}, AP {shipped['accuracy']['ap']:.3f} on {shipped['split']}"
    yield from shipped.get("escapes", {}).get("statements", ())
    yield f"Report: {out / 'report.html'}"
    if report["target"] == "cpu":
        yield suggest("inspect", model, "IMAGE", *["--golden", "GOLDEN"] * report.get("golden", False))
    else:
        yield suggest("export", model, "--format", "tensorrt", "--out", "model.engine") + "  (on the target)"


COMMANDS = (demo, run, train, fewshot, distill, prune, quantize, anomaly)
