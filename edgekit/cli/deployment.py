"""The commands that check a dataset, export a model and time it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from edgekit import workflows
from edgekit.cli.common import Data, Json, Overwrite, Runtime, Threads, show, suggest, table

ENGINES = "TensorRT engines"


def _size_option(help: str) -> Any:
    return Option(metavar="N|WxH", help=help, rich_help_panel=ENGINES)


def check(
    data: Data,
    out: Annotated[Path | None, Option(metavar="FILE.html", help="Also write a page, with pictures.")] = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Read a dataset's labels and images, count them, and say what looks wrong."""

    def describe(found: dict[str, Any]) -> Iterator[str]:
        splits = found["splits"].values()
        yield f"{found['format']}: {found['images']} images, {found['boxes']} boxes\n"
        counted = [key for key in ("images", "good", "masks", "boxes") if found[key]]
        totals = [[key, *(split[key] for split in splits), ""] for key in counted]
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
    model: Annotated[Path, Argument(metavar="CKPT|ONNX")],
    out: Annotated[Path, Option(metavar="FILE")],
    format: Annotated[str, Option(metavar="onnx|tensorrt|onnx-tensorrt")] = "onnx",
    precision: Annotated[
        str | None, Option(metavar="fp32|fp16|int8", help="The source's; fp16 for a float engine.")
    ] = None,
    images: Annotated[Path | None, Option(help="Compare with the source on these, not on generated boards.")] = None,
    size: Annotated[str | None, _size_option("The image size to tune for; by default that of training.")] = None,
    min_size: Annotated[str | None, _size_option("The smallest image to accept.")] = None,
    max_size: Annotated[str | None, _size_option("The largest; by default the largest trained on.")] = None,
    batch: Annotated[int, Option(help="The largest batch.", rich_help_panel=ENGINES)] = 1,
    workspace: Annotated[
        int | None, Option(metavar="MIB", help="Scratch memory limit.", rich_help_panel=ENGINES)
    ] = None,
    timing_cache: Annotated[
        Path | None, Option(help="Kept between builds, to shorten them.", rich_help_panel=ENGINES)
    ] = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Write an ONNX file or a TensorRT engine, checked against its source."""

    def describe(done: dict[str, Any]) -> Iterator[str]:
        yield f"{out}: {done['precision']}, {done['bytes'] / 1e6:.2f} MB"
        yield (f"Differs from its source in {done['parity']}" if done["parity"] else "Not compared with its source")
        yield suggest("bench", out)

    options: dict[str, Any] = {"format": format, "precision": precision, "images": images, "overwrite": overwrite}
    options |= {"size": size, "min_size": min_size, "max_size": max_size, "batch": batch}
    show(workflows.export(model, out=out, workspace=workspace, timing_cache=timing_cache, **options), json, describe)


def bench(
    models: Annotated[list[Path], Argument(metavar="MODEL...", help="Models, or earlier results as .json.")],
    size: Annotated[str | None, Option(metavar="N|WxH,...", help="Image sizes; 640 by default.")] = None,
    batch: Annotated[str, Option(metavar="N,...", help="Batch sizes.")] = "1",
    threads: Threads = None,
    runtime: Runtime = None,
    seconds: Annotated[float, Option(help="Timing per row.")] = 2.0,
    sustain: Annotated[float, Option(metavar="SECONDS", help="Also run each row this long, to show throttling.")] = 0,
    image: Annotated[Path | None, Option(help="Time on this picture, not on a generated board.")] = None,
    memory: Annotated[bool, Option(help="Measure peak memory, in a process per row.")] = True,
    out: Annotated[list[Path] | None, Option(metavar="FILE", help="A .json, .csv or .html; repeat for more.")] = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Measure size, latency, memory and power, side by side."""

    def describe(rows: list[dict[str, Any]]) -> Iterator[str]:
        from edgekit.report import bench_report

        for device, group in bench_report.by_device(rows).items():
            yield from (device, *table(bench_report.table(group)), "")
        yield bench_report.NOTE

    plan: dict[str, Any] = {"size": size.split(",") if size else None, "batch": batch.split(","), "threads": threads}
    plan |= {"runtime": runtime, "seconds": seconds, "sustain": sustain, "image": image, "memory": memory}
    show(workflows.bench(models, out=out or (), overwrite=overwrite, **plan), json, describe)


COMMANDS = (check, export, bench)
