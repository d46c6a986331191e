"""The commands that give verdicts. Their options are named as the keywords of the functions in `edgekit.workflows`."""

import sys
from collections import Counter
from contextlib import closing, suppress
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Context, Exit, Option

from edgekit import workflows
from edgekit.cli.common import BitDepth, Golden, Json, Model, Region, Runtime, Scale, Threads
from edgekit.core.console import say
from edgekit.core.files import printable

if TYPE_CHECKING:
    from edgekit.line.journal import InspectionRow

EXIT_STATUS = {"PASS": 0, "FAIL": 1, "REVIEW": 1, "ERROR": 2}

Ignore = Annotated[
    list[str] | None, Option(metavar="X1,Y1,X2,Y2", help="A region in which findings do not count. It can be repeated.")
]
Parts = Annotated[
    Path | None, Option(metavar="FILE", help="A list from edgekit parts, to check an assembled board against.")
]
Anomaly = Annotated[
    Path | None, Option(metavar="MODEL", help="An anomaly model, to also mark whatever is unlike a good board.")
]
Every = Annotated[float | None, Option(metavar="SECONDS", help="With --video, take a frame only this often.")]
KeepPassed = Annotated[float, Option(metavar="RATE", help="The share of passed boards whose pictures are recorded.")]
MaxGb = Annotated[float | None, Option(metavar="GB", help="Delete the oldest records to stay within this size.")]


def inspect(
    context: Context,
    model: Model,
    images: Annotated[
        list[str], Argument(metavar="IMAGE|DIR...", help="Images or folders. Pass - to read paths from standard input.")
    ],
    watch: Annotated[bool, Option("--watch", help="Keep judging the pictures that arrive in the folder.")] = False,
    video: Annotated[bool, Option("--video", help="Judge the frames of a video file, or of camera 0, 1 or 2.")] = False,
    every: Every = None,
    golden: Golden = None,
    scale: Scale = None,
    bit_depth: BitDepth = None,
    ignore: Ignore = None,
    region: Region = None,
    parts: Parts = None,
    anomaly: Anomaly = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="A folder for records and pictures.")] = None,
    keep_passed: KeepPassed = 0.01,
    max_gb: MaxGb = None,
    threads: Threads = None,
    runtime: Runtime = None,
    json: Json = False,
) -> None:
    """Give each board a verdict: PASS, FAIL, REVIEW or ERROR."""
    from edgekit.line.camera_feed import CameraFeed

    piped = images == ["-"]
    # A reader of its own, since Python aborts at exit if a thread is still waiting on sys.stdin.
    places = CameraFeed(open(sys.stdin.fileno(), "rb", closefd=False)) if piped else images  # noqa: SIM115
    answers = workflows.inspect_each(model, places, **_keywords(context))
    # Ctrl-C is the only way to end these two. Anywhere else, it leaves boards without a verdict.
    endless = watch or (video and not Path(images[0]).is_file())
    rows, verdicts = [], Counter[str]()
    with suppress(*[KeyboardInterrupt] * endless), closing(answers):
        for row in answers:
            verdicts[row["verdict"]] += 1
            if json and not (piped or watch or video):
                rows.append(row)
            else:
                print(dumps(row) if json else _verdict_line(row), flush=True)
    if rows:
        print(dumps(rows, indent=2))
    say(", ".join(f"{count} {verdict}" for verdict, count in verdicts.items()) or "no boards were given")
    raise Exit(max((EXIT_STATUS[verdict] for verdict in verdicts), default=EXIT_STATUS["ERROR"]))


def serve(
    context: Context,
    model: Model,
    out: Annotated[Path, Option(metavar="DIR", help="The folder for records and pictures.")] = Path("records"),
    host: Annotated[
        str, Option(metavar="ADDRESS", help="Any address but this machine's own needs a token in EDGEKIT_TOKEN.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(metavar="N", help="The port to listen on.")] = 8000,
    watch: Annotated[Path | None, Option(metavar="DIR", help="Also judge the pictures that arrive here.")] = None,
    video: Annotated[str | None, Option(metavar="FILE|N", help="Also judge the frames of a video or camera.")] = None,
    every: Every = None,
    golden: Golden = None,
    scale: Scale = None,
    bit_depth: BitDepth = None,
    ignore: Ignore = None,
    region: Region = None,
    parts: Parts = None,
    anomaly: Anomaly = None,
    keep_passed: KeepPassed = 0.01,
    max_gb: MaxGb = None,
    threads: Threads = None,
    runtime: Runtime = None,
) -> None:
    """Judge boards that other programs send over HTTP, and show a page on which an operator reviews them."""
    with suppress(KeyboardInterrupt):
        workflows.serve(model, **_keywords(context))


def _keywords(context: Context) -> dict[str, Any]:
    given = {name: value for name, value in context.params.items() if value is not None}
    return {name: value for name, value in given.items() if name not in ("model", "images", "json")}


def _verdict_line(row: "InspectionRow") -> str:
    named = f"{row['image']}: "
    return printable(f"{row['verdict']:<6} {named}{row['reason'].removeprefix(named)}")


COMMANDS = (inspect, serve)
