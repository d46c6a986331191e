"""The commands that check a dataset, export a model and time it."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Final

from typer import Argument, Option

from edgekit import workflows
from edgekit.cli.common import Data, Json, Overwrite, Runtime, Threads, show, suggest, table

if TYPE_CHECKING:
    from edgekit.workflows._bench import BenchRow
    from edgekit.workflows._check import CheckResult
    from edgekit.workflows._export import ExportResult

COUNTED: Final = ("images", "good", "masks", "boxes")


def _engine(metavar: str, help: str) -> Any:
    return Option(metavar=metavar, help=help, rich_help_panel="TensorRT engines")


def check(
    data: Data,
    out: Annotated[Path | None, Option(metavar="FILE.html", help="Also write a web page with pictures.")] = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Read a dataset's labels and images, count them, and say what looks wrong."""

    def describe(found: "CheckResult") -> Iterator[str]:
        splits = found["splits"].values()
        yield f"{found['format']}: {found['images']} images, {found['boxes']} boxes\n"
        totals = [[key, *(split[key] for split in splits), ""] for key in COUNTED if found[key]]
        sizes = {name: "{median} px ({smallest} to {largest})".format(**of) for name, of in found["box_sizes"].items()}
        classes = [
            [f"  {name}", *(split["per_class"][name] for split in splits), sizes.get(name, "")]
            for name in found["classes"]
        ]
        yield from table([["", *found["splits"], "longer side"], *totals, *classes])
        yield from (f"warning: {warning}" for warning in found["warnings"])
        yield f"Pictures: {out}" if out else "For pictures of each class, add --out check.html"

    show(workflows.check(data, out=out, overwrite=overwrite), json, describe)


def export(
    model: Annotated[Path, Argument(metavar="CKPT|ONNX", help="A student's checkpoint, or an ONNX file.")],
    out: Annotated[Path, Option(metavar="FILE", help="Write this file.")],
    format: Annotated[
        str, Option(metavar="onnx|tensorrt|onnx-tensorrt|ncnn", help="Write this kind of file.")
    ] = "onnx",
    precision: Annotated[
        str | None,
        Option(
            metavar="fp32|fp16|int8",
            help="The number format. By default it is unchanged, but a float engine or NCNN model is fp16.",
        ),
    ] = None,
    images: Annotated[Path | None, Option(help="Check the result on these images, not on generated boards.")] = None,
    size: Annotated[str | None, _engine("N|WxH", "Tune for this image size, not for that of training.")] = None,
    min_size: Annotated[str | None, _engine("N|WxH", "Accept images from this size up.")] = None,
    max_size: Annotated[str | None, _engine("N|WxH", "Cut images larger than this into tiles.")] = None,
    batch: Annotated[int, _engine("N", "Accept up to this many images at once.")] = 1,
    workspace: Annotated[int | None, _engine("MIB", "Limit TensorRT's scratch memory to this.")] = None,
    timing_cache: Annotated[Path | None, _engine("FILE", "Keep timings in this file to shorten later builds.")] = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Write an ONNX file, a TensorRT engine or an NCNN model, and check that it matches its source."""

    def describe(done: "ExportResult") -> Iterator[str]:
        yield f"{out}: {done['precision']}, {done['bytes'] / 1e6:.2f} MB"
        parity = done["parity"]
        yield f"It differs from its source in {parity}." if parity else "It was not compared with its source."
        yield suggest("bench", out)

    done = workflows.export(
        model,
        out=out,
        format=format,
        precision=precision,
        images=images,
        size=size,
        min_size=min_size,
        max_size=max_size,
        batch=batch,
        workspace=workspace,
        timing_cache=timing_cache,
        overwrite=overwrite,
    )
    show(done, json, describe)


def bench(
    models: Annotated[
        list[Path], Argument(metavar="MODEL...", help="Models to time, or .json files of earlier results.")
    ],
    size: Annotated[str | None, Option(metavar="N|WxH,...", help="Time these image sizes (default: 640).")] = None,
    batch: Annotated[str, Option(metavar="N,...", help="Time these numbers of images at once.")] = "1",
    threads: Threads = None,
    runtime: Runtime = None,
    seconds: Annotated[float, Option(help="Time each row of the table for this long.")] = 2.0,
    sustain: Annotated[
        float, Option(metavar="SECONDS", help="Also run each row this long, to see if heat slows the device.")
    ] = 0,
    image: Annotated[Path | None, Option(help="Time on this picture, not on a generated board.")] = None,
    memory: Annotated[bool, Option(help="Measure each row's peak memory, in a separate process.")] = True,
    out: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Save as .json, .csv or .html. It can be repeated.")
    ] = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Measure the size, speed, memory and power of models, side by side."""

    def describe(rows: "list[BenchRow]") -> Iterator[str]:
        from edgekit.bench.results import Row
        from edgekit.report import bench_report

        for device, group in bench_report.by_device([Row.model_validate(row) for row in rows]).items():
            yield from (device, *table(bench_report.table(group)), "")
        yield bench_report.NOTE

    rows = workflows.bench(
        models,
        size=[*size.split(",")] if size else None,
        batch=batch.split(","),
        threads=threads,
        runtime=runtime,
        seconds=seconds,
        sustain=sustain,
        image=image,
        memory=memory,
        out=out or (),
        overwrite=overwrite,
    )
    show(rows, json, describe)


COMMANDS = (check, export, bench)
