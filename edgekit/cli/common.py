"""Arguments that several commands take, and how results are printed."""

import json
import shlex
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Annotated, TypeVar

from typer import Argument, Option

from edgekit.core.console import console
from edgekit.core.errors import EdgekitError

T = TypeVar("T")

Data = Annotated[Path, Argument(metavar="DATA", help="A dataset's folder, or one label file in it.")]
Model = Annotated[Path, Argument(metavar="MODEL", help="A checkpoint folder, or an ONNX, TensorRT or NCNN file.")]
Golden = Annotated[Path | None, Option(help="A golden (defect-free) board's picture, or a folder of them.")]
Good = Annotated[
    list[Path] | None, Option(metavar="IMAGE|DIR", help="More boards without defects. It can be repeated.")
]
MaxEscape = Annotated[float | None, Option(metavar="RATE", help="The share of defects that may go unreported.")]
MaxFalseRejects = Annotated[float | None, Option(metavar="RATE", help="The share of good boards that may be stopped.")]
Set = Annotated[
    list[str] | None, Option("--set", metavar="CLASS=SCORE", help="A class's threshold. It can be repeated.")
]
Scale = Annotated[float | None, Option(help="The magnification relative to training: 2 if things look twice as large.")]
BitDepth = Annotated[int | None, Option(metavar="N", help="The bit depth of a camera that saves 16-bit files.")]
Group = Annotated[
    str | None, Option(metavar="REGEX|auto|image", help="Which images show one board, and so must stay in one split.")
]
Region = Annotated[
    str | None, Option(metavar="MASK|CORNERS", help='Where the board is: a mask file, or corners as "X,Y X,Y X,Y".')
]
Out = Annotated[Path, Option(metavar="DIR", help="The output folder. Repeat the command to resume.")]
Json = Annotated[bool, Option("--json", help="Print only JSON.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an existing output.")]
Runtime = Annotated[str | None, Option(metavar="NAME", help="Run an ONNX file in onnxruntime or in openvino.")]
Threads = Annotated[int | None, Option(help="How many CPU threads to use. By default, all cores are used.")]


def names_in(listed: str | None) -> list[str] | None:
    return None if listed is None else [name.strip() for name in listed.split(",")]


def thresholds_in(settings: list[str] | None) -> dict[str, float] | None:
    thresholds = {}
    for setting in settings or ():
        name, _, score = setting.rpartition("=")
        try:
            thresholds[name] = float(score)
        except ValueError:
            raise EdgekitError(f"--set takes a class and a score, such as short=0.2; got {setting!r}") from None
    return thresholds or None


def show(result: T, as_json: bool, describe: Callable[[T], Iterable[str]]) -> None:
    if not console.quiet:  # As it is in all but one of torchrun's processes.
        print(json.dumps(result, indent=2) if as_json else "\n".join(describe(result)))


def table(lines: Sequence[Sequence[object]]) -> list[str]:
    """Return aligned lines: the first column to the left, the others to the right."""
    cells = [[f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in line] for line in lines]
    first, *others = (max(map(len, column)) for column in zip(*cells, strict=True))
    return ["  ".join([line[0].ljust(first), *map(str.rjust, line[1:], others)]).rstrip() for line in cells]


def suggest(*words: object) -> str:
    return f"Next: edgekit {shlex.join(map(str, words))}"
